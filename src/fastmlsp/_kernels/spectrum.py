"""Placing and binning values, and Gaussian-weighted moments of a power spectrum."""

from typing import Any

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.elementary import exp
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import kernel
from fastmlsp._kernels.moves import load_first
from fastmlsp._kernels.tile import as_doubles, full, lane_numbers, row_sums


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
def close_gaps(values: Any, start: float, span: float, width: float, widest: float) -> int:
    """Turn sorted values into bins of `width` spans from `start`, with no gap over `widest` bins.

    Return the first that follows a shortened gap, or else -1.
    """
    place, first = 0.0, -1
    for i in range(len(values)):
        gap, start = (values[i] - start) / span / width, values[i]
        if gap >= widest:
            gap, first = widest, i if first < 0 else first
        values[i] = place = place + gap
    return first


@kernel
def spectral_moment(power: Any, step: float, order: int) -> float:
    """Σ ω^(2 order) exp(-ω²/2) power[k] over ω = k step, for k of either sign."""
    count = min(len(power), int((7.5 + order / 2) / step) + 2)
    total = full(0.0, 1, 1)
    lanes = as_doubles(lane_numbers(total))
    for k in range(1, count, LANES):
        frequency = (lanes + float(k)) * step
        square = frequency * frequency
        term = exp(square * -0.5) * load_first(power, k, count - k)
        for _ in range(order):
            term *= square
        total += term
    return float(2 * row_sums(total)[0] + (0.0 if order else power[0]))
