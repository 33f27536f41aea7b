"""The Poisson distribution at any rate. From about 1e6, SciPy's loses its upper tail."""

import math
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from fastmlsp._checks import Floats
from fastmlsp._compute.blockwise import tabulated

LARGE_COUNT = 500
_ASYMPTOTIC_RATE = 1e5
_FEW_SHARES = 100
_NEAR = 0.2  # At such a rate, a tail underflows within this share of it.
_ODD_RECIPROCALS = 1 / np.arange(3, 19, 2)
# The series in η of Temme's first two coefficients: DLMF 8.12.
_TEMME = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860),
)


def _half_deviance(x: Floats, rate: Any) -> Floats:
    """x log(x / rate) - (x - rate), by a series where the two would cancel."""
    gap = (x - rate) / (x + rate)
    series = gap * (x - rate + 2 * x * gap * gap * polyval(gap * gap, _ODD_RECIPROCALS))
    return np.where(np.abs(gap) < _NEAR / 2, series, x * np.log(x / rate) - (x - rate))


@np.errstate(all="ignore")
def log_masses(counts: Floats, rates: Floats) -> Floats:
    """Of each count at each rate. The large terms of x log(rate) - rate - log(x!) cancel beforehand."""
    x = counts[:, None]
    plain = special.xlogy(x, rates) - rates - special.gammaln(x + 1)
    stirling = np.log(2 * math.pi * x) / 2 + (1 - 1 / (30 * x * x)) / (12 * x)
    logs = np.where(x > LARGE_COUNT, -_half_deviance(x, rates) - stirling, plain)
    return np.where(np.isinf(x), -math.inf, logs)


def _asymptotic_tail(counts: Floats, rate: float, *, upper: bool) -> Floats:
    shape = np.clip(counts + 1, rate * (1 - _NEAR), rate * (1 + _NEAR))
    exponent = _half_deviance(shape, rate)
    root = np.copysign(np.sqrt(exponent), rate - shape)
    eta = root * np.sqrt(2 / shape)
    skew = (polyval(eta, _TEMME[0]) + polyval(eta, _TEMME[1]) / shape) / np.sqrt(
        2 * math.pi * shape
    )
    lesser = np.exp(-exponent) * (special.erfcx(np.abs(root)) / 2 + np.copysign(1, root) * skew)
    return np.where(np.signbit(root) == upper, lesser, 1 - lesser)


def tail(counts: Floats, rate: float, *, upper: bool) -> Floats:
    """The mass above whole numbers, or up to and with them."""

    def of(counts: Floats) -> Floats:
        if rate > _ASYMPTOTIC_RATE:
            return _asymptotic_tail(counts, rate, upper=upper)
        inner = (special.pdtrc if upper else special.pdtr)(np.clip(counts, 0, 1e300), rate)
        return np.select([counts >= 0, counts < 0], [inner, float(upper)], math.nan)

    return tabulated(of, counts)


def _bisected(shares: Floats, rate: float) -> Floats:
    # The signed root of the deviance bounds the tails (Zubkov and Serov, 2013). That puts a
    # quantile within z²/3 above the normal one. The lower z allows for the share's rounding.
    deviation = math.sqrt(rate)
    z = special.ndtri([shares * (1 - 2.0**-52), shares])
    below = np.floor(np.maximum(rate + z[0] * deviation - 2, -1))
    enough = np.ceil(rate + z[1] * deviation + z[1] ** 2 / 3 + 1)
    for _ in range(int((enough - below).max(initial=0)).bit_length()):
        middle = below + np.ceil((enough - below) / 2)
        suffices = tail(middle, rate, upper=False) >= shares
        below, enough = np.where(suffices, [below, middle], [middle, enough])
    return enough


def quantile(shares: Floats, rate: float) -> Floats:
    """The least counts whose `tail` reaches the shares."""
    counts = np.where(shares == 1, math.inf if rate else 0.0, shares * 0)
    is_inner = (shares > 0) & (shares < 1)
    if len(inner := shares[is_inner]) > _FEW_SHARES:
        low, high = _bisected(np.array([inner.min(), inner.max()]), rate)
        if high - low < len(inner):
            table = tail(np.arange(low, high), rate, upper=False)
            counts[is_inner] = low + np.searchsorted(table, inner)
            return counts
    counts[is_inner] = _bisected(inner, rate)
    return counts
