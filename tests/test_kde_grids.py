"""The sums that only grids have, against all pairs."""

import collections
import tracemalloc

import numpy as np
import pytest

import fastmlsp
from fastmlsp import KernelDensity
from fastmlsp._compute import convolution
from fastmlsp._compute.footprints import FootprintSum
from fastmlsp._compute.mesh import Mesh
from fastmlsp._compute.patches import PatchSum
from fastmlsp._compute.piecewise import PiecewiseSum
from fastmlsp._compute.raster import points_of
from fastmlsp._compute.rim import rows_near
from reference import kde as reference
from tests.helpers import random_bandwidth

METHODS = {Mesh: "sums", FootprintSum: "sums", PatchSum: "log_sums", PiecewiseSum: "sums"}
SIZES = {1: 701, 2: (131, 90), 3: (37, 50, 41)}
DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_t(2, shape),
    "ring": lambda rng, shape: 4 * (x := rng.normal(size=shape)) / np.hypot.reduce(x, 1)[:, None],
    "rounded": lambda rng, shape: np.round(rng.normal(size=shape)),
    "even": lambda rng, shape: 4 * rng.random(shape),
    "sorted": lambda rng, shape: np.sort(rng.lognormal(size=shape), axis=0),
    "far": lambda rng, shape: rng.normal(size=shape) + 1e9,
}


@pytest.fixture
def answered(monkeypatch):
    """For each method for grids that ran, the number of points that it gave a value."""
    counts = collections.Counter()
    for method, name in METHODS.items():
        original = getattr(method, name)

        def counting(self, *arguments, original=original):
            values = original(self, *arguments)
            counts[type(self)] += np.count_nonzero(~np.isnan(values))
            return values

        monkeypatch.setattr(method, name, counting)
    return counts


def assert_grid_holds(X, weights, size, range=None, every=1, **settings):
    model = KernelDensity(**settings).fit(X, None, weights)
    axes, density = model.grid(size, range)
    exact = KernelDensity(**settings | {"rtol": 0, "method": "direct"}).fit(X, None, weights)
    density, expected = density.ravel()[::every], exact.pdf(points_of(axes)[::every])
    if model.kernel == "gaussian":
        np.testing.assert_allclose(density, expected, model.rtol, 1e-309)
    else:  # Moving a distance by an ulp matters at the edge of a kernel.
        np.testing.assert_allclose(density, expected, model.rtol, 1e-14 * expected.max())
        np.testing.assert_array_equal(density == 0, expected == 0)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(
    ("kernel", "d"),
    [("gaussian", 2), ("gaussian", 3), ("epanechnikov", 1), ("epanechnikov", 2), ("cosine", 3)],
)
def test_grids_hold_at_every_point(rng, answered, kernel, d, data):
    X = DATA[data](rng, (1500, d))
    ends = [(x - 5, x + 5) for x in np.median(X, axis=0)] if d == 3 else None
    for bandwidth, weights in [
        (0.4, None),
        (random_bandwidth(rng, d, 0.6), rng.random(1500) ** 30),
    ]:
        assert_grid_holds(X, weights, SIZES[d], ends, bandwidth=bandwidth, kernel=kernel)
    assert answered.total() > np.prod(SIZES[d])


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize(
    ("ends", "settings"),
    [
        ([(-0.2, 0.3), (0.9, 1.1)], {}),
        ([(40, 50), (-3, 30)], {}),
        ([(1e7, 1e7 + 9), (0, 9)], {}),
        (None, {"rtol": 2e-10}),
        (None, {"bounds": (0, None)}),
        (None, {"scale": "log"}),
    ],
)
def test_grids_in_any_place(rng, kernel, ends, settings):
    X = rng.lognormal(size=(2000, 2)) / 3
    assert_grid_holds(X, None, (100, 67), ends, bandwidth=0.3, kernel=kernel, **settings)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_grids_in_any_units(rng, answered, kernel):
    X, units = rng.normal(size=(900, 2)), np.array([1e-140, 1e120])
    assert_grid_holds(X * units, None, 150, bandwidth=0.3 * units, kernel=kernel)
    assert answered


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 2e-10])
@pytest.mark.parametrize("d", [1, 2])
def test_a_convolution_holds_in_the_tails(rng, answered, d, rtol, data):
    X = DATA[data](rng, (20_011, d))
    ends = [(x - 6, x + 7) for x in np.median(X, axis=0)]
    for bandwidth, weights in [
        (0.25, None),
        (random_bandwidth(rng, d, 0.6), rng.random(len(X)) ** 60),
    ]:
        assert_grid_holds(X, weights, SIZES[d], ends, 2 * d - 1, bandwidth=bandwidth, rtol=rtol)
    assert answered[Mesh]


@pytest.mark.parametrize("correlation", [0, -0.6, 0.95])
@pytest.mark.parametrize("ends", [None, [(-0.2, 0.3), (0.9, 1.1)], [(2, 9), (-3, 1)], (-30, 30)])
@pytest.mark.parametrize("settings", [{}, {"bounds": (-4.5, None)}])
def test_a_convolution_in_any_place(rng, answered, correlation, ends, settings):
    H = np.array([[1, correlation], [correlation, 1]])
    X = rng.multivariate_normal([0, 0], H, 30_000).clip(-4.4)
    assert_grid_holds(X, None, (203, 150), ends, 7, bandwidth=H / 9, **settings)
    assert answered[Mesh] or ends == (-30, 30)


