import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from fastmlsp import PCA, BayesClassifier, Gaussian, KernelDensity, Moments, corrcoef, cov
from fastmlsp import LinearDiscriminantAnalysis as LDA
from fastmlsp._compute import scatter
from reference import moments as reference
from tests.helpers import run_python


def assert_scatter(actual, expected):
    roots = np.sqrt(expected.diagonal())
    assert np.abs((actual - expected) / roots / roots[:, None]).max() < 1e-13


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 13, 16, 39, 64, 200])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_width(rng, d, order):
    X = np.asarray(
        rng.normal(size=(n := 131 + 600 * (d < 17), d)) * 10 ** rng.uniform(-3, 3, d) + 1e3,
        order=order,
    )
    y, weights = rng.integers(-1, 2, n), rng.random(n)
    for w in (None, weights):
        assert_scatter(
            Moments().fit(X, sample_weight=w).scatter_, reference.mean_and_scatter(X, w)[1]
        )
    model = Moments().fit(X, y, weights)
    mean, expected = reference.mean_and_scatter(X[y == 1], weights[y == 1])
    np.testing.assert_allclose(model.class_means_[2], mean, rtol=1e-15)
    assert_scatter(model.class_scatters_[2], expected)
    assert_scatter(model.within_scatter_ + model.between_scatter_, model.scatter_)


def test_rows_wide_enough_for_blas(rng, monkeypatch):
    monkeypatch.setattr(scatter, "_BLAS_FROM_COLUMNS", 20)
    X, y, weights = rng.normal(size=(90, 21)) + 1e12, rng.integers(0, 2, 90), rng.random(90)
    expected = reference.mean_and_scatter(X[y == 1] - 1e12, weights[y == 1])[1]
    assert_scatter(Moments().fit(X, y, weights).class_scatters_[1], expected)


def test_a_misleading_start_costs_no_digits(rng):
    X, weights = rng.normal(size=(300_000, 2)), np.ones(300_000)
    X[0], weights[0] = 1e12, 1e-30
    assert_scatter(
        Moments().fit(X, None, weights).scatter_,
        reference.mean_and_scatter(X[::-1], weights[::-1])[1],
    )


def test_row_by_row_far_from_the_origin(rng):
    X, model = rng.normal(size=(500, 2)) + 1e9, Moments()
    for row in X:
        model.partial_fit(row[None])
    assert_scatter(model.scatter_, reference.mean_and_scatter(X - 1e9)[1])


def test_nist_univariate(shared_data):
    paths = sorted((shared_data / "nist_univ").glob("*.dat"))
    for path in paths:
        lines, x = path.read_text().splitlines(), np.loadtxt(path, skiprows=60)
        mean, deviation = (float(line.split(":")[1].split()[0]) for line in lines[40:42])
        model, exact = Moments().fit(x), [Fraction(value) for value in x]
        assert model.mean_[0] == pytest.approx(mean, rel=1e-14)
        assert model.covariance()[0, 0] ** 0.5 == pytest.approx(deviation, rel=1e-8)
        squares = sum(value**2 for value in exact) - sum(exact) ** 2 / len(x)
        assert model.scatter_[0, 0] == pytest.approx(float(squares), rel=1e-14)
    assert len(paths) == 9


def test_derived_matrices(rng):
    X, weights = rng.normal(size=(50, 3)) + 2, rng.random(50)
    np.testing.assert_allclose(
        Moments().fit(X, None, weights).covariance(), np.cov(X.T, aweights=weights)
    )
    np.testing.assert_allclose(Moments().fit(X).second_moment(), X.T @ X / 50)
    np.testing.assert_allclose(Moments().fit(X).correlation(), np.corrcoef(X.T))
    assert not hasattr(Moments().fit(X), "classes_")


def test_a_half_life(rng):
    X, weights = rng.normal(size=(300, 2)), 0.5 ** (np.arange(300)[::-1] / 20)
    model = Moments(20).fit(X[:100]).merge(Moments(20).fit(X[100:]))
    np.testing.assert_allclose(model.covariance(), np.cov(X.T, aweights=weights))
    assert model.n_effective_ == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    faded = Moments(10).fit(np.zeros((100_000, 2)), [0] + [1] * 99_999).partial_fit(X, [1] * 300)
    np.testing.assert_allclose(faded.mean_, Moments(10).fit(X).mean_, rtol=1e-6)
    assert faded.classes_.tolist() == [0, 1] and np.isnan(faded.class_means_[0]).all()


