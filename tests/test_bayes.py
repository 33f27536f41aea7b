import decimal
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

import fastmlsp
from fastmlsp import (
    BayesClassifier,
    Bernoulli,
    Gaussian,
    Histogram,
    KernelDensity,
    Poisson,
    adjust_priors,
    decide,
)
from reference import moments as reference
from tests.helpers import ROOT, run_python


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("d", [1, 19])
def test_gaussian_classes(rng, form, tied, d):
    y = rng.integers(0, 11, 1003)
    X = rng.normal(size=(1003, d)) * rng.uniform(0.5, 2, (11, d))[y] + rng.normal(size=(11, d))[y]
    model, expected = (
        BayesClassifier(Gaussian(form), tied=tied).fit(X, y),
        reference.gaussian_posteriors(X, y, X, form, tied),
    )
    np.testing.assert_allclose(model.predict_proba(X), expected, rtol=1e-10)
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(expected), atol=1e-10)
    np.testing.assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize(
    "density",
    [Gaussian(), Poisson(), Bernoulli(), KernelDensity(), Histogram(3, (-1, 2))],
    ids=repr,
)
def test_each_class_has_a_copy_of_the_density(rng, density, tmp_path):
    y = rng.choice(["a", "b"], 200).astype(object)
    X = (rng.random((200, 2)) < np.where(y == "a", 0.3, 0.6)[:, None]).astype(int)
    BayesClassifier(density, priors={"b": 0.1, "a": 0.9}).fit(X, y).save(tmp_path / "model")
    model = fastmlsp.load(tmp_path / "model")
    logs = np.column_stack([density.fit(X[y == k]).logpdf(X) for k in "ab"])
    np.testing.assert_allclose(model.class_logpdf(X), logs)
    np.testing.assert_allclose(
        model.predict_proba(X), special.softmax(logs + np.log([0.9, 0.1]), axis=1)
    )


def test_independent_groups_multiply(rng):
    y = rng.integers(0, 2, 300)
    X = np.column_stack([rng.poisson(2 + y), rng.normal(y), rng.normal(size=300)])
    groups = [(Gaussian(), [1, 2]), (Poisson(), [0])]
    logs = sum(BayesClassifier(x).fit(X[:, at], y).class_logpdf(X[:, at]) for x, at in groups)
    np.testing.assert_allclose(BayesClassifier(groups).fit(X, y).class_logpdf(X), logs)
    with pytest.raises(ValueError, match="no group for column 0"):
        BayesClassifier(groups[:1]).fit(X, y)


def test_histogram_classes_share_their_bins_and_gaps_get_the_priors():
    model = BayesClassifier(Histogram(4)).fit([[0.1], [0.2], [0.9], [3.5]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0.5], [3.1]]), [[2 / 3, 1 / 3], [0, 1]])
    with pytest.warns(RuntimeWarning, match="2 row"):
        np.testing.assert_allclose(model.predict_proba([[2.5], [9], [0.5]])[:2], 0.5)


def test_m4_m5_units():
    X, y = load_breast_cancer(return_X_y=True)
    assert BayesClassifier().fit(X, y).score(X, y) == pytest.approx(0.975, abs=1e-3)
    X, y = load_iris(return_X_y=True)
    X = np.column_stack([X, np.random.default_rng(0).normal(0, 1e6, 150)])
    assert BayesClassifier(Gaussian("diag")).fit(X, y).score(X, y) > 0.94


def test_m9_one_row_at_a_time():
    (X, y), model = load_iris(return_X_y=True), BayesClassifier()
    for row in range(150):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        assert row > 55 or np.isfinite(model.predict_proba(X)).all()
    np.testing.assert_allclose(
        model.predict_proba(X), reference.gaussian_posteriors(X, y, X), atol=1e-10
    )


