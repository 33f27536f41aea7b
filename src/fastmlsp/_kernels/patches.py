"""Gaussian sums on a patch of a grid, at one multiply-add for each pair.

Divided by the term of the sample nearest to the patch, another sample's term is the exponential of
a linear function of the query. So it is a product of one factor for each axis, and it is greatest
at a corner. Sums of such ratios are at least one, so no tail underflows.

Patches have three axes, of which the last are the grid's.
"""

import math
from typing import Any, NamedTuple

from numpy import uint64 as unsigned

from fastmlsp._kernels.elementary import log1p
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import add_to, column, lane_value, load, store
from fastmlsp._kernels.pair_sums import energies_of
from fastmlsp._kernels.panels import PANEL, PANEL_REGISTERS, Panels, panel_of
from fastmlsp._kernels.profiles import add_exp2
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.tile import (
    bit_mask,
    full,
    is_at_most,
    lanewise,
    minimum,
    mul_add,
    row_minima,
    trailing_zeros,
)
from fastmlsp._kernels.tree import LEAF_PANELS, Boxes, least_energies

BATCH = 64
"""Samples whose factors are multiplied out together."""
_STEEPEST = 900.0  # In doublings of a ratio, from the centre to a corner. More could overflow.


class Patches(NamedTuple):
    marks: Panels  # Whitened: each patch's centre, then its corners.
    offsets: Any  # (patches, 3, PANEL): from the centre to the points, along each axis.
    halves: Any  # (patches, 3): the largest of those.
    directions: Any  # (3, columns): a step of one along each axis, whitened.


class Scratch(NamedTuple):
    bounds: Any  # (panels of leaves, PANEL)
    levels: Any  # The energy of the nearest sample at each mark.
    slopes: Any  # (4, PANEL): of a panel's exponents along each axis, then their central values.
    factors: Any  # (3, BATCH + PANEL, PANEL); ones for an axis that the grid lacks.


@lanewise
def _add_size(x: Register, scale: Register, total: Register) -> Register:
    return abs(x).mul_add(scale, total)


@lanewise
def _log_sum(ratios: Register, energy: Register) -> Register:
    return energy.mul_add(-math.log(2), log1p((ratios - 1.0).at_least(0.0)))


@inline
def _leaf_panels(samples: Panels, group: int, lane: int) -> Any:
    first = (group * PANEL + lane) * LEAF_PANELS
    return range(first, min(first + LEAF_PANELS, len(samples.high)))


@inline
def _lowest(energies: Any) -> tuple[float, int]:
    least = row_minima(energies)[0]
    return least, trailing_zeros(bit_mask(is_at_most(energies, least)))


@inline
def _nearest(
    profile: Any, samples: Panels, boxes: Boxes, marks: Panels, mark: int, bounds: Any
) -> int:
    """The sample with the largest term at a mark."""
    zero, best, start = panel_of(0.0), math.inf, 0
    for group in range(len(bounds)):
        energies = least_energies(profile, boxes, group, marks, mark)
        store(bounds, (group, 0), energies)
        least = row_minima(energies)[0]
        best, start = min(best, least), group if least < best else start
    best, sample = math.inf, 0
    for turn in range(len(bounds)):
        group = (start + turn) % len(bounds)
        least, leaf = _lowest(load(bounds, (group, 0), zero))
        while least < best:
            for panel in _leaf_panels(samples, group, leaf):
                own, lane = _lowest(energies_of(profile, samples, panel, marks, mark, None, zero))
                best, sample = min(best, own), panel * PANEL + lane if own < best else sample
            bounds[group, leaf] = math.inf
            least, leaf = _lowest(load(bounds, (group, 0), zero))
    return sample


@inline
def _multiply_out(factors: Any, count: int, sums: Any) -> None:
    for plane in range(len(sums)):
        for line in range(0, sums.shape[1], LANES):
            total = full(0.0, LANES, PANEL_REGISTERS)
            for i in range(unsigned(count)):
                right = load(factors, (2, i, 0), total) * factors[0, i, plane]
                total = mul_add(column(factors, (1, i, line), total), right, total)
            add_to(sums, (plane, line, 0), PANEL, total)


