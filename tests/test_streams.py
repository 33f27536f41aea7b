"""What a stream keeps across calls, threads and files."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fastmlsp
from fastmlsp import PCA, BayesClassifier, Gaussian, Histogram, KernelDensity, LeastSquares, Moments


@pytest.fixture
def eager_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model.npz")
        return fastmlsp.load(tmp_path / "model.npz")

    return save_and_load


@pytest.mark.parametrize("kind", [Gaussian, Histogram, KernelDensity])
def test_threads_that_add_merge_and_read_lose_no_rows(rng, eager_threads, kind):
    X = rng.normal(size=(50, 2))
    model, other = kind().fit(X), kind().fit(X)
    calls = [lambda: model.partial_fit(X), lambda: model.merge(other), lambda: model.n_omitted_]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda k: calls[max(k % 6 - 3, 0)](), range(600)))
    assert model.n_samples_seen_ == 501 * len(X)


def test_a_kind_of_weights_outlasts_the_moments_that_had_it(rng):
    X, weights = rng.normal(size=(50, 3)), rng.integers(1, 100, 50)
    model = LeastSquares().fit(Moments(weight_kind="importance").fit(X, None, weights), 2)
    model.partial_fit(X[:, :2], X[:, 2], weights)
    assert model.n_effective_ == pytest.approx(2 * weights.sum() ** 2 / (weights**2).sum())


def test_names_that_come_late_are_matched_from_then_on(rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    Y = pd.DataFrame({"p": X.a + 2 * X.b, "q": X.a})
    model = LeastSquares().partial_fit(X.to_numpy(), Y.to_numpy()).partial_fit(X, Y)
    model.partial_fit(X[["b", "a"]], Y)
    np.testing.assert_allclose(model.coef_, [[1, 2], [1, 0]], atol=1e-14)
    with pytest.raises(ValueError, match="earlier rows had"):
        model.partial_fit(X, Y[["q", "p"]])


@pytest.mark.parametrize("kind", [Gaussian, Moments, PCA])
def test_a_row_that_overflows_fails_its_own_call(rng, kind):
    model = kind().fit(X := rng.normal(size=(50, 2)))
    with pytest.raises(ValueError, match="overflow"):
        model.partial_fit(np.array([[-1.7e308, 0.0]]))
    np.testing.assert_allclose(model.mean_, X.mean(axis=0))


def test_a_bandwidth_by_name_is_saved_by_name(rng, reloaded):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    model = KernelDensity({"b": 0.3, "a": 1}).fit(X)
    assert reloaded(model).fit(X[["b", "a"]]).bandwidth_.tolist() == [0.3, 1]
    assert model.merge(reloaded(model)).n_samples_seen_ == 40
    assert reloaded(model.set_params(bandwidth={"a": 5, "b": 5})).bandwidth_.tolist() == [1, 0.3]


def test_labels_of_bytes_are_saved(rng, reloaded):
    X = rng.normal(size=(20, 2))
    model = BayesClassifier(KernelDensity()).fit(X, np.where(X[:, 0] > 0, b"a", b"b"))
    np.testing.assert_array_equal(reloaded(model).predict(X), model.predict(X), strict=True)


def test_late_names_outlast_the_joining_of_small_chunks(rng):
    X = rng.normal(size=(5, 2))
    model = PCA().fit(iter([X, X, pd.DataFrame(X, columns=["a", "b"])]))
    assert model.feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize("kind", [PCA, Gaussian, KernelDensity])
def test_a_notebook_can_show_a_stream_that_is_too_short(kind):
    assert "n_samples_seen_" in kind().partial_fit(np.ones((1, 2)))._repr_html_()


def test_one_late_fraction_makes_many_weights_relative(rng):
    weights = np.append(rng.integers(1, 9, 40_000), 0.5)
    model = Gaussian().fit(rng.normal(size=len(weights)), None, weights)
    assert model.n_effective_ == pytest.approx(weights.sum() ** 2 / (weights**2).sum(), rel=1e-14)