@pytest.mark.parametrize(
    ("density", "least"),
    [(None, 0.93), (Gaussian("diag"), 0.8), (KernelDensity("scott"), 0.9)],
    ids=repr,
)
def test_digits_fit_by_default(density, least):
    X, y = load_digits(return_X_y=True)
    model = BayesClassifier(density).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > least
    changed = X[:50] + 1e3 * (X.std(axis=0) == 0)
    np.testing.assert_allclose(model.predict_proba(changed), model.predict_proba(X[:50]))


def test_a_label_is_never_made_up():
    model = BayesClassifier(nan_policy="omit").fit(*load_iris(return_X_y=True))
    Q = [[5, 3, 1, 0], [5, np.nan, 1, 0]]
    assert np.isnan(model.predict_proba(Q)).all(axis=1).tolist() == [False, True]
    with pytest.raises(ValueError, match="NaN in row 1, column 1"):
        model.predict(Q)


def test_decide():
    posteriors, classes = [[0.9, 0.1], [0.6, 0.4], [0.0, 1.0]], ["well", "ill"]
    assert decide(posteriors).action.tolist() == [0, 0, 1]
    for loss in ([[0, 1], [5, 0]], {"ill": {"well": 5}}):
        action, risk, rejected = decide(posteriors, loss, classes, reject_cost=0.55)
        assert action.tolist() == ["well", "ill", "ill"] and rejected.tolist() == [
            False,
            True,
            False,
        ]
        np.testing.assert_allclose(risk, [0.5, 0.55, 0])
    costs = {"well": {"wait": 0, "treat": 3}, "ill": {"wait": 9, "treat": 1}}
    assert decide(posteriors, costs, classes).action.tolist() == ["wait", "treat", "treat"]
    with pytest.raises(ValueError, match="pass classes="):
        decide(posteriors, costs)
    with pytest.raises(ValueError, match="row 0"):
        decide(np.log([[0.5, 0.5]]))


def test_adjust_priors():
    X, y = load_iris(return_X_y=True)
    old, new = (BayesClassifier(priors=p).fit(X, y) for p in (None, [0.1, 0.2, 0.7]))
    adjusted = adjust_priors(old.predict_proba(X), old.priors_, new.priors_)
    np.testing.assert_allclose(adjusted, new.predict_proba(X), atol=1e-12)


def test_the_example(tmp_path):
    code = "import runpy, sys; sys.argv = sys.argv[1:]; runpy.run_path(sys.argv[0], run_name='__main__')"
    assert "missed cancers" in run_python(
        code, ROOT / "examples" / "wisconsin.py", tmp_path / "a.png"
    )
    assert (tmp_path / "a.png").stat().st_size > 10_000


