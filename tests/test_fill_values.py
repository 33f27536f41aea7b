"""Fill values, far classes and separate clusters must not spoil what the other rows say."""

import dask.array
import numpy as np
import pytest

from fastmlsp import (
    BayesClassifier,
    KernelDensity,
    KernelRegression,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    Moments,
)
from fastmlsp._compute.distinct import fill_limits
from reference import kde, regression
from tests.helpers import assert_logs_close

FILL = 9.96921e36


@pytest.fixture
def classes(rng):
    y = np.repeat([0, 1, 2], 600)
    return rng.normal(size=(1800, 3)) + np.array([[0, 0, 0], [3, -3, 0], [0, 0, 6]])[y], y


@pytest.mark.parametrize("rule", ["auto", "isj"])
def test_a_fill_value_beside_two_values(rule):
    x = np.arange(1000.0) % 2
    spoiled = KernelDensity(rule).fit(np.append(x, FILL))
    assert spoiled.bandwidth_ == pytest.approx(KernelDensity(rule).fit(x).bandwidth_)


@pytest.mark.parametrize("method", ["auto", "direct"])
@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("H", [[[0.3, 0], [0, 0.2]], [[0.3, 0.1], [0.1, 0.2]]])
def test_sums_hold_among_rows_that_are_mostly_filled(rng, H, kernel, method):
    X, masks = rng.normal(size=(4000, 2)), rng.random((4000, 2)) < 0.7
    logs = (
        KernelDensity(H, kernel, method=method).fit(rows := np.where(masks, FILL, X)).logpdf(rows)
    )
    for mask in np.unique(masks, axis=0):
        own = (masks == mask).all(axis=1)
        near = X[own] * ~mask
        expected = kde.logpdf(near, near[:20], np.array(H), kernel) + np.log(own.mean())
        assert_logs_close(logs[own][:20], expected, 1e-6)


def test_a_default_grid_leaves_out_any_number_of_fill_values(rng):
    x = rng.normal(size=3000)
    (axis,), density = KernelDensity().fit(np.append(x, [FILL] * 5000)).grid()
    assert np.trapezoid(density, axis) == pytest.approx(3 / 8, 1e-3)


@pytest.mark.parametrize("fill", [2147483647, 1e20, FILL])
@pytest.mark.parametrize("share", [0.005, 0.05, 0.6])
def test_a_compressed_stream_keeps_the_rows_beside_its_fill_values(rng, share, fill):
    x = np.where(rng.random(200_000) < share, fill, rng.normal(size=200_000))
    model = KernelDensity(max_memory=100_000).fit(iter(np.split(x, 20)))
    assert model.compressed_
    assert model.bandwidth_ == pytest.approx(KernelDensity().fit(x).bandwidth_, 0.1)
    queries = [0, 3, 6, fill]
    logs, errors = model.logpdf(queries, return_error=True)
    assert (
        np.abs(logs - KernelDensity(model.bandwidth_, rtol=0).fit(x).logpdf(queries)) <= errors
    ).all()
    assert errors[:3].max() < 1e-5


def test_a_stream_refuses_fill_values_that_it_cannot_hold(rng):
    X = rng.normal(size=(200_000, 2))
    X[::3, 0] = FILL
    with pytest.raises(ValueError, match="fill values"):
        KernelDensity(max_memory=500_000).fit(iter(np.split(X, 20)))


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize("make", [BayesClassifier, LogisticRegression, Moments])
def test_masked_labels_are_missing(classes, make, kind):
    X, y = classes
    labels = np.ma.masked_array(
        np.where(np.arange(1800) < 40, -999, y).astype(kind), np.arange(1800) < 40
    )
    with pytest.raises(ValueError, match="row 0"):
        make().fit(X, labels)
    model = make(nan_policy="omit").fit(X, labels)
    assert (model.n_omitted_, len(model.classes_)) == (40, 3)
    assert type(model.classes_) is np.ndarray
    assert model.classes_.dtype == labels.dtype
    if make is not LogisticRegression:
        pairs = zip(np.split(X[::-1], 9), np.split(labels[::-1], 9), strict=True)
        assert make(nan_policy="omit").fit(pairs).n_omitted_ == 40
    assert make(nan_policy="omit").fit(dask.array.from_array(X, (500, 3)), labels).n_omitted_ == 40


def test_other_marks_of_missing_values(classes):
    X, y = classes
    assert (
        Moments(nan_policy="omit").fit(list(np.ma.masked_greater(X, 8))).n_omitted_ == (X > 8).sum()
    )
    days = np.append(y[:-1].astype("datetime64[D]"), np.datetime64("NaT", "D"))
    assert Moments(nan_policy="omit").fit(X, days).n_omitted_ == 1
    with pytest.raises(ValueError, match="holds times"):
        Moments().fit(np.array([np.datetime64("NaT", "D"), 1.0], object))


