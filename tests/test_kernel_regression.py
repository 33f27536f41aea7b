import numpy as np
import pytest

from fastmlsp import KernelRegression, LeastSquares
from reference.regression import kernel_regression
from tests.helpers import random_bandwidth


def curves(X, rng):
    return (
        np.c_[np.sin(3 * X[:, 0]) + 1e6, np.tanh(X).sum(axis=1) > 0]
        + rng.normal(size=(len(X), 2)) / 10
    )


def assert_within(actual, expected, Y, rtol):
    errors = np.abs(actual - expected) / (rtol * np.ptp(Y, axis=0) + 1e-14 * np.abs(expected))
    assert errors.max() <= 1, f"the error is {errors.max():.3g} times the bound"


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("n", "d"), [(7, 1), (1500, 2), (333, 6)])
def test_direct_sums(rng, n, d, degree):
    X, Q, H = rng.normal(size=(n, d)), rng.normal(size=(23, d)), random_bandwidth(rng, d)
    Y, weights = curves(X, rng), rng.random(n)
    model = KernelRegression(H, degree, method="direct").fit(X, Y, weights)
    assert_within(
        model.predict(Q),
        kernel_regression(X, Y - Y[0], Q, H, degree, weights) + Y[0],
        Y,
        1e-10,
    )


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("d", "h"), [(1, 0.02), (2, 0.15), (3, 0.8)])
@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
def test_fast_methods_hold_at_every_query(rng, d, h, degree, rtol):
    X, Q = rng.standard_t(6, size=(2, 40_000, d)) * [[[1]], [[1.2]]]
    Y, weights = curves(X, rng), rng.random(len(X)) if d == 2 else None
    model = KernelRegression(h, degree, rtol).fit(X, Y, weights)
    fast = model.predict(Q)
    rows = np.argsort(-np.abs(Q).max(axis=1))[np.geomspace(1, len(Q), 600).astype(int) - 1]
    exact = KernelRegression(h, degree, method="direct").fit(X, Y, weights).predict(Q[rows])
    assert model._model()._fit._grids or d == 3
    assert_within(fast[rows], exact, np.r_[Y, exact], rtol)


def test_case_r4_far_from_the_data():
    for degree in (0, 1):
        model = KernelRegression(0.1, degree).fit([0, 1, 2], [1, 2, 3])
        assert model.predict([10, 1e9, 1e308, -1e20]).tolist() == [3, 3, 3, 1]


def test_a_line_is_exact_where_it_is_not_singular(rng):
    X, Q = rng.normal(size=(200, 2)), rng.normal(size=(50, 2)) * 2
    for h in (1.0, 1e9):
        model = KernelRegression(h, 1).fit(X, X @ [2, -3])
        np.testing.assert_allclose(model.predict(Q), Q @ [2, -3], atol=1e-9)
    on_a_line, y = X[:, [0, 0]] * [1, 3], X[:, 1]
    mean, line = (KernelRegression(1.0, degree).fit(on_a_line, y).predict(Q) for degree in (0, 1))
    np.testing.assert_allclose(line, mean, atol=1e-12)


@pytest.mark.parametrize("degree", [0, 1])
def test_the_default_bandwidth_minimises_the_left_out_error(rng, degree):
    X = rng.random((150, 1))
    y = np.sin(9 * X[:, 0]) + rng.normal(size=150) / 3

    def loss(h):
        others = ~np.eye(150, dtype=bool)
        fits = [kernel_regression(X[k], y[k], X[~k], h, degree)[0] for k in others]
        return np.mean((fits - y) ** 2)

    (h,) = KernelRegression(degree=degree).fit(X, y).bandwidth_
    assert loss(h) < min(loss(h * factor) for factor in (0.3, 0.9, 1.1, 3))


def test_the_default_bandwidth_on_hard_data(rng):
    X = rng.random((3000, 2))
    y = np.sin(20 * X[:, 0]) + rng.normal(size=3000) / 3
    h = KernelRegression().fit(X, y).bandwidth_
    assert h[1] > 10 * h[0]  # The second column says nothing.
    np.testing.assert_array_equal(KernelRegression().fit(X.repeat(2, 0), y.repeat(2)).bandwidth_, h)
    doses = rng.integers(0, 6, 3000)
    cured = rng.random(3000) < np.array([0.1, 0.9] * 3)[doses]
    np.testing.assert_allclose(
        KernelRegression().fit(doses, cured).predict([2, 3]), [0.1, 0.9], atol=0.05
    )


def test_a_left_out_row_on_the_grid(rng):
    X = rng.normal(size=(20_000, 1))
    y = curves(X, rng)
    fast, exact = (
        KernelRegression(0.05, 1, method=x).fit(X, y)._model() for x in ("auto", "direct")
    )
    rows = np.argsort(X[:, 0])[np.r_[:100, 9000:9100]]
    actual = fast.heights(X, np.arange(len(X)))[rows]
    assert fast._fit._grids
    np.testing.assert_allclose(actual, exact.heights(X[rows], rows), atol=1e-6)


