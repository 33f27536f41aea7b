"""The Gaussian as spreading to a grid, a convolution and interpolation, with a bound on the error.

On one axis, with nodes u and v a `spacing` apart,

    exp(-(x - q)² / 2) ≈ Σᵤ Σᵥ φᵤ(x) g(u - v) ψᵥ(q),

where g is a slightly narrower Gaussian and the windows φ and ψ cover `width` nodes. They are
least-squares fits that weigh the *relative* error equally out to a distance of `TRUSTED`.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from fastmlsp._checks import Floats
from fastmlsp._kernels.gridding import MOST_DEGREE

TRUSTED = 5.6
_BEYOND_TRUST = 6.4  # So much farther out, the kernel is lost beside any absolute error.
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


class Spreading(NamedTuple):
    """The same without ψ: g, of `variance` and cut off at `reach`, is taken at the query itself."""

    width: int
    spacing: float
    spread: Floats
    variance: float
    reach: float
    absolute: float


def _gaussian(r: Any, variance: float = 1.0) -> Any:
    return np.exp(-(r * r) / (2 * variance))


def _nodes(width: int, spacing: float) -> Floats:
    return (np.arange(width) - (width - 1) / 2) * spacing


def _reach(variance: float, relative: float, trusted: float) -> float:
    return math.sqrt(variance * (trusted**2 - 2 * math.log(relative)))


def _excess(approximation: Floats, exact: Floats, relative: float) -> float:
    """The absolute error that the relative one leaves."""
    errors = _BETWEEN_CHECKS * np.abs(approximation - exact)
    return float((errors - relative * exact).max(initial=0.0))


def _fit(
    width: int, spacing: float, wide: float, narrow: float, trusted: float = TRUSTED
) -> Floats:
    """Windows that write a Gaussian of variance `wide` as narrower ones on the nodes."""
    degree = min(width - 1, MOST_DEGREE)
    offsets = chebyshev.chebpts1(2 * degree)
    r = np.linspace(-1, 1, 145)[:, None] * (trusted + _BEYOND_TRUST)
    weight = 1 / (_gaussian(r, wide) + _gaussian(trusted, wide))
    values = np.linalg.lstsq(
        _gaussian(r - _nodes(width, spacing), narrow) * weight,
        _gaussian(r - offsets * spacing / 2, wide) * weight,
        rcond=1e-16,
    )[0]
    scaled = polynomial.polyfit(offsets, values.T, degree)
    return (scaled * 2.0 ** np.arange(degree + 1)[:, None])[::-1]


def _design(width: int, spacing: float, relative: float) -> Windows:
    variance = _WINDOW_VARIANCE * width * spacing**2
    spread = _fit(width, spacing, 1.0, 1 - variance)
    gather = _fit(width, spacing, 1 - variance, 1 - 2 * variance)
    reach = math.ceil(_reach(1 - variance, relative, TRUSTED) / spacing)
    taps = _gaussian(np.arange(-reach, reach + 1) * spacing, 1 - 2 * variance)

    offsets, nodes = chebyshev.chebpts1(_CHECKED_OFFSETS) / 2, np.arange(width)
    cells = np.arange(-reach - width, reach + width + 1)[:, None, None]
    between = np.pad(taps, 2 * width)[cells + nodes - nodes[:, None] + reach + 2 * width]
    at_x, at_q = (np.vander(offsets, len(window)) @ window for window in (spread, gather))
    exact = _gaussian((cells + offsets - offsets[:, None]) * spacing)
    absolute = _excess(at_x @ between @ at_q.T, exact, relative)
    return Windows(width, spacing, spread, gather, taps, relative, absolute)


def _widest[Design: (Windows, Spreading)](
    design: Callable[[float], Design], relative: float, width: int, trusted: float
) -> Design:
    """The widest spacing whose absolute error stays below the relative one out to `trusted`."""
    # The error falls as (spacing × distance)**width; this first guess is a little too wide.
    spacing = min(0.5, (1.7 - width / 40) * relative ** (1 / width)) * TRUSTED / trusted
    for _ in range(20):
        found = design(spacing)
        if found.absolute <= 4 * relative * _gaussian(trusted):
            break
        spacing *= 0.96
    return found


@functools.lru_cache(maxsize=64)
def windows(relative: float, width: int) -> Windows:
    return _widest(lambda spacing: _design(width, spacing, relative), relative, width, TRUSTED)


@functools.lru_cache(maxsize=64)
def spreading(relative: float, width: int, trusted: float) -> Spreading:
    def design(spacing: float) -> Spreading:
        variance = 1 - _WINDOW_VARIANCE * width * spacing**2
        spread = _fit(width, spacing, 1.0, variance, trusted)
        offsets = chebyshev.chebpts1(_CHECKED_OFFSETS) / 2
        at_x = np.vander(offsets, len(spread)) @ spread
        r = np.arange(-trusted - _BEYOND_TRUST, trusted + _BEYOND_TRUST, spacing / 4)[:, None]
        approximation = _gaussian(r - _nodes(width, spacing), variance) @ at_x.T
        absolute = _excess(approximation, _gaussian(r - offsets * spacing), relative)
        reach = _reach(variance, relative, trusted)
        cut_off = float(np.abs(at_x).sum(axis=1).max() * _gaussian(reach, variance))
        return Spreading(width, spacing, spread, variance, reach, absolute + cut_off)

    return _widest(design, relative, width, trusted)


def in_registers(window: Floats) -> Floats:
    """Its polynomials, padded to a multiple of eight nodes."""
    padded = np.zeros((len(window), -(-window.shape[1] // 8) * 8))
    padded[:, : window.shape[1]] = window
    return padded


def whitening_error(amplification: float, farthest: float) -> float:
    """In a term, for each axis: one float moves a point by a few ulps of its distance from the centre."""
    return 60 * 2.0**-53 * amplification * farthest
