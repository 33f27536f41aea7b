"""Power moments of the samples in each cell of a lattice anchored at the origin.

A cell's coordinate t runs from -1 to 1 along each axis, and its moments are the sums of
w Π tₖ^pₖ for all powers pₖ below `ORDER`. Cell widths are powers of two, so t is exact.
"""

import math
from typing import Any

import numpy as np
from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import add_to, prefetch, store
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.tile import full, lane_numbers, lanewise

ORDER = 8
NO_CELL = -(2**63)
"""The key of a point too far out for a 64-bit cell number."""

_REGISTERS = ORDER // LANES
_ROWS_AHEAD = 32


@inline
def _cell(scaled: float) -> Any:
    return int64(math.floor(scaled)) if abs(scaled) < 2.0**62 else NO_CELL


@kernel
def cell_keys(points: Any, inverse_widths: Any, keys: Any) -> None:
    for k in range(len(inverse_widths)):
        for row in range(len(points)):
            keys[k, row] = _cell(points[row, k] * inverse_widths[k])


@lanewise
def _powers(t: Register, exponents: Register) -> Register:
    result = t.like(1.0)
    for bit in (1, 2, 4):
        result, t = (result * t).where((exponents & bit) > 0, result), t * t
    return result


@kernel
def add_moments(
    points: Any,
    weights: Any,
    order: Any,
    slots: Any,
    inverse_widths: Any,
    powers: Any,
    moments: Any,
) -> None:
    """Add `points[order]` to the rows of `moments` that `slots` gives them."""
    axes, exponents = len(inverse_widths), lane_numbers(full(0.0, 1, _REGISTERS))
    for i in range(len(order)):
        row, ahead = unsigned(order[i]), order[min(i + _ROWS_AHEAD, len(order) - 1)]
        prefetch(points, (ahead, 0))
        prefetch(slots, ahead)
        for line in range(0, ORDER ** min(axes, 2), 8):
            prefetch(moments, (slots[order[min(i + _ROWS_AHEAD // 2, len(order) - 1)]], line))
        for k in range(axes):
            scaled = points[row, k] * inverse_widths[k]
            last = _powers(2 * (scaled - np.floor(scaled)) - 1, exponents)
            store(powers, (k, 0), last)
        if weights is not None:
            last *= weights[row]
        for a in range(ORDER if axes > 2 else 1):
            plane = last * powers[0, a] if axes > 2 else last
            for b in range(ORDER if axes > 1 else 1):
                line = plane * powers[axes - 2, b] if axes > 1 else plane
                add_to(moments, (slots[row], (a * ORDER + b) * ORDER), 0, line)


@kernel
def map_moments(source: Any, matrices: Any, choices: Any, targets: Any, out: Any) -> None:
    """Add `matrices[choices[c]]` times axis 2 of `source[c]` to `out[targets[c]]`, for each c."""
    for cell in range(len(source)):
        matrix, target = matrices[choices[cell]], out[targets[cell]]
        for outer in range(source.shape[1]):
            for i in range(ORDER):
                for j in range(ORDER):
                    factor, to, taken = matrix[i, j], target[outer, i], source[cell, outer, j]
                    for inner in range(len(taken)):
                        to[inner] += factor * taken[inner]
