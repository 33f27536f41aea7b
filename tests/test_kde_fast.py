"""The fast paths against the direct sum, on the queries that are hardest for them."""

import numpy as np
import pytest

import fastmlsp
from fastmlsp import KernelDensity, gaussian_kde
from fastmlsp._compute import blocks, kernel_sum, pair_sum
from fastmlsp._compute.windows import windows
from reference import kde as reference
from tests.helpers import assert_logs_close, random_bandwidth

N = 40_000


def ordinary(rng, d):
    return rng.normal(size=(N, d))


SHAPES = {
    "normal": ordinary,
    "sharp edges": lambda rng, d: rng.random((N, d)),
    "heavy tails": lambda rng, d: ordinary(rng, d) / np.abs(rng.normal(size=(N, 1))),
    "clusters": lambda rng, d: ordinary(rng, d) / 4 + rng.choice([0, 3, 1e9], (N, 1)),
    "ties with gaps": lambda rng, d: np.round(ordinary(rng, d) / 2) * 2,
}


def hard_queries(rng, X, h, count=6000):
    """Samples moved by up to hundreds of bandwidths; the first 600 favour the outermost."""
    outermost = np.argsort(np.abs(X - np.median(X, axis=0)).max(axis=1))[-300:]
    rows = np.r_[outermost, rng.integers(len(X), size=count - 300)]
    steps = 10 ** rng.uniform(-1, np.where(np.arange(count) < 600, 2.5, 0), count)
    return X[rows] + rng.normal(size=(count, X.shape[1])) * (h * steps)[:, None]


@pytest.fixture
def built(monkeypatch):
    """The names of the methods that were prepared, once for each time."""
    names = []

    def noting(kind):
        return lambda *args, **keywords: names.append(kind.__name__) or kind(*args, **keywords)

    for module, name in [(kernel_sum, "GaussTransform"), (pair_sum, "TreeSum"), (pair_sum, "Line")]:
        monkeypatch.setattr(module, name, noting(getattr(module, name)))
    return names


@pytest.fixture
def eager(monkeypatch):
    """Make the direct sum look dear, so that small inputs take the fast paths."""
    for module in (kernel_sum, pair_sum):
        monkeypatch.setattr(module, "direct_cost", lambda cloud, m: 30.0 * (m + 1) * cloud.size)


def direct(h, kernel="gaussian", **settings):
    return KernelDensity(h, kernel, 0, "direct", **settings)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_bound_holds_at_every_tolerance(rng, eager, built, d, shape, weighted):
    X, h = SHAPES[shape](rng, d), 0.1 * d
    weights = 10 ** (-15 * (1 + np.tanh(X[:, 0] + rng.normal(size=N)))) if weighted else None
    H, Q = random_bandwidth(rng, d, h), hard_queries(rng, X, h, 2000)
    expected = direct(H).fit(X, sample_weight=weights).logpdf(Q)
    for rtol in (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 0.5)[weighted :: 1 + (d == 3)]:
        model = KernelDensity(H, rtol=rtol).fit(X, sample_weight=weights)
        actual, bound = model.logpdf(Q, return_error=True)
        assert_logs_close(actual, expected, rtol)
        assert np.all(np.abs(actual - expected) <= bound)
    assert "GaussTransform" in built


@pytest.mark.parametrize("width", [8, 12, 16])
def test_the_windows_keep_their_bound_between_the_checked_offsets(rng, width):
    design = windows({8: 3e-7, 12: 1e-9, 16: 3e-12}[width], width)
    x, q = rng.uniform(-0.5, 0.5, (2, 50_000))
    cells = rng.integers(-70, 70, 50_000)
    at_x, at_q = (np.vander(t, len(w)) @ w for t, w in [(x, design.spread), (q, design.gather)])
    taps = np.pad(design.taps, 100)
    places = cells[:, None, None] + np.arange(width) - np.arange(width)[:, None] + len(taps) // 2
    approximate = np.einsum("ia,iab,ib->i", at_x, taps[places], at_q)
    exact = np.exp(-(((cells + q - x) * design.spacing) ** 2) / 2)
    assert np.all(np.abs(approximate - exact) <= design.relative * exact + design.absolute)
    assert design.absolute < 1e-6 * design.relative


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize("d", [2, 5])
def test_the_tree(rng, eager, built, kernel, d):
    X = np.vstack([SHAPES[shape](rng, d)[:3001] for shape in SHAPES])
    weights, H = 10 ** rng.uniform(-30, 0, len(X)), random_bandwidth(rng, d, 0.05)
    Q = hard_queries(rng, X, 0.02, 1500)
    exact = direct(H, kernel).fit(X, sample_weight=weights)
    for rtol in (1e-2, 1e-6, 0):
        model = KernelDensity(H, kernel, rtol).fit(X, sample_weight=weights)
        assert_logs_close(model.logpdf(Q), exact.logpdf(Q), rtol)
    assert_logs_close(model.loo_logpdf(), exact.loo_logpdf())
    assert "TreeSum" in built


