"""A tree of bounding boxes over samples in k-d order, and sums that skip what cannot matter.

Each node is one panel of boxes, so one pass of the pair formula bounds all its children.
"""

import math
from typing import Any, NamedTuple

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels import profiles
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import column, load, store
from fastmlsp._kernels.pair_sums import Sums, add_panels
from fastmlsp._kernels.panels import PANEL, Panels, gap_to, panel_of
from fastmlsp._kernels.tile import (
    bit_mask,
    is_at_most,
    lane_numbers,
    maximum,
    minimum,
    row_maxima,
    row_minima,
    trailing_zeros,
)

LEAF = 64
LEAF_PANELS = LEAF // PANEL
_AXIS_SAMPLE = 16


class Boxes(NamedTuple):
    """All levels, leaves first. Box b of a level holds panel b of the level below."""

    lower: Any  # (panels, columns, PANEL)
    upper: Any
    weight: Any  # (panels, PANEL): -log2 of the weight inside, or 0 for a compact kernel.
    level_starts: Any


@inline
def _coordinate(points: Any, row: Any, k: int) -> Any:
    return points[unsigned(row) // unsigned(PANEL), k, unsigned(row) % unsigned(PANEL)]


@inline
def _partition(keys: Any, order: Any, begin: int, end: int, pivot: float, ties_too: bool) -> Any:
    """Move the keys below `pivot` to the front, without a branch; return where the rest start."""
    front = unsigned(begin)
    for i in range(unsigned(begin), unsigned(end)):
        key, row = keys[i], order[i]
        keys[i], order[i] = keys[front], order[front]
        keys[front], order[front] = key, row
        front += unsigned((key < pivot) | (ties_too & (key == pivot)))
    return int64(front)


@inline
def _select(keys: Any, order: Any, begin: int, end: int, cut: int) -> None:
    """Put the keys before `cut` at or below those after it."""
    state = unsigned(cut)
    while begin < cut < end:
        state = state * unsigned(6364136223846793005) + unsigned(1442695040888963407)
        third = (end - begin) // 3
        at = begin + int64(state >> unsigned(33)) % (end - begin - 2 * third)
        a, b, c = keys[at], keys[at + third], keys[at + 2 * third]
        pivot = max(min(a, b), min(max(a, b), c))
        middle = _partition(keys, order, begin, end, pivot, False)
        if middle == begin:
            begin = _partition(keys, order, begin, end, pivot, True)
        elif middle <= cut:
            begin = middle
        else:
            end = middle


@inline
def _halve(points: Any, keys: Any, order: Any, begin: int, end: int, cut: int) -> None:
    widest, axis = -1.0, 0
    for k in range(points.shape[1]):
        least, most = math.inf, -math.inf
        for i in range(begin, end, (end - begin) // _AXIS_SAMPLE + 1):
            value = _coordinate(points, order[i], k)
            least, most = min(least, value), max(most, value)
        if most - least > widest:
            widest, axis = most - least, k
    for i in range(unsigned(begin), unsigned(end)):
        keys[i] = _coordinate(points, order[i], axis)
    _select(keys, order, begin, end, cut)


@kernel
def kd_split(points: Any, keys: Any, order: Any, begin: int, size: int, smallest: int) -> None:
    """Halve `order[begin:begin + size]` along its widest axis, again and again down to `smallest`."""
    end = min(begin + size, len(order))
    while size > smallest:
        for start in range(begin, end - size // 2, size):
            _halve(points, keys, order, start, min(start + size, end), start + size // 2)
        size //= 2


@kernel
def bound(lower: Any, upper: Any, group: int, out_lower: Any, out_upper: Any) -> None:
    """Put a box around each `group` panels, a little loose for rounding; repeat the last as padding."""
    boxes = (len(lower) + group - 1) // group
    for box in range(len(out_lower) * PANEL):
        first = min(box, boxes - 1) * group
        for k in range(lower.shape[1]):
            least, most = panel_of(math.inf), panel_of(-math.inf)
            for panel in range(first, min(first + group, len(lower))):
                least = minimum(load(lower, (panel, k, 0), least), least)
                most = maximum(load(upper, (panel, k, 0), most), most)
            low, high = row_minima(least)[0], row_maxima(most)[0]
            out_lower[box // PANEL, k, box % PANEL] = low - abs(low) * 2.0**-49
            out_upper[box // PANEL, k, box % PANEL] = high + abs(high) * 2.0**-49


@inline
def least_energies(profile: Any, boxes: Boxes, panel: int, queries: Panels, query: int) -> Any:
    """For each box, the energy that all its weight would have at its nearest point."""
    shape = panel_of(0.0)
    weight = load(boxes.weight, (panel, 0), shape)
    total = profiles.start(profile, weight, shape)
    for k in range(boxes.lower.shape[1]):
        q = column(queries.high, (query // PANEL, k, query % PANEL), shape)
        at = (panel, k, 0)
        gap = gap_to(q, load(boxes.lower, at, shape), load(boxes.upper, at, shape))
        total = profiles.step(profile, total, gap, shape, None, None)
    return profiles.finish(profile, total, weight, lane_numbers(shape), None)


@inline
def _cut_off(total: Any, shift: Any, floors: Any, query: int, margin: float) -> float:
    """The energy above which a box is negligible."""
    if shift is None:
        return 1.0
    known = shift[query] - math.log2(total[query]) if total[query] > 0.0 else 1e308
    return float(min(known, floors[query]) + margin)


@kernel
def add_near_pairs(
    profile: Any, box_profile: Any, samples: Panels, boxes: Boxes, queries: Panels, which: Any,
    sums: Sums, floors: Any, margin: float, pending: Any, nodes: Any,
) -> int:  # fmt: skip
    """Sum over the tree for each query in `which`; return the number of panels visited.

    A box is skipped if it adds less than 2**-margin of the sum so far or of 2**-floors[query].
    `pending` (levels, PANEL) and `nodes` (levels,) hold the path from the root.
    """
    top, shape, visited = len(boxes.level_starts) - 1, panel_of(0.0), 0
    for query in which:
        level, nodes[top] = top, 0
        root = least_energies(box_profile, boxes, boxes.level_starts[top], queries, query)
        store(pending, (top, 0), root)
        cut_off = _cut_off(sums.total, sums.shift, floors, query, margin)
        while level <= top:
            energies = load(pending, (level, 0), shape)
            least = row_minima(energies)[0]
            if not least <= cut_off:
                level += 1
                continue
            # The most promising box goes first, which brings the cut-off close at once.
            one_only = level > 0 or (cut_off > least + 2 * margin + 20)
            chosen = bit_mask(is_at_most(energies, least if one_only else cut_off))
            if level > 0:
                lane = trailing_zeros(chosen)
                pending[level, lane] = math.inf
                nodes[level - 1] = nodes[level] * PANEL + lane
                level -= 1
                panel = boxes.level_starts[level] + nodes[level]
                store(
                    pending, (level, 0), least_energies(box_profile, boxes, panel, queries, query)
                )
                visited += 2
                continue
            while chosen:
                lane = trailing_zeros(chosen)
                length = trailing_zeros(~(chosen >> lane))
                chosen &= -1 << (lane + length)
                if one_only:
                    pending[0, lane : lane + length] = math.inf
                first = (nodes[0] * PANEL + lane) * LEAF_PANELS
                last = min(first + length * LEAF_PANELS, len(samples.high))
                add_panels(profile, samples, first, last, queries, query, sums, shape)
                visited += last - first + 2
            level += not one_only
            cut_off = _cut_off(sums.total, sums.shift, floors, query, margin)
    return visited