@pytest.mark.parametrize("case", ["sessions", "fills", "indicator", "row", "year or zero"])
def test_the_automatic_smoother_finds_the_curve(rng, case):
    X = np.c_[rng.uniform(0, 10, 2000), rng.random(2000) < 0.1][
        :, : 1 + (case in ("indicator", "year or zero"))
    ]
    curve = np.sin(X[:, 0]) + 2 * X[:, 1:].sum(axis=1)
    y = curve + rng.normal(size=2000) / 10
    match case:
        case "sessions":
            X[1000:] += 1e4
        case "fills":
            X[:600] = -9999
        case "indicator":
            X[0, 1] = 9999
        case "year or zero":
            X[:, 1] = np.where(X[:, 1], 0, rng.integers(2015, 2025, 2000))
        case "row":
            X[0] = y[0] = -9999
    predicted = KernelRegression(degree=int(case == "row")).fit(X, y).predict(X)
    assert np.std((predicted - curve)[600:]) < 0.05


@pytest.mark.parametrize("fill", [2147483647, FILL])
def test_a_wild_row_in_one_class_leaves_the_others_alone(classes, fill):
    X, y = classes
    expected = BayesClassifier().fit(X, y).class_logpdf(X[:1200])[:, :2]
    X[-1] = fill
    np.testing.assert_allclose(BayesClassifier().fit(X, y).class_logpdf(X[:1200])[:, :2], expected)


@pytest.mark.parametrize("shift", [[0, 0, 1.7e9], [1e8, 1e8, 1e8]])
@pytest.mark.parametrize(
    "model", [LinearDiscriminantAnalysis(), BayesClassifier(tied=True), BayesClassifier()]
)
def test_a_far_class_does_not_blur_the_near_ones(classes, model, shift):
    X, y = classes
    X[y == 2] += 50
    expected = model.fit(X, y).predict_proba(X)
    X[y == 2] += shift
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("fill", [1e20, FILL])
@pytest.mark.parametrize("case", ["three classes", "sparse column"])
def test_logistic_regression_gets_past_a_fill_value(rng, classes, case, fill):
    X, y = classes
    if case == "sparse column":
        X[:, 0], y = np.arange(1800) % 150 == 1, (y > 0) | (np.arange(1800) % 150 == 1)

    def objective(value):
        X[-1, 0] = value
        model = LogisticRegression().fit(X, y)
        logs = model.predict_log_proba(X)[np.arange(1800), y * 1]
        return np.sum(model.coef_**2) / 2 - logs.sum()

    assert objective(fill) == pytest.approx(objective(1e9), 1e-6)


NO_FILLS = {
    "levels an ulp apart": lambda rng, n: rng.choice([0.3, 0.1 + 0.2, 1.0], n),
    "p-values": lambda rng, n: np.where(
        rng.random(n) < 0.8, 10 ** -rng.uniform(10, 100, n), rng.random(n)
    ),
    "residue": lambda rng, n: np.where(rng.random(n) < 0.8, 1e-16, 1) * rng.normal(5, 1, n),
    "an indicator with residue": lambda rng, n: rng.choice([0, 0.1 + 0.2 - 0.3, 1], n),
    "heavy tails": lambda rng, n: rng.lognormal(0, 8, n),
    "zeros and one size": lambda rng, n: rng.choice([0, 1e30], n),
}


@pytest.mark.parametrize("data", NO_FILLS)
def test_ordinary_values_are_not_taken_for_fill_values(rng, data):
    x = NO_FILLS[data](rng, 200_000)
    assert np.isinf(fill_limits(x[:, None])).all()
    if x.max() < 100:
        model = KernelDensity(0.02, max_memory=1 << 20).fit(iter(np.split(x, 10)))
        assert_logs_close(model.logpdf(x[:20]), KernelDensity(0.02).fit(x).logpdf(x[:20]), 1e-5)


def test_a_forgotten_fill_value_leaves_no_trace(rng):
    x = np.append(FILL, rng.normal(size=3000) * 1e-6)
    np.testing.assert_allclose(*(Moments(halflife=5).fit(z).covariance() for z in (x, x[1:])))


@pytest.mark.parametrize("rows", [500, 30_000])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("wild", [FILL, -1e14])
def test_a_wild_target_does_not_round_distant_predictions(rng, rows, degree, wild):
    X = rng.uniform(0, 10, (rows, 1))
    y = np.sin(X) + 5
    X[0], y[0] = 10, wild
    queries = rng.uniform(0, 5, (rows, 1))
    found = KernelRegression(bandwidth=0.1, degree=degree).fit(X, y).predict(queries)
    expected = regression.kernel_regression(X, y, queries[:50], 0.1, degree)
    np.testing.assert_allclose(found[:50], expected, 1e-5)