@pytest.mark.parametrize("kernel", reference.KERNELS[1:])
@pytest.mark.parametrize("h", [0.003, 0.7, 50.0])
def test_the_line(rng, eager, built, kernel, h):
    X = np.vstack([SHAPES[shape](rng, 1)[:1001] for shape in SHAPES])
    weights, Q = 10 ** rng.uniform(-30, 0, len(X)), hard_queries(rng, X, h, 1500)
    Q[-3:, 0] = np.nan, np.inf, 1e7
    for w in (None, weights):
        model, exact = (
            x.fit(X, sample_weight=w) for x in (KernelDensity(h, kernel, 0), direct(h, kernel))
        )
        # Next to the edge of the support, an ulp of a distance shows in the logarithm.
        assert_logs_close(model.logpdf(Q), exact.logpdf(Q), 1e-10)
        assert_logs_close(model.loo_logpdf(), exact.loo_logpdf(), 1e-10)
    assert "Line" in built


@pytest.mark.parametrize("d", [1, 2, 3])
def test_leave_one_out_on_the_grid(rng, built, d):
    X = rng.standard_t(3, size=(N, d))
    counts = rng.integers(1, 3, N) if d == 2 else None
    actual = KernelDensity(0.4).fit(X, sample_weight=counts).loo_logpdf()
    assert_logs_close(actual, direct(0.4).fit(X, sample_weight=counts).loo_logpdf(), 1e-6)
    assert "GaussTransform" in built


def test_a_large_grid_with_one_crowded_block(rng, built):
    X = np.vstack([rng.normal(size=(150_000, 2)) * 0.01, rng.random((150_000, 2)) * 30])
    Q = X[rng.permutation(len(X))]
    actual = KernelDensity(0.05).fit(X).logpdf(Q)
    assert_logs_close(actual[:500], direct(0.05).fit(X).logpdf(Q[:500]), 1e-6)
    assert "GaussTransform" in built


def test_the_grid_stays_within_its_memory(rng, monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_BYTES", 0)
    X = rng.random((N, 2)) * 100
    model = KernelDensity(0.2).fit(X)
    assert_logs_close(model.logpdf(X)[:300], direct(0.2).fit(X).logpdf(X[:300]), 1e-6)
    transform = model._model().mixture._sums._transform
    assert transform is None or transform._grid.nbytes <= 128 * N


def test_queries_that_are_not_finite_on_the_grid(rng):
    X = rng.normal(size=(N, 2))
    Q = np.vstack([[[np.nan, 0], [0, np.inf], [1e300, 0], [1e30, 0]], X])
    assert_logs_close(
        KernelDensity(0.2).fit(X).logpdf(Q)[:9], direct(0.2).fit(X).logpdf(Q[:9]), 1e-6
    )


def test_small_batches_reuse_what_was_prepared(rng, built):
    X = rng.normal(size=(400_000, 2))
    model = KernelDensity(0.1).fit(X)
    model.logpdf(X[:1])
    assert built == []
    singly = [model.logpdf(row[None])[0] for row in X[:400]]
    model.logpdf(X[:5000])
    assert built.count("GaussTransform") == 1
    assert_logs_close(singly, direct(0.1).fit(X).logpdf(X[:400]), 1e-6)


def test_threads_do_not_change_the_bits(rng):
    for d in (1, 2, 3):
        X, results = rng.standard_t(2, size=(150_000, d)), []
        for threads in (1, 3):
            with fastmlsp.config(threads=threads):
                results.append(KernelDensity(0.3).fit(X).logpdf(X))
        np.testing.assert_array_equal(*results)


def test_gaussian_kde_takes_the_fast_path(rng, built):
    X = rng.normal(size=(N, 2))
    kde = gaussian_kde(X.T)
    assert_logs_close(kde.logpdf(X.T)[:500], direct(kde.covariance).fit(X).logpdf(X[:500]), 1e-10)
    assert "GaussTransform" in built