@pytest.mark.parametrize(
    ("bandwidth", "unit", "kernel", "ends", "size"),
    [
        (0.3, 1, "gaussian", (-1e5, 1e5), 33),
        (0.3, 1, "gaussian", [(-3, 3), (-1e5, 1e5)], 33),
        ([[1, 0.8], [0.8, 1]], 0.1, "gaussian", [(-1, 1), (-600, 600)], (4000, 17)),
        (1e299, 1e300, "gaussian", (0, 1e-10), 33),
        (1e299, 1e300, "epanechnikov", (0, 1e-10), 33),
    ],
)
def test_steps_far_from_the_bandwidth_need_little_memory(rng, bandwidth, unit, kernel, ends, size):
    X = rng.normal(size=(30_000, 2)) * unit
    assert_grid_holds(X, None, size, ends, 4, bandwidth=bandwidth, kernel=kernel)
    tracemalloc.start()
    try:
        KernelDensity(bandwidth, kernel).fit(X).grid(size, ends)
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def test_few_samples_serve_the_tails_of_a_convolution(rng, monkeypatch):
    rims = []
    monkeypatch.setattr(convolution, "rows_near", lambda *x: rims.append(rows_near(*x)) or rims[-1])
    assert_grid_holds(rng.normal(size=(60_000, 2)), None, 200, every=3, bandwidth=0.1)
    assert 0 < len(rims[0]) < 6000


def test_patches_take_the_tails_of_a_gauss_transform(rng, answered):
    X = rng.normal(size=(60_000, 2))
    model = KernelDensity(0.1).fit(X)
    model.logpdf(X)
    axes, density = model.grid(200)
    expected = KernelDensity(0.1, rtol=0).fit(X).pdf(points_of(axes)[::3])
    np.testing.assert_allclose(density.ravel()[::3], expected, 1e-6, 1e-309)
    assert 0 < answered[PatchSum] < 0.9 * 200**2
    assert not answered[Mesh]


@pytest.mark.parametrize("kernel", ["tophat", "linear", "epanechnikov", "biweight", "cosine"])
@pytest.mark.parametrize("data", ["normal", "rounded", "sorted"])
def test_moments_on_a_line_hold_at_the_edges_of_kernels(rng, answered, kernel, data):
    X = DATA[data](rng, (60_003, 1))
    for bandwidth, ends, weights, rtol in [
        (0.437, (-6, 9), None, 1e-6),
        (0.5, (-5, 5), rng.random(len(X)) ** 60, 1e-6),  # Edges fall on points of the grid.
        (0.505, (-5, 5), None, 1e-9),  # And halfway between them.
        (0.1, (1, 3), None, 1e-3),
    ]:
        answered.clear()
        assert_grid_holds(X, weights, 1001, ends, bandwidth=bandwidth, kernel=kernel, rtol=rtol)
        assert answered[PiecewiseSum]


@pytest.mark.parametrize("kernel", ["tophat", "biweight"])
def test_a_lone_sample_just_inside_an_edge_keeps_its_digits(rng, answered, kernel):
    depths = np.geomspace(1e-7, 1e-2, 16)
    X = np.append(np.arange(16) - 0.437 + depths, rng.uniform(-4, -2, 60_000))
    (axis,), density = KernelDensity(0.437, kernel).fit(X).grid(2001, (-4, 16))
    expected = np.exp(reference.logpdf(X[:16, None], axis[400:1901:100, None], 0.437, kernel))
    np.testing.assert_allclose(density[400:1901:100], expected * 16 / len(X), 1e-6)
    assert answered[PiecewiseSum]


def test_patches_that_are_too_steep_are_summed_otherwise(rng, answered):
    X = rng.normal(size=(2000, 2)) + rng.choice([-60, 60], (2000, 1))
    assert_grid_holds(X, None, 128, [(-64, 64)] * 2, bandwidth=1.0)
    assert 0 < answered[PatchSum] < 128**2


def test_a_grid_point_on_the_edge_of_a_kernel_is_outside(rng, answered):
    X = rng.integers(0, 60, (3000, 2)) * 1.0
    axes, density = KernelDensity(5.0, "tophat").fit(X).grid(121, (0, 60))
    some = points_of(axes)[::29]
    expected = np.exp(reference.logpdf(X, some, 5.0, "tophat"))
    np.testing.assert_allclose(density.ravel()[::29], expected, 1e-12)
    assert answered


@pytest.mark.parametrize("shape", [(400_000, 1), (80_000, 2)])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_threads_do_not_change_a_grid(rng, kernel, shape):
    X, grids = rng.normal(size=shape), []
    for threads in (1, 3):
        with fastmlsp.config(threads=threads):
            grids.append(KernelDensity(0.2, kernel).fit(X).grid().density)
    np.testing.assert_array_equal(*grids)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "exponential"])
@pytest.mark.parametrize("size", [2, 41, (2, 3), (9, 7), (3, 2, 2)])
def test_grids_that_end_on_bounds_count_each_image_once(rng, kernel, size):
    d = np.size(size)
    X, weights = rng.random((25, d)) ** 3, rng.random(25)
    for bounds, ends in [((0, 1), (0, 1)), ((0, None), (0, 2)), ((-0.01, 1), (0.5, 1))]:
        for h in (0.11, random_bandwidth(rng, d, 0.04)):
            model = KernelDensity(h, kernel, bounds=bounds).fit(X, None, weights)
            axes, density = model.grid(size, ends)
            logs = reference.reflected_logpdf(
                X, points_of(axes), h, [bounds] * d, kernel, weights, tiles=2
            )
            np.testing.assert_allclose(density.ravel(), np.exp(logs), model.rtol, 1e-309)


@pytest.mark.parametrize("d", [1, 2])
def test_bounded_grids_hold_in_the_tails(rng, answered, d):
    X = rng.exponential(size=(20_000, d))
    assert_grid_holds(X, None, None, every=7, bandwidth=0.06, bounds=(0, None))
    assert answered[Mesh] or answered[PatchSum]
