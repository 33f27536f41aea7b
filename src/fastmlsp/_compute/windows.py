"""The Gaussian as spreading to a grid, a convolution and interpolation, with a bound on the error.

On one axis, with nodes u and v a `spacing` apart,

    exp(-(x - q)² / 2) ≈ Σᵤ Σᵥ φᵤ(x) g(u - v) ψᵥ(q),

where g is a slightly narrower Gaussian and the windows φ and ψ cover `width` nodes. They are
least-squares fits that weigh the *relative* error equally out to a distance of `_TRUSTED`.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from fastmlsp._checks import Floats
from fastmlsp._kernels.gridding import MOST_DEGREE

_TRUSTED = 5.6
_WINDOW_VARIANCE = 0.087  # In width × spacing²: the best value is close to a B-spline's 1/12.
_CHECKED_OFFSETS = 32
# A polynomial of degree 12 exceeds its maximum over 32 Chebyshev points by at most 1/cos(12π/64),
# and the error is one in each of two offsets.
_BETWEEN_CHECKS = 1.45


class Windows(NamedTuple):
    """On one axis, |approximation - k| ≤ relative · k + absolute, for the kernel's value k."""

    width: int
    spacing: float
    spread: Floats
    """(degree + 1, width): polynomials in the offset from a cell's middle, highest power first."""
    gather: Floats
    taps: Floats
    relative: float
    absolute: float


def _gaussian(r: Any, variance: float = 1.0) -> Any:
    return np.exp(-(r * r) / (2 * variance))


def _fit(width: int, spacing: float, wide: float, narrow: float) -> Floats:
    """Windows that write a Gaussian of variance `wide` as narrower ones on the nodes."""
    degree = min(width - 1, MOST_DEGREE)
    offsets = chebyshev.chebpts1(2 * degree)
    nodes = (np.arange(width) - (width - 1) / 2) * spacing
    r = np.linspace(-12, 12, 145)[:, None]
    weight = 1 / (_gaussian(r, wide) + _gaussian(_TRUSTED, wide))
    values = np.linalg.lstsq(
        _gaussian(r - nodes, narrow) * weight,
        _gaussian(r - offsets * spacing / 2, wide) * weight,
        rcond=1e-16,
    )[0]
    scaled = polynomial.polyfit(offsets, values.T, degree)
    return (scaled * 2.0 ** np.arange(degree + 1)[:, None])[::-1]


def _design(width: int, spacing: float, relative: float) -> Windows:
    variance = _WINDOW_VARIANCE * width * spacing**2
    spread = _fit(width, spacing, 1.0, 1 - variance)
    gather = _fit(width, spacing, 1 - variance, 1 - 2 * variance)
    reach = math.ceil(math.sqrt((1 - variance) * (_TRUSTED**2 - 2 * math.log(relative))) / spacing)
    taps = _gaussian(np.arange(-reach, reach + 1) * spacing, 1 - 2 * variance)

    offsets, nodes = chebyshev.chebpts1(_CHECKED_OFFSETS) / 2, np.arange(width)
    cells = np.arange(-reach - width, reach + width + 1)[:, None, None]
    between = np.pad(taps, 2 * width)[cells + nodes - nodes[:, None] + reach + 2 * width]
    at_x, at_q = (np.vander(offsets, len(window)) @ window for window in (spread, gather))
    exact = _gaussian((cells + offsets - offsets[:, None]) * spacing)
    excess = _BETWEEN_CHECKS * np.abs(at_x @ between @ at_q.T - exact) - relative * exact
    return Windows(width, spacing, spread, gather, taps, relative, max(0.0, float(excess.max())))


@functools.lru_cache(maxsize=64)
def windows(relative: float, width: int) -> Windows:
    """The widest spacing whose absolute error stays below the relative one out to `_TRUSTED`."""
    # The error falls as spacing**width; this first guess is a little too wide.
    spacing = min(0.5, (1.7 - width / 40) * relative ** (1 / width))
    for _ in range(20):
        design = _design(width, spacing, relative)
        if design.absolute <= 4 * relative * _gaussian(_TRUSTED):
            break
        spacing *= 0.96
    return design
