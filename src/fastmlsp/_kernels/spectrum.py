"""Linear binning, and Gaussian-weighted moments of a power spectrum."""

import math
from typing import Any

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.jit import kernel


@kernel
def bin_linearly(values: Any, weights: Any, origin: float, per_unit: float, bins: Any) -> None:
    """Share each value, none below `origin`, between two of a power of two bins, wrapping round."""
    mask = unsigned(len(bins) - 1)
    for i in range(len(values)):
        place = (values[i] - origin) * per_unit
        left = int64(place)
        weight = 1.0 if weights is None else weights[i]
        moved = (place - left) * weight
        bins[unsigned(left) & mask] += weight - moved
        bins[unsigned(left + 1) & mask] += moved


@kernel
def spectral_moment(power: Any, step: float, order: int) -> float:
    """Σ ω^(2 order) exp(-ω²/2) power[k] over ω = k step, for k of either sign."""
    total = 0.0 if order else power[0] / 2
    gaussian, ratio, decay = 1.0, math.exp(-step * step / 2), math.exp(-step * step)
    for k in range(1, min(len(power), int((7.5 + order / 2) / step) + 2)):
        gaussian, ratio = gaussian * ratio, ratio * decay
        term, square = gaussian * power[k], (k * step) ** 2
        for _ in range(order):
            term *= square
        total += term
    return 2 * total