@pytest.mark.parametrize(
    "model",
    [PCA(), LDA(), Gaussian("diag"), BayesClassifier(), BayesClassifier(Gaussian("spherical"))],
    ids=repr,
)
def test_models_fit_from_moments(rng, model):
    X, y = rng.normal(size=(90, 3)), rng.integers(0, 3, 90)
    read = next(x for x in ("predict_proba", "transform", "logpdf") if hasattr(model, x))
    expected = getattr(model.fit(X, y), read)(X)
    np.testing.assert_allclose(
        getattr(model.fit(Moments().fit(X, y)), read)(X), expected, atol=1e-12
    )


def test_labels_of_any_kind(rng):
    X, codes = rng.normal(size=(5000, 2)), np.r_[rng.integers(0, 2, 4999), 2]
    expected = Moments().fit(X, codes).class_means_
    for names in (
        [-(10**12), 5, 10**12],
        [0.0, 1.0, 2.0],
        ["a", "b", "c"],
        pd.array(["a", "b", "c"]),
    ):
        table = pd.DataFrame(
            {"u": X[:, 0], "kind": pd.Series(names).to_numpy()[codes], "v": X[:, 1]}
        )
        np.testing.assert_array_equal(Moments().fit(table, "kind").class_means_, expected)
    for missing in (["a", None, "b"], [1, np.nan, 2], pd.array(["a", None, "b"], "string")):
        with pytest.raises(ValueError, match=r"y contains NaN.*row 1"):
            Moments().fit(X[:3], missing)
        assert Moments(nan_policy="omit").fit(X[:3], missing).n_omitted_ == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: Moments().fit(X, X[:, 0]), r"continuous.*3000 class.*[\d,]+ bytes"),
        (lambda X: Moments().fit(np.tile(X, 300), np.arange(3000)), r"8,668,800,000 bytes"),
        (lambda X: Moments().fit(X).partial_fit(X, [1] * 3000), "some without"),
        (lambda X: Moments().fit(X, [1] * 3000).partial_fit(X, ["1"] * 3000), "text and numbers"),
        (lambda X: Moments().fit(X * 1e200), "overflow"),
        (lambda X: Moments().fit(X[:1]).covariance(), "ddof=1 needs"),
        (lambda X: LDA().fit(Moments().fit(X)), "with labels"),
        (lambda X: KernelDensity().fit(Moments().fit(X)), "needs the rows"),
    ],
)
def test_errors(rng, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(rng.normal(size=(3000, 2)))


def test_diagonal_and_wide_models_build_no_square_matrix(rng):
    X = rng.normal(size=(20, 5000))
    for model in (Gaussian("diag"), PCA(whiten="zca")):
        read = getattr(model, "logpdf" if isinstance(model, Gaussian) else "transform")
        model.fit(X), read(X)
        tracemalloc.start()
        model.fit(X), read(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 * X.nbytes


def test_cov_and_corrcoef_pass_numpys_own_tests(tmp_path):
    code = """
        import os, sys, numpy, pytest, fastmlsp
        os.chdir(sys.argv[1])
        numpy.cov = fastmlsp.cov
        numpy.corrcoef = fastmlsp.corrcoef
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "TestCov or TestCorrCoef",
                              "--pyargs", "numpy.lib.tests.test_function_base"]))
    """
    assert " passed" in run_python(code, tmp_path)


def test_cov_keeps_numpys_meaning(rng):
    X, counts, shares = rng.normal(size=(3, 40)), rng.integers(0, 4, 40), rng.random(40)
    for options in (
        {"fweights": counts, "aweights": shares},
        {"y": X[0] ** 2, "ddof": 2},
        {"rowvar": False},
    ):
        np.testing.assert_allclose(cov(X, **options), np.cov(X, **options), atol=1e-14, strict=True)
    X[1, 5] = np.nan
    np.testing.assert_allclose(corrcoef(X), np.corrcoef(X), strict=True)


def test_rows_that_overflow_fail_their_own_call(rng):
    model, X = Moments(), rng.normal(size=(12, 2))
    for row in X:
        model.partial_fit(row[None], None, np.array([1.0]))
    with pytest.raises(ValueError, match="overflow float64"):
        model.partial_fit(X, None, np.full(12, 1e308))
    np.testing.assert_allclose(model.mean_, X.mean(axis=0))


def test_a_wrong_setting_fails_at_the_first_chunk():
    chunks = iter([np.ones((5, 2))] * 9)
    with pytest.raises(ValueError, match="halflife"):
        Moments(-1).fit(chunks)
    assert len(list(chunks)) == 8
