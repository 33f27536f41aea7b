"""Sums of a compact kernel on an even line of points, from the moments of the samples between them.

The kernels' edges cut each step of the grid into pieces, the same in every step. Across a piece,
the kernel at any point is a polynomial. Moments are in Bernstein's basis, so nothing cancels.
"""

from typing import Any, NamedTuple

from numpy import uint64 as unsigned

from fastmlsp._kernels.gridding import BATCH
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import kernel
from fastmlsp._kernels.moves import add_to, load, prefetch, store
from fastmlsp._kernels.panels import PANEL, panel_of
from fastmlsp._kernels.register import F64, I64, Register
from fastmlsp._kernels.tile import (
    bit_mask,
    full,
    lane_numbers,
    lanewise,
    maximum,
    minimum,
    mul_add,
    row_sums,
    trailing_zeros,
)

PIECES, MOMENTS = 3, 8
_REGISTERS = MOMENTS // LANES
_STEP_REGISTERS = PIECES * _REGISTERS


class Cuts(NamedTuple):
    """A sample lies `(x - origin) * density + lead` steps into the array of moments."""

    origin: float
    density: float
    lead: float
    least: float  # Places beyond these two are moved to them.
    most: float
    first: float  # The cuts within a step.
    second: float
    margin: float  # Samples closer to the end of a piece are set aside.


@lanewise
def _locate(place: Register, first: Register, second: Register, margin: Register) -> Any:
    """The piece, counted from one; the share of it before the place; whether to set that aside."""
    step = place.floor()
    rest = place - step
    piece, start, end = step.mul_add(PIECES, 1.0), rest.like(0.0), first
    for cut, following in ((first, second), (second, rest.like(1.0))):
        is_past = rest >= cut
        piece = (piece + 1.0).where(is_past, piece)
        start, end = cut.where(is_past, start), following.where(is_past, end)
    clearance = (rest - start).at_most(end - rest)
    piece = piece.where(clearance >= margin, 0.0).convert(I64)
    return piece, (rest - start) / (end - start), clearance < margin


@lanewise
def _bernstein(u: Register, power: Register) -> Register:
    """u**power * (1 - u)**(7 - power)."""
    bits = [(power & bit).convert(F64) * (1 / bit) for bit in (4, 2, 1)]
    fourth, square, single = (u.mul_add(2 * bit - 1, 1 - bit) for bit in bits)
    root = fourth * fourth * square
    return root * root * single


@kernel
def add_moments(
    points: Any, weights: Any, cuts: Cuts, pieces: Any, shares: Any, moments: Any, aside: Any
) -> int:
    """Add the points, which fill whole panels, to the rows of `moments` after the first.

    List in `aside` those that are left out, and return their count.
    """
    zero, none = panel_of(0.0), full(0.0, 1, _REGISTERS)
    powers, left_out = lane_numbers(none), 0
    for start in range(0, len(points), BATCH):
        count = min(BATCH, len(points) - start)
        for i in range(0, count, PANEL):
            prefetch(points, start + i + 4 * BATCH)
            place = (load(points, start + i, zero) - cuts.origin) * cuts.density + cuts.lead
            place = minimum(maximum(place, cuts.least), cuts.most)
            piece, share, is_close = _locate(place, cuts.first, cuts.second, cuts.margin)
            store(pieces, i, piece)
            store(shares, i, share)
            close = bit_mask(is_close)
            while close:
                aside[unsigned(left_out)] = start + i + trailing_zeros(close)
                left_out, close = left_out + 1, close & (close - 1)
        current, total = pieces[0], none
        for i in range(unsigned(count)):
            if pieces[i] != current:  # Sorted samples would each wait for the last one's store.
                add_to(moments, (current, 0), 0, total)
                current, total = pieces[i], none
            weight = 1.0 if weights is None else weights[unsigned(start) + i]
            total = mul_add(_bernstein(shares[i], powers), weight, total)
        add_to(moments, (current, 0), 0, total)
    return left_out


@kernel
def correlate(moments: Any, table: Any, out: Any) -> None:
    """`out[j]` is the flat `table` times the moments of the steps from j on."""
    for j in range(len(out)):
        total = full(0.0, 1, _STEP_REGISTERS)
        for at in range(0, len(table), PIECES * MOMENTS):
            own = load(moments, j * PIECES * MOMENTS + at, total)
            total = mul_add(own, load(table, at, total), total)
        out[j] = row_sums(total)[0]
