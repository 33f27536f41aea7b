"""Bounds, log scale, distribution functions, grids, levels, thresholds and marginals."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from fastmlsp import KernelDensity
from reference import kde as reference
from tests.helpers import assert_logs_close, random_bandwidth

every_kernel = pytest.mark.parametrize("kernel", reference.KERNELS)


@every_kernel
@pytest.mark.parametrize("bounds", [[(0, None), (None, 1)], [(0, 1), (None, None)], [(0, 1)] * 2])
def test_bounds_sum_the_mirror_images(rng, kernel, bounds):
    X, Q, weights = rng.random((40, 2)), rng.random((12, 2)), rng.random(40)
    for h in (0.3, random_bandwidth(rng, 2, 0.2)):
        model = KernelDensity(h, kernel, 0, bounds=bounds).fit(X, sample_weight=weights)
        expected = reference.reflected_logpdf(X, Q, h, bounds, kernel, weights, tiles=7)
        assert_logs_close(model.logpdf(Q), expected)
    rest = reference.reflected_logpdf(X[1:], X[:1], h, bounds, kernel, weights[1:], tiles=7)
    assert_logs_close(model.loo_logpdf()[:1], rest)
    np.testing.assert_array_equal(model.logpdf([[-0.1, 0.5], [0.5, np.nan]]), [-np.inf, np.nan])


def test_bounds_keep_the_mass_under_a_correlated_bandwidth(rng):
    H = [[0.3, 0.25], [0.25, 0.3]]
    model = KernelDensity(H, bounds=(0, 1)).fit(rng.random((30, 2)) ** 3)
    (x, y), density = model.grid(101)
    assert integrate.simpson(integrate.simpson(density, x=y), x=x) == pytest.approx(1, abs=1e-6)
    drawn = model.sample(100_000, 0)
    assert drawn.min() >= 0 and drawn.max() <= 1
    corner = integrate.simpson(integrate.simpson(density[:51, :51], x=y[:51]), x=x[:51])
    assert (drawn < 0.5).all(axis=1).mean() == pytest.approx(corner, abs=0.006)


def test_k10_exponential_data(rng):
    x = rng.exponential(size=100_000)
    model = KernelDensity(bounds=(0, None)).fit(x)
    assert model.pdf(0) > 0.9 and model.pdf(-1e-9) == 0
    (axis,), density = model.grid(4097)
    assert integrate.simpson(density, x=axis) == pytest.approx(1, abs=1e-4)
    exact = reference.reflected_logpdf(x, x[:20], model.bandwidth_, [(0, None)])
    assert_logs_close(model.logpdf(x)[:20], exact, 1e-6)


def test_log_scale(rng):
    X, Q = rng.lognormal(size=(200, 2)), rng.lognormal(size=(20, 2), sigma=4)
    model = KernelDensity(0.3, rtol=0, scale="log").fit(X)
    expected = reference.logpdf(np.log(X), np.log(Q), 0.3) - np.log(Q).sum(axis=1)
    assert_logs_close(model.logpdf(Q), expected)
    assert_logs_close(model.loo_logpdf(), reference.loo_logpdf(np.log(X), 0.3) - np.log(X).sum(1))
    np.testing.assert_array_equal(
        model.logpdf([[0, 1], [-1, 1], [np.nan, 1]]), [-np.inf] * 2 + [np.nan]
    )
    axes, density = model.grid(9)
    np.testing.assert_allclose(np.diff(np.log(axes[0]), 2), 0, atol=1e-12)
    assert density[2, 5] == pytest.approx(model.pdf([[axes[0][2], axes[1][5]]])[0])


@every_kernel
def test_distribution_functions_are_accurate_in_both_tails(rng, kernel):
    x, weights = np.r_[rng.normal(size=3000), np.zeros(50), 40], 10 ** rng.uniform(-8, 0, 3051)
    q = np.r_[np.linspace(-12, 50, 60), x[:5], x.min() - 0.3]
    model = KernelDensity(0.4, kernel).fit(x, sample_weight=weights)
    np.testing.assert_allclose(model.cdf(q), reference.cdf(x, q, 0.4, kernel, weights), rtol=1e-11)
    np.testing.assert_allclose(model.sf(q), reference.cdf(-x, -q, 0.4, kernel, weights), rtol=1e-11)
    np.testing.assert_array_equal(model.cdf([-np.inf, np.inf, np.nan]), [0, 1, np.nan])


@every_kernel
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bounds": (0, None)},
        {"bounds": (None, 1)},
        {"bounds": (0, 1)},
        {"scale": "log", "bounds": (0, 1)},
    ],
    ids=str,
)
def test_cdf_quantile_pdf_and_samples_agree(rng, kernel, settings):
    model = KernelDensity(0.6, kernel, **settings).fit(rng.uniform(0.01, 1, 9))
    shares = np.array([1e-6, 0.01, 0.3, 0.5, 0.77, 1 - 1e-6])
    q = model.quantile(shares)
    np.testing.assert_allclose(model.cdf(q), shares, rtol=1e-8)
    np.testing.assert_allclose(model.sf(q), 1 - shares, rtol=1e-8)
    axis = np.linspace(q[1], q[4], 20_001)
    assert integrate.trapezoid(model.pdf(axis), axis) == pytest.approx(0.76, abs=1e-4)
    assert stats.kstest(model.sample(5000, 0)[:, 0], model.cdf).pvalue > 1e-3


def test_k9_quantiles_are_those_of_the_density():
    model, shares = KernelDensity(1).fit([0, 1]), np.array([1e-200, 0.001, 0.25, 0.5, 0.9])
    np.testing.assert_allclose(model.cdf(model.quantile(shares)), shares, rtol=1e-12)
    assert model.quantile(0.5) == pytest.approx(0.5)
    np.testing.assert_array_equal(model.quantile([0, 1, np.nan]), [-np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(KernelDensity(1, "linear").fit([0, 1]).quantile([0, 1]), [-1, 2])


def test_k6_an_outlier_does_not_flatten_the_peak(rng):
    model = KernelDensity().fit(np.r_[rng.normal(size=500), 1e4])
    (axis,), density = model.grid()
    assert 0.33 < density.max() < 0.45 and density.min() >= 0
    assert 0.33 < model.pdf(np.linspace(-1, 1, 99)).max() < 0.45
    assert axis[1] - axis[0] <= model.bandwidth_[0]


def test_the_grid_covers_the_data_and_holds_point_values(rng):
    X = rng.normal(size=(300, 2)) * [1, 50]
    model = KernelDensity([0.3, 10]).fit(X)
    (x, y), density = model.grid((20, 30))
    np.testing.assert_allclose([x[0], y[-1]], [X[:, 0].min() - 1.2, X[:, 1].max() + 40])
    assert density[7, 11] == pytest.approx(model.pdf([[x[7], y[11]]])[0], rel=2e-6)
    assert model.grid(5, [(0, 1), None]).axes[0].tolist() == [0, 0.25, 0.5, 0.75, 1]


def test_the_grid_keeps_a_second_cluster(rng):
    x = rng.normal(size=1000) + np.repeat([0, 1000], [800, 200])
    (axis,), density = KernelDensity(0.3).fit(x).grid()
    assert integrate.trapezoid(density, axis) == pytest.approx(1, abs=1e-3)


def test_levels_enclose_their_share_of_the_data(rng):
    X = rng.normal(size=(5000, 2))
    model = KernelDensity().fit(X)
    shares = (model.pdf(X)[:, None] >= model.levels([0.5, 0.9])).mean(axis=0)
    np.testing.assert_allclose(shares, [0.5, 0.9], atol=1e-3)


def test_k11_the_threshold_holds_for_new_data(rng):
    model = KernelDensity(0.2).fit(rng.standard_t(3, size=(20_000, 3)))
    assert (
        0.007
        < (model.logpdf(rng.standard_t(3, size=(50_000, 3))) < model.threshold(0.01)).mean()
        < 0.013
    )


def test_a_threshold_among_rows_of_no_density():
    model = KernelDensity(1, "tophat").fit([0, 0.1, 0.2, 10, 20])
    np.testing.assert_allclose(model.threshold([0.1, 0.4, 0.9]), [-np.inf, -np.inf, np.log(0.25)])


def test_marginals(rng):
    X, H = pd.DataFrame(rng.random((50, 3)), columns=list("abc")), random_bandwidth(rng, 3, 0.3)
    marginal = KernelDensity(H, rtol=0).fit(X).marginal(["c", "a"])
    expected = reference.logpdf(X[["c", "a"]], X[["c", "a"]], H[np.ix_([2, 0], [2, 0])])
    assert_logs_close(marginal.logpdf(X[["a", "c"]]), expected)

    for settings in ({"kernel": "epanechnikov"}, {"bounds": (0, 1)}):
        model = KernelDensity(H, **settings).fit(X)
        ends = settings.get("bounds", (-1, 2))
        (x, y, z), density = model.grid((3, 81, 81), [(0.2, 0.8), ends, ends])
        summed = integrate.simpson(integrate.simpson(density, x=z), x=y)
        np.testing.assert_allclose(model.marginal(0).pdf(x), summed, rtol=2e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: KernelDensity(bounds=(0.5, None)).fit(X), "outside bounds"),
        (lambda X: KernelDensity(bounds=(1, 0)).fit(X), "bounds must be"),
        (lambda X: KernelDensity(bounds=[(0, 1)] * 3).fit(X), "bounds must be"),
        (lambda X: KernelDensity(1e3, bounds=(0, 1)).fit(X), "distance between the bounds"),
        (lambda X: KernelDensity(scale="log").fit(X - 0.5), "needs positive values"),
        (lambda X: KernelDensity().fit(X).set_params(scale="log").partial_fit(X), "changed.*scale"),
        (lambda X: KernelDensity().fit(X).cdf(X), "one variable"),
        (lambda X: KernelDensity().fit(X[:, 0]).quantile(1.5), "q must be from 0 to 1"),
        (lambda X: KernelDensity().fit(X).grid(10**6), "smaller size"),
        (lambda X: KernelDensity().fit(X).grid(range=(1, 0)), "range must be"),
        (lambda X: KernelDensity().fit(X).marginal([0, 0]), "distinct columns"),
        (lambda X: KernelDensity(kernel="cosine").fit(X).marginal(0), "no exact marginal"),
    ],
)
def test_errors(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(rng.random((30, 2)))


@pytest.mark.parametrize(("origin", "h"), [(0, 0.25), (1e9, 0.49), (1e14, 0.3), (-3, 2.0)])
def test_crowded_queries_keep_both_tails(rng, origin, h):
    x, weights = origin + rng.standard_t(2, 60), rng.lognormal(0, 6, 60)
    queries = np.r_[origin + rng.uniform(-20, 20, 20_000), np.repeat([-np.inf, np.inf, np.nan], 50)]
    model, z = KernelDensity(h).fit(x, None, weights), (queries[:, None] - x) / h
    for ours, shares in [(model.cdf, stats.norm.cdf(z)), (model.sf, stats.norm.sf(z))]:
        expected = np.average(shares, axis=1, weights=weights)
        # In the far tails, an ulp of a distance is worth more.
        rtol = 3e-14 * (1 - np.log(np.fmax(expected, 1e-300)) / 10)
        assert not (np.abs(ours(queries) - expected) > rtol * expected + 1e-300).any()
        np.testing.assert_array_equal(ours(queries)[-150:], expected[-150:].round())


def test_crowded_queries_within_bounds(rng):
    x, queries = rng.random(50) ** 2, rng.uniform(0.01, 1.5, 20_000)
    model, z = KernelDensity(0.04, bounds=(0, None)).fit(x), (queries[:, None] - x) / 0.04
    mirrored = stats.norm.cdf((-queries[:, None] - x) / 0.04)
    np.testing.assert_allclose(model.cdf(queries), (stats.norm.cdf(z) - mirrored).mean(1), 1e-13)
    np.testing.assert_allclose(model.sf(queries), (stats.norm.sf(z) + mirrored).mean(1), 1e-13)
