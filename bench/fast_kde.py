"""Kernel densities by the fast paths, at the default tolerance."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import sklearn.neighbors
from scipy import ndimage

import fastmlsp
from bench.case import OURS, Case, log, log_error
from bench.direct_kde import normal_input
from reference import kde as reference

SECTION = "Kernel density, fast paths"
KDEPY_GRID = {1: 1024, 2: 512, 3: 128}


def finufft_transform(data, eps=1e-7):
    """A Gauss transform: to Fourier modes, times the Gaussian's spectrum, and back."""
    import finufft

    (n, d), reach = data.X.shape, np.sqrt(-2 * np.log(eps))
    x, q = np.ascontiguousarray(data.X.T), np.ascontiguousarray(data.Q.T)
    low, high = np.minimum(x.min(1), q.min(1)), np.maximum(x.max(1), q.max(1))
    steps = 2 * np.pi / (high - low + reach * data.h)
    halves = np.ceil(reach / (steps * data.h)).astype(int)
    x, q = ((z - ((low + high) / 2)[:, None]) * steps[:, None] for z in (x, q))
    shape = tuple(2 * halves + 1)
    modes = getattr(finufft, f"nufft{d}d1")(*x, np.ones(n, complex), shape, eps=eps, isign=-1)
    for axis, (half, step) in enumerate(zip(halves, steps, strict=True)):
        spectrum = np.exp(-((np.arange(-half, half + 1) * step * data.h) ** 2) / 2)
        modes *= (spectrum * step / (2 * np.pi)).reshape(-1, *[1] * (d - 1 - axis))
    return log(getattr(finufft, f"nufft{d}d2")(*q, modes, eps=eps, isign=1).real / n)


def kdepy_grid(data, size):
    from KDEpy import FFTKDE

    d = data.X.shape[1]
    by_columns = np.asfortranarray(data.X)  # KDEpy is several times faster so, copy included.
    nodes, density = FFTKDE(bw=data.h).fit(by_columns).evaluate(size if d == 1 else (size,) * d)
    return nodes.reshape(-1, d), density.reshape((size,) * d)


def kdepy_interpolated(data):
    size = KDEPY_GRID[data.X.shape[1]]
    nodes, density = kdepy_grid(data, size)
    places = (data.Q - nodes[0]) * ((size - 1) / (nodes[-1] - nodes[0]))
    return log(ndimage.map_coordinates(density, places.T, order=1))


def ours(data, kernel="gaussian"):
    return fastmlsp.KernelDensity(data.h, kernel).fit(data.X).logpdf(data.Q)


def truth(data, kernel="gaussian"):
    return reference.logpdf(data.X, data.Q[:20], data.h, kernel, dtype=float)


def scikit_learn(data, kernel):
    model = sklearn.neighbors.KernelDensity(bandwidth=data.h, kernel=kernel, rtol=1e-6)
    return model.fit(data.X).score_samples(data.Q)


def cauchy_input(d, size):
    """Heavy tails at the bandwidth of normal data, which comes along to be timed beside it."""
    normal, rng = normal_input(10**6, 10**6, d, size), np.random.default_rng(0)
    X, Q = (x / np.abs(rng.normal(size=(len(x), 1))) for x in (normal.X, normal.Q))
    return SimpleNamespace(X=X, Q=Q, h=normal.h, other=normal)


def tenfold_input(d, size):
    data = normal_input(10**6, 10**6, d, size)
    data.other = normal_input(10**5, 10**5, d, size)
    return data


def on_grid(data, size):
    axes, density = fastmlsp.KernelDensity(data.h).fit(data.X).grid(size)
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(density.size, -1), density


def grid_error(answer, data):
    """At the grid's own points, along its diagonal."""
    nodes, density = answer
    some = np.linspace(0, density.size - 1, 8)[1:-1].astype(int)
    some = np.ravel_multi_index([some * len(density) // density.size] * density.ndim, density.shape)
    exact = reference.logpdf(data.X, nodes[some], data.h, dtype=float)
    return log_error(log(density.reshape(-1)[some]), exact)


def kdepy_isj(data):
    from KDEpy.bw_selection import improved_sheather_jones

    return improved_sheather_jones(data.X)


def stream(data):
    model = fastmlsp.KernelDensity(data.h, max_memory=2**26)
    return model.fit(iter(np.array_split(data.X, 50))).logpdf(data.Q)


def _case(name, make, contenders, targets, right=truth, error=log_error, **options):
    options = {"tolerance": 1e-6, "peer_tolerance": np.inf} | options
    return Case(SECTION, name, make, contenders, right, error, targets=targets, **options)


def _cases():
    peers = {"FINUFFT": finufft_transform, "KDEpy": kdepy_interpolated}
    for d, target in [(1, 2), (2, 3), (3, 2)]:
        make = partial(normal_input, 10**6, 10**6, d)
        yield _case(f"1e6 × 1e6, d = {d}", make, {OURS: ours, **peers}, {tuple(peers): target})
    for name, make, other, most in [
        ("Cauchy data", cauchy_input, "ours on normal data", 3),
        ("Ten times the rows", tenfold_input, "ours on a tenth", 13),
    ]:
        contenders = {OURS: ours, other: lambda data: ours(data.other)}
        for d in (1, 2, 3):
            yield _case(
                f"{name}, 1e6 × 1e6, d = {d}",
                partial(make, d),
                contenders,
                {(other,): 1 / most},
                unchecked=(other,),
            )
    for d, size, target in [(1, 1024, 1.5), (2, 256, 5)]:
        contenders = {OURS: partial(on_grid, size=size), "KDEpy": partial(kdepy_grid, size=size)}
        name, make = f"1e7 to a grid of {size}{'²' * (d - 1)}", partial(normal_input, 10**7, 1, d)
        yield _case(name, make, contenders, {("KDEpy",): target}, lambda data: data, grid_error)
    for kernel, d, target in [("gaussian", 5, 30), ("epanechnikov", 2, 10)]:
        contenders = {
            OURS: partial(ours, kernel=kernel),
            "scikit-learn": partial(scikit_learn, kernel=kernel),
        }
        name, make = (
            f"{kernel.capitalize()}, 1e5 × 1e4, d = {d}",
            partial(normal_input, 10**5, 10**4, d),
        )
        yield _case(
            name, make, contenders, {("scikit-learn",): target}, partial(truth, kernel=kernel)
        )
    yield _case(
        "Automatic bandwidth, 1e6, against the best for a normal",
        partial(normal_input, 10**6, 1, 1),
        {OURS: lambda data: fastmlsp.KernelDensity().fit(data.X).bandwidth_[0], "KDEpy": kdepy_isj},
        {("KDEpy",): 2},
        lambda data: 1.059 * data.h,
        lambda answer, best: abs(answer / best - 1),
        tolerance=0.3,
    )
    yield _case(
        "Stream of 3e7 rows into 64 MB, d = 2",
        partial(normal_input, 3 * 10**7, 20, 2),
        {OURS: stream},
        {},
    )


CASES = list(_cases())
