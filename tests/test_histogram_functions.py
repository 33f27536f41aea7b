import tracemalloc

import numpy as np
import pytest

import fastmlsp
from fastmlsp import histogram, histogram2d, histogram_bin_edges, histogramdd
from tests.helpers import run_python

DTYPES = ["f8", "f4", "f2", "i8", "u8", "i4", "i1", "u1", "u2", ">f8"]


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def around(edges, dtype):
    """Each edge and its neighbours among the values of the type."""
    edges = edges.astype(dtype)
    return np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)].astype(dtype)


def test_passes_numpys_own_tests(tmp_path):
    output = run_python(
        """
        import os, sys, numpy, pytest, fastmlsp
        os.chdir(sys.argv[1])
        for name in ("histogram", "histogram2d", "histogramdd", "histogram_bin_edges"):
            setattr(numpy, name, getattr(fastmlsp, name))
        modules = ["numpy.lib.tests.test_histograms", "numpy.lib.tests.test_twodim_base"]
        # The functions do not take part in __array_function__ dispatch.
        chosen = "istogram and not test_dispatch"
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", chosen, "--pyargs", *modules]))
        """,
        tmp_path,
    )
    assert " passed" in output


def test_scikit_learn_is_not_imported():
    run_python(
        "import sys, fastmlsp; fastmlsp.histogram([1, 2]); assert 'sklearn' not in sys.modules"
    )


@pytest.mark.filterwarnings("ignore:The number of bins estimated")
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_and_rule(rng, dtype):
    x = np.clip(rng.normal(50, 15, 3000), 0, 120).astype(dtype)
    rules = ["sqrt", "sturges", "rice", "fd", "auto", "stone"] + ["scott", "doane"] * (
        dtype != "f2"
    )
    for bins in [1, 7, 100, [0, 10.5, 50, 50, 99], np.arange(20, 90), *rules]:
        for ends in (None, (10, 90), (10.3, 77.7), (np.float32(9.9), np.float32(80))):
            assert_same(histogram(x, bins, ends), np.histogram(x, bins, ends))
    np.testing.assert_array_equal(histogram_bin_edges(x, "fd"), np.histogram_bin_edges(x, "fd"))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_on_and_beside_every_edge(rng, dtype):
    for _ in range(60):
        width, bins = 10 ** rng.uniform(-20, 20), int(10 ** rng.uniform(0, 3.5))
        low = width * rng.normal() * 10 ** rng.uniform(-2, 2 if dtype is np.float32 else 10)
        ends = (low, low + width) if rng.random() < 0.5 else (dtype(low), dtype(low + width))
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, ends)
        x = np.r_[around(edges, dtype), np.nan, np.inf, -np.inf].astype(dtype)
        assert_same(histogram(x, bins, ends), np.histogram(x, edges))


UNEVEN = {
    "random": lambda rng: np.sort(rng.normal(size=300)),
    "logarithmic": lambda rng: np.r_[0, np.geomspace(1e-30, 1e30, 500)],
    "two-sided logarithmic": lambda rng: np.sinh(np.linspace(-60, 60, 401)),
    "infinite": lambda rng: np.array([-np.inf, -1e308, 0, 0, 1e308, np.inf]),
    "repeated": lambda rng: np.sort(rng.integers(0, 9, 50)).astype(float),
    "one point": lambda rng: np.array([2.0, 2.0]),
}


@pytest.mark.parametrize("kind", UNEVEN)
def test_uneven_edges(rng, kind):
    edges = UNEVEN[kind](rng)
    x = np.r_[
        around(edges, float), rng.standard_cauchy(5000), np.nan, -0.0, np.full(2000, edges[1])
    ]
    for values in (x, np.sort(x)):
        assert_same(histogram(values, edges), np.histogram(values, edges))


def test_whole_edges_beyond_doubles():
    x = 2**60 + np.arange(10)
    assert_same(histogram(x, x[::3]), np.histogram(x, x[::3]))


@pytest.mark.parametrize("bins", [10, 5000, 400_000])
def test_large_inputs_in_any_layout(rng, bins):
    a, weights = rng.normal(size=(60, 200, 101)), rng.integers(0, 9, (60, 200, 101))
    for view in (
        lambda x: x,
        np.asfortranarray,
        lambda x: x[::-1, ::2].T,
        lambda x: np.sort(x, None),
    ):
        assert_same(histogram(view(a), bins), np.histogram(view(a), bins))
        w = np.ascontiguousarray(view(weights))
        assert_same(
            histogram(view(a), bins, (-2, 2), weights=w),
            np.histogram(view(a), bins, (-2, 2), weights=w),
        )