@inline
def _add_factors(
    samples: Panels, panel: int, nearest: int, excess: Any, margin: float, patches: Patches,
    patch: int, work: Scratch, count: int,
) -> int:  # fmt: skip
    """Append the factors of a panel's samples that matter; return the new count, or else -1."""
    zero, columns = panel_of(0.0), samples.high.shape[1]
    rise = zero
    for axis in range(3 - columns, 3):
        slope = zero
        for k in range(columns):
            gap = load(samples.high, (panel, k, 0), zero)
            gap -= samples.high[nearest // PANEL, k, nearest % PANEL]
            slope = mul_add(gap, 2 * patches.directions[axis, k], slope)
        store(work.slopes, (axis, 0), slope)
        rise = _add_size(slope, patches.halves[patch, axis], rise)
    store(work.slopes, (3, 0), zero - excess)
    chosen = bit_mask(is_at_most(excess - rise, margin))
    if chosen & ~bit_mask(is_at_most(rise, _STEEPEST)):
        return -1
    while chosen:
        lane, chosen = unsigned(trailing_zeros(chosen)), chosen & (chosen - 1)
        for axis in range(3 - columns, 3):
            offsets = load(patches.offsets, (patch, axis, 0), zero)
            exponents = mul_add(
                offsets, work.slopes[axis, lane], work.slopes[3, lane] if axis == 2 else 0.0
            )
            store(work.factors, (axis, count, 0), add_exp2(zero, exponents))
        count += 1
    return count


@inline
def _add_ratios(
    profile: Any, samples: Panels, boxes: Boxes, nearest: int, margin: float, patches: Patches,
    patch: int, work: Scratch, sums: Any,
) -> bool:  # fmt: skip
    """Say whether all ratios were within range."""
    zero, marks, centre, count = panel_of(0.0), patches.marks, patch * len(work.levels), 0
    for mark in range(len(work.levels)):
        energies = energies_of(profile, samples, nearest // PANEL, marks, centre + mark, None, zero)
        work.levels[mark] = lane_value(energies, nearest % PANEL)
    for group in range(len(work.bounds)):
        excess = panel_of(math.inf)
        for mark in range(1, len(work.levels)):
            energies = least_energies(profile, boxes, group, marks, centre + mark)
            excess = minimum(energies - work.levels[mark], excess)
        leaves = bit_mask(is_at_most(excess, margin))
        while leaves:
            for panel in _leaf_panels(samples, group, trailing_zeros(leaves)):
                excess = energies_of(profile, samples, panel, marks, centre, None, zero)
                excess -= work.levels[0]
                count = _add_factors(
                    samples, panel, nearest, excess, margin, patches, patch, work, count
                )
                if count < 0:
                    return False
                if count >= BATCH:
                    _multiply_out(work.factors, count, sums)
                    count = 0
            leaves &= leaves - 1
    _multiply_out(work.factors, count, sums)
    return True


@inline
def _to_logs(
    samples: Panels, nearest: int, patches: Patches, patch: int, centre: int, sums: Any
) -> None:
    """Multiply the ratios by the nearest sample's term."""
    zero, panel, lane = panel_of(0.0), nearest // PANEL, nearest % PANEL
    offsets, directions = patches.offsets[patch], patches.directions
    for plane in range(len(sums)):
        for line in range(sums.shape[1]):
            energy = zero + samples.weight[panel, lane]
            for k in range(samples.high.shape[1]):
                gap = patches.marks.high[centre // PANEL, k, centre % PANEL]
                gap -= samples.high[panel, k, lane]
                gap += offsets[0, plane] * directions[0, k] + offsets[1, line] * directions[1, k]
                gaps = mul_add(load(offsets, (2, 0), zero), directions[2, k], gap)
                energy = mul_add(gaps, gaps, energy)
            store(sums, (plane, line, 0), _log_sum(load(sums, (plane, line, 0), zero), energy))


@kernel
def sum_patches(
    profile: Any, samples: Panels, boxes: Boxes, margin: float, patches: Patches, first: int,
    last: int, work: Scratch, out: Any,
) -> None:  # fmt: skip
    """Turn the zeros `out[first:last]` into log-sums, or NaN where a patch is too steep.

    A term is left out if it is below 2**-margin of the nearest sample's on all of the patch.
    """
    for patch in range(first, last):
        centre = patch * len(work.levels)
        nearest = _nearest(profile, samples, boxes, patches.marks, centre, work.bounds)
        if _add_ratios(profile, samples, boxes, nearest, margin, patches, patch, work, out[patch]):
            _to_logs(samples, nearest, patches, patch, centre, out[patch])
        else:
            out[patch] = math.nan
