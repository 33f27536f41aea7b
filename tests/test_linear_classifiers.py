import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from fastmlsp import (
    LeastSquares,
    LeastSquaresClassifier,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    Moments,
)
from fastmlsp._solvers import cross_entropy
from reference.regression import logistic_objective


def test_worked_example():
    plus = [(0.2, 0.7), (0.3, 0.3), (0.4, 0.5), (0.6, 0.5), (0.1, 0.4)]
    minus = [(0.4, 0.6), (0.6, 0.2), (0.7, 0.4), (0.8, 0.6), (0.7, 0.5)]
    model = LeastSquaresClassifier().fit(plus + minus, [1] * 5 + [-1] * 5)
    np.testing.assert_allclose(model.coef_, np.array([[-4000, 300]]) / 1243, rtol=1e-13)
    np.testing.assert_allclose(model.intercept_, [1779 / 1243], rtol=1e-13)
    assert model.predict(plus + minus).tolist() == [1, 1, 1, -1, 1, 1, -1, -1, -1, -1]


def test_two_classes_give_the_one_hot_difference_and_fishers_direction():
    X, y = load_breast_cancer(return_X_y=True)
    model, one_hot = LeastSquaresClassifier().fit(X, y), LeastSquares().fit(X, np.eye(2)[y])
    np.testing.assert_allclose(model.coef_, np.diff(one_hot.coef_, axis=0), rtol=1e-8)
    np.testing.assert_allclose(model.intercept_, np.diff(one_hot.intercept_), rtol=1e-8)
    ratios = model.coef_[0] / LinearDiscriminantAnalysis().fit(X, y).scalings_[:, 0]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 50.0])
def test_many_classes_with_constant_and_redundant_columns(alpha):
    X, y = load_digits(return_X_y=True)
    X = np.c_[X, X[:, 10] + X[:, 20]]
    centred, targets = X - X.mean(axis=0), np.eye(10)[y]
    expected = np.linalg.pinv(centred.T @ centred + alpha * np.eye(65), 1e-12) @ centred.T @ targets
    for model in (LeastSquaresClassifier(alpha).fit(*x) for x in [(X, y), [Moments().fit(X, y)]]):
        np.testing.assert_allclose(model.coef_, expected.T, atol=1e-9)
        np.testing.assert_allclose(model.decision_function(X).sum(axis=1), 1)


def assert_is_minimum(model, X, y, weights=1.0):
    """The gradient vanishes, in each column's own units."""
    centre = X.mean(axis=0)
    intercept = model.intercept_ + model.coef_ @ centre
    value, gradient = logistic_objective(X - centre, y, model.coef_, intercept, model.C, weights)
    spread = np.append(X.std(axis=0), 1)
    assert np.abs(gradient / np.maximum(spread, 1)).max() < 1e-7 * value


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_digits])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e4])
def test_logistic_converges_on_raw_data(load, C):
    X, y = load(return_X_y=True)
    X, y = (X[y < 4], y[y < 4])
    model = LogisticRegression(C).fit(X, y)
    assert_is_minimum(model, X, y)
    assert abs(model.intercept_.sum()) < 1e-8 or len(model.classes_) == 2


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["plain", "rare", "heavy", "sorted", "weighted"])
def test_logistic_on_many_rows(rng, classes, kind):
    X = rng.standard_t(1.5 if kind == "heavy" else 30, size=(60_000, 5)) * [1, 1e3, 1, 1e-2, 1]
    scores = X / [1, 1e3, 1, 1e-2, 1] @ rng.normal(size=(5, classes))
    if kind == "rare":
        scores[:, 0] -= 14
        X[:, 4] = np.arange(len(X)) < 3
    y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    y[-2:] = 0
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    weights = rng.lognormal(0, 2, len(X)) if kind == "weighted" else np.ones(len(X))
    model = LogisticRegression().fit(X, y, weights if kind == "weighted" else None)
    assert_is_minimum(model, X, y, weights)
    assert model.n_iter_ < 40


def test_logistic_with_too_many_parameters_for_one_hessian(monkeypatch):
    monkeypatch.setattr(cross_entropy, "_MOST_JOINT_PARAMETERS", 10)
    X, y = load_digits(return_X_y=True)
    assert_is_minimum(LogisticRegression(0.01).fit(X[:500], y[:500]), X[:500], y[:500])