def test_weighted_sums_do_not_depend_on_the_threads(rng):
    x, results = rng.normal(size=3_000_000), []
    for threads in (1, 3):
        with fastmlsp.config(threads=threads):
            results.append(histogram(x, 50, weights=x)[0])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_several_dimensions(rng, d, dtype):
    X, weights = (
        np.round(rng.normal(size=(70_001, d)) * 9, 1).astype(dtype),
        rng.integers(0, 5, 70_001),
    )
    bins = [12, np.array([-30, -1, 0, 2.5, 9]), 5][:d]
    for options in (
        {},
        {"range": [(-10, 20)] + [None] * (d - 1), "weights": weights, "density": True},
    ):
        for sample in (X, list(X.T)):
            (ours, our_edges), (theirs, edges) = (
                f(sample, bins, **options) for f in (histogramdd, np.histogramdd)
            )
            assert_same([ours, *our_edges], [theirs, *edges])
    assert_same(histogram2d(X[:, 0], weights, 7), np.histogram2d(X[:, 0], weights, 7))


@pytest.mark.parametrize("axis", [0, -1, (0, 2), (0, 1, 2)])
def test_many_histograms_at_once(rng, axis):
    a, weights = rng.normal(size=(50, 4, 700)), rng.random((50, 4, 700))
    densities, edges = histogram(a, 9, density=True, weights=weights, axis=axis)
    np.testing.assert_array_equal(edges, np.histogram_bin_edges(a, 9))
    summed = np.atleast_1d(axis)
    a, weights = (np.moveaxis(x, summed, range(-len(summed), 0)) for x in (a, weights))
    for at in list(np.ndindex(a.shape[: -len(summed)]))[::7]:
        np.testing.assert_allclose(
            densities[at], np.histogram(a[at], edges, None, True, weights[at])[0], 1e-9
        )


def test_h1_h2_edges():
    assert histogram(np.arange(100), 100, (0, 100))[0].tolist() == [1] * 100
    assert histogram([0, 1, 2], 2, (0, 2))[0].tolist() == [1, 2]


def test_h3_h4_weights_are_summed_for_each_bin():
    assert histogram([0.5, 1.5], [0, 1, 2], weights=[1e17, 1])[0][1] == 1
    assert histogram([0, 0], 1, weights=np.array([65534, 2], np.uint16))[0][0] == 65536
    assert histogram([0, 0], 1, weights=[2**62, 1])[0][0] == 2**62 + 1
    assert histogram([0, 0, 0], 1, weights=[2**62] * 3)[0][0] == 3 * 2.0**62
    assert histogram([0, 0], 1, weights=np.float32([2**24, 1]))[0][0] == 2**24 + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda: histogram([1, 2, 2, 2 - 1e-15, 2 - 1e-15], "fd"),
        lambda: histogram_bin_edges([0, 1], "sturges", (0, 1e12)),
        lambda: histogram([0, 1], 2**30 + 1),
        lambda: histogramdd(np.zeros((2, 4)), 1000),
    ],
)
def test_h5_too_many_bins(call):
    with pytest.raises(ValueError, match=r"asks for \d{10,} cells"):
        call()


def test_no_temporary_grows_with_the_input():
    a = np.broadcast_to(np.arange(1000, dtype=np.int32), (20_000, 1000))
    histogram(a[:2000])
    tracemalloc.start()
    counts = histogram(a)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.tolist() == [2_000_000] * 10
    assert peak < (1 + fastmlsp.get_config()["threads"]) * 2**21


@pytest.mark.parametrize("start", [17 * 10**17, -(2**60)])
def test_long_integers_just_outside_the_range_are_left_out(start):
    values, ends = start + np.array([-1, 0, 10**6, 10**6 + 1]), (start, start + 10**6)
    np.testing.assert_array_equal(histogram(values, 2, ends)[0], [1, 1])


def test_a_masked_sample_has_numpys_edges():
    sample = np.ma.masked_greater([[0.0, 0], [1, 1], [2, 2], [100, 100]], 50)
    np.testing.assert_equal(fastmlsp.histogramdd(sample, 2), np.histogramdd(sample, 2))
