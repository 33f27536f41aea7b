import tracemalloc

import mpmath
import numpy as np
import pytest
import scipy.stats
from scipy import integrate
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastmlsp import KernelDensity
from reference import kde as reference
from tests.helpers import assert_logs_close, random_bandwidth

every_kernel = pytest.mark.parametrize("kernel", reference.KERNELS)


def direct(bandwidth, kernel="gaussian", **settings):
    return KernelDensity(bandwidth, kernel, rtol=0, method="direct", **settings)


@every_kernel
@pytest.mark.parametrize("d", [1, 2, 5, 33])
@pytest.mark.parametrize("form", ["number", "columns", "matrix"])
def test_agrees_with_brute_force(rng, kernel, d, form):
    X, weights = rng.normal(size=(301, d)), 10 ** rng.uniform(-30, 0, 301)
    near = X[:20] + rng.normal(size=(20, d)) * 0.3 / np.sqrt(d)
    Q = np.vstack([near, X[:3], rng.normal(size=(8, d)) * np.logspace(0, 14, 8)[:, None]])
    h = {"number": 0.7, "columns": rng.uniform(0.5, 2, d), "matrix": random_bandwidth(rng, d)}[form]
    for w in (None, weights):
        actual = direct(h, kernel).fit(X, sample_weight=w).logpdf(Q)
        assert_logs_close(actual, reference.logpdf(X, Q, h, kernel, w))


def test_agrees_with_exact_arithmetic(rng):
    X, Q = rng.normal(size=60), [0.1, 3.0, 40.0, -1e5]
    with mpmath.workdps(40):
        sums = [mpmath.fsum(mpmath.npdf(q, x, 0.3) for x in X) / 60 for q in Q]
        expected = [float(mpmath.log(value)) for value in sums]
    assert_logs_close(direct(0.3).fit(X).logpdf(Q), expected)


@every_kernel
@pytest.mark.parametrize("gap", [1e3, 1e7, 1e13])
def test_clusters_far_apart_keep_their_digits(rng, kernel, gap):
    X = rng.normal(size=(300, 2)) + gap * rng.integers(-1, 2, size=(300, 1))
    Q, H = X[:40] + rng.normal(size=(40, 2)) * 0.1, random_bandwidth(rng, 2, 0.5)
    assert_logs_close(direct(H, kernel).fit(X).logpdf(Q), reference.logpdf(X, Q, H, kernel))


@pytest.mark.parametrize("kernel", ["gaussian", "exponential", "linear"])
def test_the_ends_of_the_float_range(kernel):
    X = np.array([0.0, 1.0, 2.0, 1e200, -1e308])
    Q = np.array([0.5, 1e120, 1e153, 1e190, 1e200, -1e308, 1e307])
    assert_logs_close(direct(0.1, kernel).fit(X).logpdf(Q), reference.logpdf(X, Q, 0.1, kernel))


def test_sorted_samples_over_many_slabs(rng):
    X, Q = np.sort(rng.normal(size=1_200_000)), np.array([-9.0, -1.0, 0.0, 3.0, 60.0])
    assert_logs_close(direct(1e-3).fit(X).logpdf(Q), reference.logpdf(X, Q, 1e-3))


def test_k1_digits():
    X = load_digits().data
    assert_logs_close(
        direct(1).fit(X[:81]).logpdf(X[81:101]), reference.logpdf(X[:81], X[81:101], 1)
    )


@pytest.mark.parametrize("method", ["auto", "direct"])
def test_k2_far_queries(rng, method):
    X, Q = rng.normal(size=(4000, 3)), rng.normal(size=(41, 3))
    Q *= (np.r_[np.linspace(4, 8, 40), 1000] / np.linalg.norm(Q, axis=1))[:, None]
    actual = KernelDensity(0.2, method=method).fit(X).logpdf(Q)
    assert_logs_close(actual, reference.logpdf(X, Q, 0.2), 1e-6)


def test_k5_compact_support():
    actual = KernelDensity(1, "epanechnikov").fit([0, 1, 2]).pdf([0.5, 1, 10])
    np.testing.assert_allclose(actual, [0.375, 0.25, 0], rtol=1e-14)


@pytest.mark.parametrize(("d", "peak"), [(2, 0.688), (4, 0.684)])
def test_k8_cosine_peak(d, peak):
    point = np.zeros((1, d))
    assert KernelDensity(1, "cosine").fit(point).pdf(point) == pytest.approx([peak], abs=5e-4)


@pytest.mark.parametrize("h", [3, 7, 49, 93])
def test_the_edge_is_outside_the_support(h):
    X = np.arange(1000)
    counts = direct(h, "tophat").fit(X).pdf(X[h:-h]) * 1000 * 2 * h
    np.testing.assert_allclose(counts, 2 * h - 1)