def test_logistic_with_many_unscaled_parameters():
    X, y = load_digits(return_X_y=True)
    X = np.c_[16 * X, (16 * X) ** 2]
    assert_is_minimum(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("n", [300, 40_000])
@pytest.mark.parametrize("wild", [1e5, 1e12, 9.97e36])
def test_a_wild_value_on_the_right_side_changes_nothing(rng, n, wild):
    X = rng.normal(size=(n, 2))
    y = X[:, 0] + rng.normal(size=n) > 0
    model = LogisticRegression().fit(np.r_[X, [[wild, 0]]], np.r_[y, True])
    expected = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    wrong_side = LogisticRegression().fit(np.r_[X, [[wild, 0]]], np.r_[y, False])
    assert abs(wrong_side.coef_[0, 0]) < 100 / wild


def test_logistic_without_a_penalty(rng):
    x = rng.normal(size=(300, 1))
    y = x[:, 0] + rng.logistic(size=300) > 0
    single, double = (LogisticRegression(np.inf).fit(X, y) for X in (x, np.c_[x, x, 0 * x]))
    assert double.coef_.sum() == pytest.approx(single.coef_.sum(), rel=1e-9)
    with pytest.warns(ConvergenceWarning, match="separated"):
        assert (
            LogisticRegression(np.inf, max_iter=50).fit(x, x[:, 0] > 0).score(x, x[:, 0] > 0) == 1
        )


def test_logistic_says_why_it_cannot_stream(rng):
    with pytest.raises(ValueError, match="an iterator can be read only once"):
        LogisticRegression().fit(iter([(rng.normal(size=(4, 2)), [0, 1, 0, 1])]))
    assert not hasattr(LogisticRegression(), "merge")
    with pytest.raises(AttributeError, match="once for each Newton step"):
        LogisticRegression().partial_fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_balanced_classes_in_any_units(unit):
    model = LeastSquaresClassifier().fit(unit * np.arange(1.0, 5)[:, None], [0, 0, 1, 1])
    assert model.coef_.item() == pytest.approx(0.8 / unit)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("longest", [600, 1])
def test_logistic_on_starts_ends_and_durations(rng, classes, longest):
    start = 1.7e9 + rng.integers(3 * 10**7, size=1000)
    duration = rng.integers(256, size=1000) / 256 * longest
    y = np.digitize(6 * duration / longest + rng.logistic(size=1000), [2, 4][: classes - 1])
    model = LogisticRegression().fit(X := np.c_[start, start + duration, duration], y)
    # The same problem on orthonormal axes, along which the columns are nearly uncorrelated.
    axes = np.array([[1, 1, 0] / np.sqrt(2), [-1, 1, 2] / np.sqrt(6)])
    Z = np.c_[(2 * start + duration) / np.sqrt(2), 3 * duration / np.sqrt(6)]
    expected = LogisticRegression().fit(Z, y)
    np.testing.assert_allclose(model.coef_, expected.coef_ @ axes, rtol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(Z), atol=1e-6)


def test_logistic_without_a_penalty_takes_the_shortest_slopes(rng):
    X = np.c_[np.eye(3)[rng.integers(3, size=300)], rng.normal(size=300)]
    y = rng.logistic(size=300) < X @ [1, 0, -2, 1]
    coef = LogisticRegression(C=np.inf).fit(X, y).coef_[0]
    fewer = LogisticRegression(C=np.inf).fit(X[:, 1:], y).coef_[0]
    np.testing.assert_allclose([*coef[1:3] - coef[0], coef[3]], fewer, rtol=1e-7)
    assert abs(coef[:3].sum()) < 1e-12


@pytest.mark.parametrize(("dtype", "factors"), [(np.float32, [1, 1000]), (np.float64, [1e6, 1e6])])
def test_large_redundant_columns_leave_the_logistic_slope_of_a_small_one(rng, dtype, factors):
    z, t = rng.normal(size=400), 1.7e9 + rng.integers(3 * 10**7, size=400)
    X, y = np.c_[z, np.outer(t, factors)].astype(dtype), 3 * z > rng.logistic(size=400)
    both, one = (LogisticRegression(C=np.inf).fit(x, y).coef_[0, 0] for x in (X, X[:, :2]))
    assert both == pytest.approx(one, rel=1e-6)


def test_logistic_finds_a_gap_between_timestamps_beside_a_wild_value(rng):
    start, gap = 1.7e12 + rng.integers(3 * 10**10, size=400), rng.integers(400, size=400)
    age, y = np.append(999_999, rng.integers(20, 60, 399)), gap / 50 > 4 + rng.logistic(size=400)
    ends, gaps = np.c_[start, start + gap, age], np.c_[start, gap, age]
    actual, expected = (LogisticRegression(1e6).fit(x, y).predict_proba(x) for x in (ends, gaps))
    np.testing.assert_allclose(actual, expected, atol=1e-6)