def test_labelled_arguments_are_read_by_label(tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    table = X.assign(kind=y)
    BayesClassifier(priors=pd.Series({2: 0.8, 1: 0.15, 0: 0.05})).fit(table, "kind").save(
        tmp_path / "model"
    )
    model = fastmlsp.load(tmp_path / "model")
    np.testing.assert_allclose(model.priors_, [0.05, 0.15, 0.8])
    assert model.score(table, "kind") == model.score(X, y)

    loss = pd.DataFrame([[0, 1], [10, 0]], index=["b", "a"], columns=["b", "a"])
    assert decide([[0.2, 0.8]], loss, ["a", "b"]).action.tolist() == ["a"]
    np.testing.assert_allclose(
        adjust_priors([0.5, 0.5], [0.5, 0.5], {"b": 0.9, "a": 0.1}, ["a", "b"]), [0.1, 0.9]
    )

    first, second = X.columns[:2]
    backwards, gaussian = pd.Series({second: 3.0, first: 5.0}), Gaussian().fit(X)
    np.testing.assert_array_equal(
        gaussian.condition([0, 1], backwards).mean_, gaussian.condition([0, 1], [5, 3]).mean_
    )
    np.testing.assert_array_equal(
        KernelDensity(backwards).fit(X[[first, second]]).bandwidth_, [5, 3]
    )


def test_all_classes_share_one_kind_of_weight():
    X, y = load_iris(return_X_y=True)
    weights, model = np.where(y == 0, 0.5, 2), BayesClassifier(KernelDensity("scott"))
    np.testing.assert_allclose(*(model.fit(X, y, weights * x).predict_proba(X) for x in (1, 1.1)))


def test_named_posteriors_must_be_in_the_order_of_the_classes():
    table = pd.DataFrame([[0.9, 0.1]], columns=["b", "a"])
    assert decide(table, classes=["b", "a"]).action == ["b"]
    with pytest.raises(ValueError, match="order"):
        decide(table, classes=["a", "b"])


@pytest.mark.parametrize("rate", [3, 1e4, 1e9, 1e15])
def test_poisson_classes_hold_at_any_rate(rate):
    rates = np.array([[rate, 1, 1e15], [rate + math.isqrt(int(rate)), 3, 1e15]])
    query = np.array([rate + math.isqrt(int(rate)) // 5, 0, 1e15])
    with decimal.localcontext(prec=50):
        terms = [
            sum(Decimal(x) * Decimal(p).ln() - Decimal(p) for x, p in zip(query, row, strict=True))
            for row in rates
        ]
        odds = float(terms[1] - terms[0])
    model = BayesClassifier(Poisson()).fit(rates, [0, 1])
    assert model.predict_proba([query])[0, 0] == pytest.approx(1 / (1 + math.exp(odds)), 1e-9)
    assert np.diff(model.class_logpdf([query])).item() == pytest.approx(odds, abs=1e-11)


def test_an_ignored_poisson_column_adds_nothing():
    model = BayesClassifier(Poisson()).fit([[1, 0], [2, 0], [5, 0], [6, 0]], [0, 0, 1, 1])
    assert model.class_logpdf([[1, 5]])[0, 0] == pytest.approx(math.log(1.5) - 1.5)


def test_rare_zeros_count_as_much_as_rare_ones():
    model = BayesClassifier(Bernoulli(1e-10)).fit([[1, 1, 1], [0, 0, 0]], [0, 1], [1e7, 1e7])
    np.testing.assert_allclose(
        model.predict_log_proba([[1, 1, 0], [0, 0, 1]]), np.log(1e-17) * np.eye(2)[::-1], atol=1e-12
    )
    assert Bernoulli().fit([1, 0], None, [1, 1e-20]).cdf(0) == pytest.approx(1e-20, abs=0)


def test_the_log_posterior_of_a_sure_class_keeps_its_digits():
    model = BayesClassifier().fit([[0.0], [1], [4], [5]], [0, 0, 1, 1])
    np.testing.assert_allclose(
        model.predict_log_proba([[5], [2.5]]), [[-40, -math.exp(-40)], [-math.log(2)] * 2], 1e-12
    )


@pytest.mark.parametrize(
    ("density", "values"),
    [
        (KernelDensity(scale="log"), np.arange(4, dtype="f4") + 1e7),
        (Histogram(scale="log"), np.array([0, 0, 1, 1])),
        (Histogram(), np.array([0, 1, 10, 11]) * 1e-170),
        (Histogram(), np.array([0, 1, 10, 11]) * 1e170),
    ],
)
def test_a_column_that_varies_is_not_taken_for_constant(density, values):
    model = BayesClassifier(density).fit(values[:, None], [0, 0, 1, 1])
    assert model.predict_proba(values[3:, None])[0, 1] > 0.99


def test_decide_keeps_to_the_labels():
    with pytest.raises(ValueError, match="classes has the order"):
        decide(pd.Series({"b": 0.9, "a": 0.1}), classes=["a", "b"])
    for classes in (np.array([1, 2**63 + 1], "u8"), np.array([1, 2], "M8[ns]")):
        action = decide([[0.1, 0.9]], classes=classes).action
        np.testing.assert_array_equal(action, classes[1:], strict=True)
