import hist.intervals
import mplhep
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from uhi.typing.plottable import PlottableHistogram

from fastmlsp import Histogram


@pytest.mark.parametrize("n", [500, 50_000])
def test_a_range_counts_what_falls_outside(rng, n):
    X = rng.normal(size=(n, 2))
    model = Histogram([8, [-1, 0, 0.5, 3]], [(-1, 1), None]).fit(X)
    expected = np.histogramdd(X, model.edges_)[0]
    np.testing.assert_array_equal(model.counts_, expected)
    assert model.counts_.dtype == np.int64 and model.n_outside_ == n - expected.sum()
    assert model.pdf([[0.1, 2.0]]) == pytest.approx(expected[4, 2] / n / (0.25 * 2.5))
    np.testing.assert_array_equal(model.logpdf([[5, 0], [0, np.nan]]), [-np.inf, np.nan])
    X[n // 2, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN in row {n // 2}, column 1"):
        model.partial_fit(X)


STREAMS = {
    "widening": lambda rng, n: rng.normal(size=(n, 2)) * np.geomspace(1e-9, 1e9, n)[:, None],
    "constant at first": lambda rng, n: np.vstack(
        [np.full((n // 2, 2), 0.1), rng.random((n // 2, 2))]
    ),
    "whole numbers": lambda rng, n: np.sort(rng.integers(-64, 65, (n, 2)), axis=0),
    "far from zero": lambda rng, n: 1e15 + rng.integers(0, 3, (n, 2)),
    "the ends of the floats": lambda rng, n: rng.choice([-1.7e308, 0, 5e-324, 1.7e308], (n, 2)),
}


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("scale", ["linear", "log"])
def test_growing_gives_the_same_bins_in_any_order(rng, stream, scale):
    X = STREAMS[stream](rng, 40_000)
    X = np.abs(X) if scale == "log" else X
    whole = Histogram(16, scale=scale).fit(X)
    parts = [Histogram(16, scale=scale).fit(x) for x in np.split(X, [1, 3, 5000, 19_000, 30_000])]
    merged = Histogram(16, scale=scale)
    for k in rng.permutation(len(parts)):
        merged.merge(parts[k])
    np.testing.assert_equal([merged.counts_, merged.edges_], [whole.counts_, whole.edges_])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(whole.counts_, np.histogramdd(X, whole.edges_)[0])
    zeros = (X == 0).any(axis=1).sum() if scale == "log" else 0
    assert max(whole.counts_.shape) <= 16 and merged.n_outside_ == zeros
    assert whole.counts_.sum() + zeros == len(X)


def test_constant_data_stays_exact():
    model = Histogram().fit([0.1] * 5)
    assert model.edges_[0].tolist() == [0.1, np.nextafter(0.1, 1)]
    assert model.sample(3, 0).tolist() == [[0.1]] * 3 and model.quantile(0.3) == 0.1
    assert model.pdf(np.nextafter(0.1, 1)) == 0


def test_zeros_on_a_log_scale():
    model = Histogram(scale="log").partial_fit([0, 0]).partial_fit([1, 100])
    assert model.n_outside_ == 2 and model.quantile(0.2) == 0
    np.testing.assert_array_equal(model.cdf([-1, 0, 1e3]), [0, 0.5, 1])
    with pytest.raises(ValueError, match="no negatives"):
        model.partial_fit([-1])
    np.testing.assert_allclose(
        Histogram(3, (1, 1000), "log").fit([5]).edges_[0], [1, 10, 100, 1000]
    )


def test_counts_stay_exact_in_a_crowded_bin():
    model = Histogram(2, (0, 2)).fit(np.zeros(5000))
    for _ in range(42):
        model.merge(model)
    assert model.partial_fit([0]).counts_.tolist() == [5000 * 2**42 + 1, 0]


@pytest.mark.parametrize(
    "settings", [{}, {"bins": 20, "range": (0.2, 5)}, {"scale": "log"}], ids=str
)
def test_cdf_quantile_pdf_and_samples_agree(rng, settings):
    x, weights = rng.lognormal(size=20_000), rng.random(20_000)
    model = Histogram(**settings).fit(x, sample_weight=weights)
    (edges,), shares = model.edges_, np.linspace(0.1, 0.9, 9)
    np.testing.assert_allclose(
        model.cdf(edges), [weights[x < e].sum() / weights.sum() for e in edges]
    )
    np.testing.assert_allclose(model.cdf(model.quantile(shares)), shares)
    np.testing.assert_allclose(model.sf(x[:9]), 1 - model.cdf(x[:9]), atol=1e-14)
    np.testing.assert_allclose(
        model.pdf(edges[:-1]) * np.diff(edges), np.diff(model.cdf(edges)), atol=1e-14
    )
    low, high = model.cdf(edges[[0, -1]])
    assert (
        stats.kstest((model.cdf(model.sample(5000, 0)) - low) / (high - low), "uniform").pvalue
        > 1e-3
    )


def test_variances_and_the_plotting_protocol():
    model = Histogram(2, (0, 2)).fit([0.5, 0.5, 1.5], sample_weight=[0.5, 1.5, 3])
    assert isinstance(model, PlottableHistogram) and model.axes == model.axes
    assert list(model.axes[0]) == [(0, 1), (1, 2)]
    np.testing.assert_allclose([model.variances(), model.counts()], [[2.5, 9], [1.6, 1]])
    np.testing.assert_array_equal(
        hist.intervals.poisson_interval(model.values(), model.variances()).shape, (2, 2)
    )
    (drawn,) = mplhep.histplot(model, ax=Figure().subplots())
    np.testing.assert_array_equal(drawn.stairs.get_data().values, [2, 3])
    assert Histogram(1, (0, 1)).fit([0.5], sample_weight=[3]).variances() == [3]


def test_auto_shrinks_with_the_columns(rng):
    assert Histogram(range=(0, 1)).fit(rng.random((5, 2))).counts_.shape == (256, 256)
    assert Histogram(range=(0, 1)).fit(rng.random((5, 6))).counts_.shape == (16,) * 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bins": 40_000}, "asks for 1600000000 cells"),
        ({"bins": 1}, "with no range"),
        ({"bins": "fd"}, 'bins must be "auto"'),
        ({"bins": [0.0, 1.0, 1.0]}, "each above the one before"),
        ({"bins": [[0, 1]] * 3}, "3 entries"),
        ({"range": (0, 1), "scale": "log"}, "range must be positive"),
        ({"range": (1, 0)}, "range must be"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Histogram(**settings).fit([[1, 2]])


def test_quantiles_when_all_weight_is_outside():
    assert Histogram(scale="log").fit([0, 0]).quantile([0, 1]).tolist() == [0, 0]
    assert Histogram(2, (0, 1)).fit([5.0]).quantile([0, 1]).tolist() == [np.inf] * 2
