"""Samples compressed to a memory budget."""

import numpy as np
import pytest
from scipy import stats

import fastmlsp
from fastmlsp import KernelDensity
from tests.helpers import assert_logs_close

N = 200_000


def mixture(rng, n, d):
    return rng.normal(size=(n, d)) * rng.choice([1, 0.5], (n, 1)) + rng.choice([0, 3], (n, 1))


STREAMS = {
    "mixture": lambda rng: (mixture(rng, N, 1), 0.05, 2**15),
    "log-normal": lambda rng: (rng.lognormal(size=(N, 1)), 0.05, 2**16),
    "sorted": lambda rng: (np.sort(mixture(rng, N, 1), axis=0), 0.05, 2**15),
    "sharp edges": lambda rng: (rng.random((N, 1)), 0.02, 2**15),
    "rounded": lambda rng: (np.round(mixture(rng, N, 1), 1), 0.01, 2**15),
    "far from the origin": lambda rng: (mixture(rng, N, 1) - 1e9, 0.05, 2**15),
    "two far clusters": lambda rng: (
        mixture(rng, N, 1) + rng.choice([0, 1e5], (N, 1)),
        0.05,
        2**16,
    ),
    "two columns": lambda rng: (mixture(rng, N, 2) * [1, 1e-4], [[0.2, 1e-5], [1e-5, 2e-9]], 2**20),
    "three columns": lambda rng: (rng.random((N, 3)), 0.4, 2**21),
}


def streamed(X, weights=None, pieces=20, **settings):
    model = KernelDensity(**settings)
    for rows in np.array_split(np.arange(len(X)), pieces):
        model.partial_fit(X[rows], sample_weight=None if weights is None else weights[rows])
        assert model._fitted.summary.nbytes <= model.max_memory
    assert model.compressed_
    return model


def exact(X, h, weights=None, **settings):
    return KernelDensity(h, rtol=0, method="direct", **settings).fit(X, sample_weight=weights)


def assert_true_bound(model, truth, Q):
    actual, bound = model.logpdf(Q, return_error=True)
    assert np.all(np.abs(actual - truth.logpdf(Q)) <= bound)


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_bound_is_true_everywhere_and_small_on_the_data(rng, stream, weighted):
    X, h, memory = STREAMS[stream](rng)
    weights = rng.random(N) * 1e-20 if weighted else None
    model, truth = streamed(X, weights, bandwidth=h, max_memory=memory), exact(X, h, weights)
    near = X[rng.integers(N, size=300)]
    assert_logs_close(model.logpdf(near), truth.logpdf(near), 1e-6)
    steps = 10 ** rng.uniform(-1, 8, (300, 1)) * rng.normal(size=near.shape) * truth.bandwidth_
    assert_true_bound(model, truth, near + steps)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("memory", [2**12, 2**15])
def test_a_tiny_budget_gives_true_bounds_or_an_error(rng, d, memory):
    X = mixture(rng, N, d)
    model = streamed(X, bandwidth="scott", max_memory=memory // (3 - d) ** 2)
    np.testing.assert_allclose(
        model.bandwidth_matrix_, KernelDensity("scott").fit(X).bandwidth_matrix_, 1e-11
    )
    Q = X[:300] * np.logspace(0, 1, 300)[:, None]
    assert_true_bound(model, exact(X, model.bandwidth_matrix_), Q)
    if memory == 2**12:
        with pytest.raises(ValueError, match=r"max_memory=.*can be had.*return_error"):
            model.logpdf(Q)


def test_any_two_states_merge_and_survive_saving(rng, tmp_path):
    parts = [mixture(rng, n, 1) * scale for n, scale in [(N, 1), (N, 0.01), (50, 9), (3000, 2)]]
    models = [KernelDensity(0.05, max_memory=2**16).partial_fit(part) for part in parts]
    models[1].save(tmp_path / "part.npz")
    merged = models[2].merge(fastmlsp.load(tmp_path / "part.npz")).merge(models[3].merge(models[0]))
    X = np.vstack(parts)
    assert merged.n_samples_seen_ == len(X) and merged._fitted.summary.nbytes <= 2**16
    assert_logs_close(merged.logpdf(X[::999]), exact(X, 0.05).logpdf(X[::999]), 1e-6)


def test_the_rest_keeps_working(rng):
    X = mixture(rng, N, 1)
    model = KernelDensity(max_memory=2**17).fit(iter(np.split(X, 10)))
    assert model.bandwidth_ == pytest.approx(KernelDensity().fit(X).bandwidth_, rel=2e-3)
    whole, shares = KernelDensity(model.bandwidth_).fit(X), [1e-5, 0.01, 0.5, 0.9]
    np.testing.assert_allclose(model.quantile(shares), whole.quantile(shares), rtol=1e-9)
    np.testing.assert_allclose(model.threshold(shares), whole.threshold(shares), rtol=0.01)
    np.testing.assert_allclose(model.levels(shares[:3]), whole.levels(shares[:3]), rtol=0.01)
    np.testing.assert_allclose(model.grid().density, whole.grid().density, rtol=3e-6)
    assert stats.kstest(model.sample(20_000, 0)[:, 0], whole.cdf).pvalue > 1e-3
    np.testing.assert_array_equal(model.logpdf([np.nan, np.inf]), [np.nan, -np.inf])
    with pytest.raises(ValueError, match=r"loo_logpdf.*max_memory"):
        model.loo_logpdf()


def test_marginals_bounds_and_logs(rng):
    X = rng.exponential(size=(N, 2))
    for settings in ({"bounds": (0, None)}, {"scale": "log"}):
        model = streamed(X, bandwidth=0.4, max_memory=2**20, **settings)
        assert_logs_close(model.logpdf(X[:200]), exact(X, 0.4, **settings).logpdf(X[:200]), 1e-6)
        expected = exact(X[:, 1], 0.4, **settings).logpdf(X[:200, 1])
        assert_logs_close(model.marginal(1).logpdf(X[:200, 1]), expected, 1e-6)


def test_constant_data():
    model = streamed(np.full((N, 2), 0.1), bandwidth=1e-3, max_memory=2**13)
    assert_logs_close(
        model.logpdf([[0.1, 0.101]]), exact([[0.1, 0.1]], 1e-3).logpdf([[0.1, 0.101]]), 1e-6
    )


@pytest.mark.parametrize(
    ("d", "settings", "message"),
    [
        (1, {"kernel": "tophat"}, "only the Gaussian"),
        (4, {}, "three columns"),
        (1, {"bandwidth": "cv"}, "needs every row"),
        (1, {"rtol": 0}, "cannot do better"),
        (2, {"bandwidth": 0.01}, "cannot hold these samples"),
        (3, {"max_memory": 3000}, "too small"),
    ],
)
def test_what_cannot_be_compressed_is_refused_at_once(rng, d, settings, message):
    X = rng.normal(size=(20_000, d))
    model = KernelDensity(**{"max_memory": 2**14} | settings).partial_fit(X[:100])
    with pytest.raises(ValueError, match=message) as raised:
        model.partial_fit(X)
    assert "max_memory" in str(raised.value)
    assert model.n_samples_seen_ == 100
    assert not model.fit(X[:3000]).compressed_