def test_mcycle_bends_where_a_line_cannot(shared_data):
    times, acceleration = np.loadtxt(
        shared_data / "real" / "mcycle.csv", delimiter=",", skiprows=1, usecols=(1, 2), unpack=True
    )
    model = KernelRegression(degree=1).fit(times, acceleration)
    assert 1 < model.bandwidth_[0] < 2
    assert (
        model.score(times, acceleration)
        > 0.75
        > 0.1
        > LeastSquares().fit(times[:, None], acceleration).r2_
    )


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize(("d", "h", "memory"), [(1, 0.2, 2**16), (2, 1.0, 2**21)])
@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_a_compressed_stream(rng, d, h, memory, degree, shape):
    X = getattr(rng, shape)(size=(90_000, d)) * (1 if shape == "normal" else 4) + 1e5
    Y, weights = curves(X - 1e5, rng), rng.random(len(X))
    halves = [KernelRegression(h, degree, max_memory=memory) for _ in range(2)]
    for k, rows in enumerate(np.array_split(np.argsort(Y[:, 0]), 10)):
        halves[k % 2].partial_fit(X[rows], Y[rows], weights[rows])
    model = halves[0].merge(halves[1])
    assert model.compressed_
    assert model._state().summary.nbytes <= memory
    Q = np.vstack([X[:200], X[X.argmax(axis=0)], X.max(axis=0) + (1 if degree else 5) * h])
    exact = KernelRegression(h, degree, method="direct").fit(X, Y, weights).predict(Q)
    assert_within(model.predict(Q), exact, Y, 1e-6)


def test_compressed_rows_choose_a_bandwidth_and_refuse_what_they_cannot_certify(rng):
    x = rng.random(200_000)
    y = np.sin(9 * x) + rng.normal(size=len(x))
    model, grid = KernelRegression(max_memory=2**18).partial_fit(x, y), np.linspace(0.1, 0.9, 50)
    np.testing.assert_allclose(model.predict(grid), np.sin(9 * grid), atol=0.05)
    with pytest.raises(ValueError, match=r"cannot be certified.*max_memory"):
        model.predict([1e6])


def test_cells_follow_the_column_that_matters(rng):
    X = rng.normal(size=(100_000, 2))
    y = np.sin(3 * X[:, 0]) + rng.normal(size=len(X)) / 10
    model = KernelRegression(max_memory=2**21).partial_fit(X, y)
    assert model.compressed_
    assert model.score(X[:300], y[:300]) > 0.97
    with pytest.raises(ValueError, match="max_memory"):
        KernelRegression(max_memory=2**14).partial_fit(X, y).predict(X[:300])


def test_nan_in_a_query(rng):
    X, Q = rng.normal(size=(50, 2)), [[0, 0], [0, np.nan]]
    with pytest.raises(ValueError, match="row 1, column 1"):
        KernelRegression().fit(X, X[:, 0]).predict(Q)
    assert np.isnan(KernelRegression(nan_policy="omit").fit(X, X[:, 0]).predict(Q)).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("outlier", [1e10, -1e20, 1.7e308])
@pytest.mark.parametrize(("n", "offset"), [(300, 0), (300, 1e6), (30_000, 0)])
def test_a_far_row_does_not_round_the_lines_of_the_others(rng, n, offset, outlier):
    X = rng.normal(size=(n, 2)) + offset
    y = np.sin(2 * X[:, 0]) + rng.normal(size=n) / 10
    model = KernelRegression(0.4, 1).fit(np.vstack([X, [outlier, outlier]]), np.append(y, 0))
    expected = kernel_regression(X - offset, y, X[:30] - offset, 0.4, 1, 1.0)
    np.testing.assert_allclose(model.predict(X)[:30], expected, atol=1e-6)


@pytest.mark.parametrize(("hours", "period"), [(5000, 7), (25_000, 24), (300_000, 24)])
def test_the_bandwidth_resolves_the_cycle_of_a_long_series(rng, hours, period):
    t = np.arange(float(hours))
    cycle = np.sin(2 * np.pi * t / period)
    model = KernelRegression().fit(t, cycle + 0.3 * rng.normal(size=hours))
    assert 0.05 < model.bandwidth_[0] < period / 8


@pytest.mark.parametrize("weight", [0.5, 1.001, 2])
def test_equal_weights_leave_replicates_as_they_are(weight):
    x, y = np.repeat([0.0, 1], 500), np.repeat([0.0, 1, 0, 1], [450, 50, 50, 450])
    model = KernelRegression().fit(x, y, np.full(1000, weight))
    np.testing.assert_allclose(model.predict([0, 1]), [0.1, 0.9], atol=2e-3)
