import mpmath
import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.datasets import load_iris

from fastmlsp import PCA, Moments
from fastmlsp import LinearDiscriminantAnalysis as LDA

IRIS, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize("shape", [(200, 6), (9, 40), (300, 200)])
def test_pca_has_scikit_learns_attributes(rng, shape):
    X = rng.normal(size=shape) * rng.uniform(1, 5, shape[1])
    ours, theirs = PCA(4, True).fit(X), decomposition.PCA(4, whiten=True, svd_solver="full").fit(X)
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
        "noise_variance_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)
    assert (
        PCA(0.7).fit(X).n_components_
        == decomposition.PCA(0.7, svd_solver="full").fit(X).n_components_
    )
    assert PCA().fit(X).n_components_ == min(shape[0] - 1, shape[1])


@pytest.mark.parametrize("whiten", [False, True, "zca"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("d", [5, 200])
def test_whitening_and_reconstruction(rng, whiten, standardize, d):
    X = rng.normal(size=(400, d)) @ (rng.normal(size=(d, d)) + np.eye(d) * d**0.5) + 7
    model = PCA(None, whiten, standardize).fit(X)
    scores = model.transform(X)
    expected = np.eye(d) if whiten else np.diag(model.explained_variance_)
    np.testing.assert_allclose(np.cov(scores.T), expected, atol=1e-7)
    np.testing.assert_allclose(model.inverse_transform(scores), X, atol=1e-8)
    if whiten == "zca":
        links = scores.T @ (X - model.mean_) / model.scale_
        np.testing.assert_allclose(links, links.T, atol=1e-6)
    two = PCA(2, whiten, standardize).fit(X)
    errors = np.square(two.inverse_transform(two.transform(X)) - X).sum(axis=1)
    np.testing.assert_allclose(two.reconstruction_error(X), errors, rtol=1e-9)


def test_columns_of_very_different_scale_keep_their_components(rng):
    X = rng.normal(size=(100, 4)) @ rng.normal(size=(4, 4)) * [1e-9, 1e12, 1, 1e-20]
    with mpmath.workdps(120):
        exact = sorted(map(float, mpmath.eigsy(mpmath.matrix(np.cov(X.T)), eigvals_only=True)))
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, exact[::-1], rtol=1e-9)
    np.testing.assert_allclose(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(4), atol=1e-8)


def test_usarrests(shared_data):
    X = pd.read_csv(shared_data / "real" / "USArrests.csv", index_col=0)
    deviations = np.sqrt(PCA(standardize=True).fit(X).explained_variance_)
    np.testing.assert_allclose(deviations, [1.5748783, 0.9948694, 0.5971291, 0.4164494], atol=1e-7)


def test_m1_m2_offsets(rng):
    X = np.tile([[2, 0], [-2, 0], [0, 1], [0, -1]], (5, 1)) + 1e9
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, [40 / 19, 10 / 19], rtol=1e-14)
    X = (rng.normal(size=(1000, 2)) * [2, 1] + 1e4).astype(np.float32)
    expected = np.linalg.eigvalsh(np.cov(X.T.astype(float)))[::-1]
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_m3_a_redundant_column(rng, dtype):
    X = rng.normal(size=(500, 2)) + 100
    X = np.column_stack([X, X @ [0.3, 0.7], np.ones(500)]).astype(dtype)
    assert PCA(whiten=True).fit_transform(X).shape == (500, 2)
    model = PCA(4, whiten=True).fit(X)
    np.testing.assert_allclose(model.transform(X).std(axis=0, ddof=1), [1, 1, 0, 0], atol=1e-4)
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-12)


def test_transform_follows_the_nan_policy():
    Q = IRIS[:3] + np.array([[0], [np.inf], [0]])
    with pytest.raises(ValueError, match="infinity in row 1, column 0"):
        PCA().fit(IRIS).transform(Q)
    assert np.isnan(PCA(nan_policy="omit").fit(IRIS).transform(Q)).all(axis=1).tolist() == [0, 1, 0]


def test_lda_of_iris(shared_data):
    table = pd.read_csv(shared_data / "real" / "iris.csv", index_col=0)
    model = LDA().fit(table, "Species")
    np.testing.assert_allclose(
        -model.scalings_[:, 0], [0.8293776, 1.5344731, -2.2012117, -2.8104603], atol=1e-7
    )
    np.testing.assert_allclose(model.explained_variance_ratio_, [0.9912, 0.0088], atol=5e-5)
    assert table.index[model.predict(table.iloc[:, :4]) != table.Species].tolist() == [71, 84, 134]


def test_lda_solves_the_eigenproblem():
    moments, model, plain = (
        x.fit(IRIS, SPECIES) for x in (Moments(), LDA(), LDA(within_class=False))
    )
    between, within = moments.between_scatter_, moments.within_scatter_
    np.testing.assert_allclose(
        between @ model.scalings_, within @ model.scalings_ * model.eigenvalues_
    )
    np.testing.assert_allclose(between @ plain.scalings_, plain.scalings_ * plain.eigenvalues_)
    nearest = np.linalg.norm(IRIS[:, None] - plain.means_, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(plain.predict(IRIS), nearest)


def test_m6_a_feature_that_is_the_label(rng):
    y = rng.integers(0, 10, 300)
    X = np.column_stack([rng.normal(size=(300, 2)), y, np.zeros(300)])
    assert LDA().fit(X, y).score(X, y) == 1


def test_lda_of_wide_data_ignores_the_order_of_rows_and_the_units(rng):
    X, y, units = rng.normal(size=(20, 50)), np.arange(20) % 4, np.geomspace(1e-3, 1e3, 50)
    expected = LDA().fit(X, y).transform(X)[:, :2]
    actual = LDA(2).fit(X[::-1] * units, y[::-1]).transform(X * units)
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_m7_iris_far_from_the_origin():
    assert LDA().fit(IRIS + 1e8, SPECIES).score(IRIS + 1e8, SPECIES) == 0.98


@pytest.mark.parametrize("shrinkage", [0.5, "auto"])
def test_m8_shrinkage(rng, shrinkage):
    assert LDA(shrinkage=shrinkage).fit(
        IRIS, SPECIES
    ).explained_variance_ratio_.sum() == pytest.approx(1)
    y = np.arange(2040) % 2
    X = rng.normal(size=(2040, 40)) + y[:, None] / 2
    shrunk, plain = (
        LDA(shrinkage=s).fit(X[:40], y[:40]).score(X[40:], y[40:]) for s in (shrinkage, None)
    )
    assert shrunk > max(0.85, plain)
