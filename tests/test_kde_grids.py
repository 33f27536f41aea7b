"""The sums that only grids have, against all pairs."""

import numpy as np
import pytest

import fastmlsp
from fastmlsp import KernelDensity
from fastmlsp._compute.footprints import FootprintSum
from fastmlsp._compute.patches import PatchSum
from fastmlsp._compute.raster import points_of
from reference import kde as reference
from tests.helpers import assert_logs_close, random_bandwidth

SIZES = {1: 701, 2: (131, 90), 3: (37, 50, 41)}
DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy": lambda rng, shape: rng.standard_t(2, shape),
    "ring": lambda rng, shape: 4 * (x := rng.normal(size=shape)) / np.hypot.reduce(x, 1)[:, None],
    "rounded": lambda rng, shape: np.round(rng.normal(size=shape)),
    "far": lambda rng, shape: rng.normal(size=shape) + 1e9,
}


@pytest.fixture
def answered(monkeypatch):
    """The numbers of points that a method for grids has answered."""
    counts = []
    for method in (FootprintSum, PatchSum):

        def counting(*arguments, log_sums=method.log_sums):
            logs = log_sums(*arguments)
            counts.append(np.count_nonzero(~np.isnan(logs)))
            return logs

        monkeypatch.setattr(method, "log_sums", counting)
    return counts


def assert_grid_holds(X, weights, size, range=None, **settings):
    """Logarithms show also the tails that underflow in `grid`."""
    model = KernelDensity(**settings).fit(X, None, weights)
    axes, density = model.grid(size, range)
    logs = model._model().logpdf_on_grid(axes)
    exact = KernelDensity(**settings | {"rtol": 0, "method": "direct"}).fit(X, None, weights)
    expected = exact.logpdf(points_of(axes))
    if model.kernel == "gaussian":
        assert_logs_close(logs, expected, model.rtol)
    else:  # Moving a distance by an ulp matters at the edge of a kernel.
        peak = max(expected.max(), -1e300)
        np.testing.assert_allclose(np.exp(logs - peak), np.exp(expected - peak), 1e-11, 1e-14)
        np.testing.assert_array_equal(np.isinf(logs), np.isinf(expected))
    np.testing.assert_allclose(density.ravel(), np.exp(logs), 3e-6, 1e-300)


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
    assert sum(answered) > np.prod(SIZES[d])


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


def test_patches_take_the_tails_of_a_gauss_transform(rng, answered):
    assert_grid_holds(rng.normal(size=(60_000, 2)), None, 200, bandwidth=0.1)
    assert 0 < answered[0] < 0.9 * 200**2


def test_patches_that_are_too_steep_are_summed_otherwise(rng, answered):
    X = rng.normal(size=(2000, 2)) + rng.choice([-60, 60], (2000, 1))
    assert_grid_holds(X, None, 128, [(-64, 64)] * 2, bandwidth=1.0)
    assert 0 < answered[0] < 128**2


def test_a_grid_point_on_the_edge_of_a_kernel_is_outside(rng, answered):
    X = rng.integers(0, 60, (3000, 2)) * 1.0
    axes, density = KernelDensity(5.0, "tophat").fit(X).grid(121, (0, 60))
    some = points_of(axes)[::29]
    expected = np.exp(reference.logpdf(X, some, 5.0, "tophat"))
    np.testing.assert_allclose(density.ravel()[::29], expected, 1e-12)
    assert answered


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_threads_do_not_change_a_grid(rng, kernel):
    X, grids = rng.normal(size=(40_000, 2)), []
    for threads in (1, 3):
        with fastmlsp.config(threads=threads):
            grids.append(KernelDensity(0.2, kernel).fit(X).grid().density)
    np.testing.assert_array_equal(*grids)