@every_kernel
@pytest.mark.parametrize("d", [1, 3, 10])
def test_integrates_to_one_and_samples_follow(kernel, d):
    model = direct(1, kernel).fit(np.zeros((1, d)))
    sphere = 2 * np.pi ** (d / 2) / scipy.special.gamma(d / 2)
    radii = np.linspace(0, 1 - 1e-12 if kernel in reference.COMPACT else 70, 20_001)
    shell = model.pdf(np.outer(radii, np.eye(d)[0])) * sphere * radii ** (d - 1)
    mass = integrate.cumulative_simpson(shell, x=radii, initial=0)
    assert mass[-1] == pytest.approx(1, abs=1e-8)
    drawn = np.linalg.norm(model.sample(20_000, random_state=1), axis=1)
    assert scipy.stats.kstest(drawn, lambda r: np.interp(r, radii, mass)).pvalue > 1e-3


def test_samples_follow_weights_and_bandwidth(rng):
    H = random_bandwidth(rng, 2)
    model = direct(H).fit([[0, 0], [100, 0]], sample_weight=[3, 1])
    drawn = model.sample(100_000, random_state=np.random.RandomState(0))
    assert (drawn[:, 0] > 50).mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.cov(drawn[drawn[:, 0] < 50].T), H, atol=0.02)
    np.testing.assert_array_equal(model.sample(5, 7), model.sample(5, 7))


@every_kernel
@pytest.mark.parametrize("weights", ["none", "counts", "relative", "one dominant"])
def test_leave_one_out(rng, kernel, weights):
    X = np.vstack([rng.normal(size=(60, 2)), [[50, 50]], np.zeros((2, 2))])
    w = {
        "none": None,
        "counts": rng.integers(0, 4, 63),
        "relative": rng.random(63) * (rng.random(63) > 0.1),
        "one dominant": np.r_[0.5, rng.random(62) * 1e-25],
    }[weights]
    expected = reference.loo_logpdf(X, 0.8, kernel, w, counts=weights in ("none", "counts"))
    assert_logs_close(direct(0.8, kernel).fit(X, sample_weight=w).loo_logpdf(), expected)


def test_leave_one_out_keeps_a_place_for_omitted_rows():
    model = direct(1, nan_policy="omit").partial_fit([0, np.nan]).partial_fit([np.inf, 1, 3])
    expected = reference.loo_logpdf([0, 1, 3], 1)
    np.testing.assert_allclose(model.loo_logpdf(), np.insert(expected, 1, [np.nan, np.nan]))
    with pytest.raises(ValueError, match="at least two"):
        direct(1).fit([0]).loo_logpdf()


@every_kernel
def test_queries_that_are_not_finite(kernel):
    model = KernelDensity(1, kernel).fit([[0, 0], [1, 1]])
    actual = model.logpdf([[np.nan, 0], [0.5, 0.5], [np.inf, 0], [-np.inf, np.nan]])
    np.testing.assert_allclose(actual, [np.nan, model.score([[0.5, 0.5]]), -np.inf, np.nan])
    assert model.logpdf(np.empty((0, 2))).shape == (0,)


def test_one_dimensional_input(rng):
    x = rng.normal(size=50)
    model = KernelDensity().fit(x)
    np.testing.assert_array_equal(model.pdf(x), KernelDensity().fit(x[:, None]).pdf(x[:, None]))
    assert model.pdf(x[0]) == pytest.approx(model.pdf(x)[0])


def test_memory_is_linear(rng):
    X = rng.normal(size=(20_000, 2))
    model = direct(0.1).fit(X)
    model.logpdf(X[:100])
    tracemalloc.start()
    model.logpdf(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * X.nbytes


def test_in_a_pipeline_and_a_search(rng):
    pipeline = make_pipeline(StandardScaler(), KernelDensity())
    search = GridSearchCV(pipeline, {"kerneldensity__bandwidth": [0.01, 0.4, 9]})
    assert search.fit(rng.normal(size=(200, 2))).best_params_ == {"kerneldensity__bandwidth": 0.4}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": 0.0}, "bandwidth must be positive"),
        ({"bandwidth": [1, -1]}, "bandwidth must be positive"),
        ({"bandwidth": np.nan}, "bandwidth must be finite"),
        ({"bandwidth": [1, 2, 3]}, "bandwidth has shape"),
        ({"bandwidth": [[1, 2], [2, 1]]}, "bandwidth matrix is not positive definite"),
        ({"bandwidth": [[2, 6], [6, 18]]}, "bandwidth matrix is not positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "bandwidth matrix is not symmetric"),
        ({"bandwidth": "wide"}, "bandwidth must be one of"),
        ({"kernel": "box"}, "kernel must be one of"),
        ({"rtol": -1}, "rtol must be"),
        ({"method": "fft"}, "method must be"),
        ({"nan_policy": "keep"}, "nan_policy must be"),
        ({"weight_kind": "counts"}, "weight_kind must be"),
    ],
)
def test_bad_settings(rng, settings, message):
    X = rng.normal(size=(20, 2))
    model = KernelDensity().fit(X)
    before = model.logpdf(X)
    for method in (model.set_params(**settings).fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            method(X)
    np.testing.assert_array_equal(model.logpdf(X), before)
