import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from sklearn.datasets import load_iris

import fastmlsp
from fastmlsp import Gaussian, Histogram, KernelDensity, plot


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO(), dpi=30)


@pytest.fixture
def X(rng):
    return rng.normal(size=(20_000, 2)) @ [[1, 600], [0, 500]] + [5, 0]


@pytest.mark.parametrize("model", [KernelDensity(), Gaussian(), Histogram(40), fastmlsp.Poisson()])
def test_a_density_has_unit_area(ax, rng, model):
    model.fit(pd.DataFrame({r"cost in $\x$": rng.poisson(400, 5000)}))
    assert plot.density(model, ax=ax) is ax
    if ax.patches:
        heights, edges, _ = ax.patches[0].get_data()
        assert heights @ np.diff(edges) == pytest.approx(1)
    else:
        assert np.trapezoid(*ax.lines[0].get_data()[::-1]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("model", [KernelDensity(), Gaussian(), Histogram(32)])
def test_contours_enclose_their_mass(ax, X, model, monkeypatch):
    monkeypatch.setattr(ax, "clabel", lambda *_, **__: None)  # Labels cut gaps into the lines.
    plot.contours(model.fit(X), [0.5, 0.9], ax=ax)
    inside = [path.contains_points(X).mean() for path in ax.collections[0].get_paths()]
    np.testing.assert_allclose(inside, [0.9, 0.5], atol=0.05)


def test_ellipses_enclose_their_mass(ax, X):
    plot.ellipses(Gaussian().fit(np.c_[X[:, 0] ** 2, X]), [0.5, 0.9], [1, 2], ax=ax)
    inside = [Path(line.get_xydata()).contains_points(X).mean() for line in ax.lines[1:]]
    np.testing.assert_allclose(inside, [0.5, 0.9], atol=0.01)


def test_projections_and_their_variance(ax):
    X, y = load_iris(return_X_y=True)
    model = fastmlsp.PCA().fit(X)
    plot.projection(model, X, y, ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_offsets(), model.transform(X)[50:100, :2])
    plot.explained_variance(model, ax=ax)
    np.testing.assert_allclose(
        [bar.get_height() for bar in ax.patches], model.explained_variance_ratio_
    )


def test_the_reject_zone_lies_between_the_classes(ax, X):
    y = X[:, 0] + np.sin(X[:, 1]) > 5
    plot.decision_regions(
        fastmlsp.LogisticRegression().fit(X, y), X[:99], y[:99], reject_cost=0.2, ax=ax
    )
    line = ax.collections[0].get_array()[200]
    bands = line[np.r_[True, np.diff(line, axis=0).any(axis=1)]]
    assert [np.ptp(colour[:3]) == 0 for colour in bands] == [False, True, False]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "False",
        "True",
        "rejected",
    ]


def test_the_wrong_number_of_columns_is_refused(X):
    with pytest.raises(ValueError, match=r"needs a model of 1 column.*marginal"):
        plot.density(Gaussian().fit(X))


@pytest.mark.parametrize("model", [Histogram(), Histogram(20, (-1, 1))])
def test_contours_of_a_histogram_name_the_share_that_they_hold(ax, rng, model, monkeypatch):
    X, labels = rng.normal(size=(2000, 2)), {}
    monkeypatch.setattr(ax, "clabel", lambda _, fmt, **__: labels.update(fmt))
    plot.contours(model.fit(X), ax=ax)
    assert labels
    for level, label in labels.items():
        assert float(label[:-1]) == pytest.approx(100 * np.mean(model.pdf(X) > level), abs=0.06)


def test_short_keywords_replace_the_defaults(ax, X):
    plot.projection(fastmlsp.PCA().fit(X), X[:9], c=X[:9, 0], lw=2, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), X[:9, 0])
    assert list(ax.collections[0].get_linewidth()) == [2]
    plot.ellipses(Gaussian().fit(X), c="k", ax=ax)
    assert {line.get_color() for line in ax.lines} == {"k"}
    plot.density(fastmlsp.Poisson().fit([1, 2]), ls="-", ax=ax)
    assert ax.lines[-1].get_linestyle() == "-"


def test_labels_may_be_a_column_with_gaps(ax, X):
    y = pd.DataFrame({"kind": ["a", None, "b", "a"]})
    plot.projection(fastmlsp.PCA().fit(X), X[:4], y, ax=ax)
    assert [len(dots.get_offsets()) for dots in ax.collections] == [2, 1]


@pytest.mark.parametrize(("density", "most"), [(fastmlsp.Poisson(), 9), (fastmlsp.Bernoulli(), 1)])
def test_regions_of_counts(ax, rng, density, most):
    counts = rng.integers(most + 1, size=(200, 2))
    model = fastmlsp.BayesClassifier(density).fit(counts, counts[:, 0] > most / 2)
    image = plot.decision_regions(model, ax=ax).collections[0].get_array()
    assert (image[200, 0] != image[200, -1]).any()
