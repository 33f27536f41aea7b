"""Spreading to, convolving and reading from a grid that exists only in blocks.

A block holds `cells` cells along each axis and `side` nodes, so that the window of any point in
it fits inside; neighbouring blocks overlap. Blocks lie one after another in a flat array.
"""

import math
from typing import Any, NamedTuple

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.cells import probe
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import add_to, column, load, prefetch, store
from fastmlsp._kernels.panels import PANEL, Frame, gap_to, panel_of, transpose, whiten_in_place
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.tile import full, lanewise, minimum, mul_add, row_sums, zeros_for

BATCH = 128
"""Points that are located together."""

OUTSIDE = 2.0**50
"""The block coordinate of points too far out, or too broken, to have a cell."""

PARTS = {1: 1, 2: 1, 3: 8**3}
MOST_DEGREE = 12
STRIP = 8 * LANES


class Layout(NamedTuple):
    """The lengths of the tuples are compile-time constants, which unroll the inner loops."""

    frame: Frame  # Whitens to units of one cell.
    cells: int
    side: int
    axes: tuple[int, ...]
    nodes: tuple[int, ...]  # One item for each node of a window.
    registers: tuple[int, ...]  # One item for each register that holds a window.


class Scratch(NamedTuple):
    high: Any  # (BATCH // PANEL, axes, PANEL)
    low: Any  # The same, or None where the blocks are near the centre.
    block: Any  # (axes, BATCH): the coordinates of each point's block,
    cell: Any  # (axes, BATCH): of its cell within the block,
    offset: Any  # (axes, BATCH): its offset from the middle of that cell,
    node: Any  # (BATCH,): and its first node within the block.
    windows: Any  # (axes, BATCH, lanes)
    slot: Any  # (BATCH,): the number of its block.


@lanewise
def _split(high: Register, low: Any, cells: Register, inverse: Register) -> Any:
    cell = high.floor()
    rest = high - cell
    if low is not None:
        carry = (rest + low).floor()
        cell, rest = cell + carry, (rest + low) - carry
    block = ((cell + 0.5) * inverse).floor()
    inside = abs(high) < 2.0**48
    return block.where(inside, OUTSIDE), cell - block * cells, rest - 0.5


@inline
def _locate(points: Any, order: Any, start: int, count: int, layout: Layout, work: Scratch) -> None:
    panels = (count + PANEL - 1) // PANEL
    high, low, cells = work.high[:panels], work.low, float(layout.cells)
    transpose(points, order, start, high, len(layout.axes))
    whiten_in_place(high, low, layout.frame)
    for panel in range(panels):
        node = panel_of(0.0)
        for k in range(len(layout.axes)):
            z, z_low = load(high, (panel, k, 0), node), load(low, (panel, k, 0), node)
            block, cell, offset = _split(z, z_low, cells, 1.0 / cells)
            store(work.block, (k, panel * PANEL), block)
            store(work.cell, (k, panel * PANEL), cell)
            store(work.offset, (k, panel * PANEL), offset)
            node = mul_add(node, float(layout.side), cell)
        store(work.node, panel * PANEL, node)


@inline
def _look_up(table: Any, count: int, layout: Layout, work: Scratch) -> None:
    axes = len(layout.axes)
    for i in range(unsigned(count)):
        work.slot[i] = table[probe(table, work.block, i, axes), axes]


@inline
def windows_at(coefficients: Any, offsets: Any, index: Any, width: int, row: Any) -> Any:
    """The windows for four offsets from `offsets[index]` on, each in a tile like `row`."""
    x = column(offsets, index, full(0.0, 4, 1))
    values = mul_add(load(coefficients, (0, 0), row), x, load(coefficients, (1, 0), row))
    for power in range(2, min(width, MOST_DEGREE + 1)):
        values = mul_add(values, x, load(coefficients, (power, 0), row))
    return values


@inline
def _prepare(
    points: Any, order: Any, start: int, count: int, layout: Layout, table: Any,
    coefficients: Any, work: Scratch,
) -> None:  # fmt: skip
    """Find the block, first node and windows of each point of a batch."""
    _locate(points, order, start, count, layout, work)
    _look_up(table, count, layout, work)
    row = zeros_for(layout.registers)
    for k in range(len(layout.axes)):
        for i in range(0, count, 4):
            ahead = start + BATCH + i  # Memory is read while the polynomials are evaluated.
            if order is None:
                prefetch(points, (ahead + BATCH, k))
            else:
                for later in order[ahead + k : ahead + 4 : len(layout.axes)]:
                    prefetch(points, (later, 0))
            values = windows_at(coefficients, work.offset, (k, i), len(layout.nodes), row)
            store(work.windows, (k, i, 0), values)


@kernel
def find_blocks(points: Any, layout: Layout, work: Scratch, blocks: Any) -> None:
    """Write the coordinates of each point's block to `blocks`, of shape (axes, n)."""
    for start in range(0, len(points), BATCH):
        count = min(BATCH, len(points) - start)
        _locate(points, None, start, count, layout, work)
        for k in range(len(layout.axes)):
            for i in range(count):
                blocks[k, start + i] = int64(work.block[k, i])


@kernel
def find_places(points: Any, layout: Layout, table: Any, work: Scratch, places: Any) -> None:
    """Write `PARTS[axes]` times each point's block number plus its part of the block, or else -1.

    Points of one part touch so few nodes that these stay in the L1 cache.
    """
    axes = len(layout.axes)
    for start in range(0, len(points), BATCH):
        count = min(BATCH, len(points) - start)
        _locate(points, None, start, count, layout, work)
        _look_up(table, count, layout, work)
        for i in range(unsigned(count)):
            place = work.slot[i]
            for k in range(axes if axes == 3 else 0):
                place = place * 8 + int64(work.cell[k, i] * (8 / layout.cells))
            places[unsigned(start) + i] = place if work.slot[i] >= 0 else -1


@kernel
def spread(
    points: Any, weights: Any, order: Any, layout: Layout, table: Any, coefficients: Any,
    work: Scratch, first_slot: int, grid: Any, mass: Any, is_rim: Any, in_rim: Any,
) -> None:  # fmt: skip
    """Add `points[order]` to `grid` and their absolute weights to `mass`.

    Both start at block `first_slot`. `in_rim[row]` receives `is_rim[1 + its block's number]`.
    """
    axes, width, side = len(layout.axes), len(layout.nodes), layout.side
    like, total = zeros_for(layout.registers), len(points) if order is None else len(order)
    for start in range(0, total, BATCH):
        count = min(BATCH, total - start)
        _prepare(points, order, start, count, layout, table, coefficients, work)
        for i in range(unsigned(count)):
            slot, windows, at = work.slot[i], work.windows, unsigned(start) + i
            row = at if order is None else unsigned(order[at])
            in_rim[row] = is_rim[unsigned(slot + 1)]
            if slot < 0:
                continue
            weight = 1.0 if weights is None else weights[row]
            mass[unsigned(slot - first_slot)] += abs(weight)
            node = (slot - first_slot) * side**axes + int64(work.node[i])
            last = load(windows, (axes - 1, i, 0), like) * weight
            for a in range(width if axes > 2 else 1):
                plane = last * windows[0, i, a] if axes > 2 else last
                for b in range(width if axes > 1 else 1):
                    line = plane * windows[axes - 2, i, b] if axes > 1 else plane
                    add_to(grid, node + (a * side + b) * side, 0, line)


@kernel
def gather(
    points: Any, order: Any, layout: Layout, table: Any, coefficients: Any, work: Scratch,
    grid: Any, slack: Any, values: Any, errors: Any,
) -> None:  # fmt: skip
    """Interpolate `grid` at `points[order]`, whose errors are `slack[1 + block number]`.

    With no array of `errors` to fill, a value that is not above its slack becomes NaN.
    """
    axes, width, side = len(layout.axes), len(layout.nodes), layout.side
    like = zeros_for(layout.registers)
    for start in range(0, len(points), BATCH):
        count = min(BATCH, len(points) - start)
        _prepare(points, order, start, count, layout, table, coefficients, work)
        for i in range(unsigned(count)):
            slot, windows, at = work.slot[i], work.windows, unsigned(start) + i
            row = at if order is None else unsigned(order[at])
            error, total = slack[unsigned(slot + 1)], like
            if slot >= 0:
                node = slot * side**axes + int64(work.node[i])
                for a in range(width if axes > 2 else 1):
                    plane = like
                    for b in range(width if axes > 1 else 1):
                        line = load(grid, node + (a * side + b) * side, like)
                        plane = mul_add(line, windows[axes - 2, i, b], plane) if axes > 1 else line
                    total = mul_add(plane, windows[0, i, a], total) if axes > 2 else plane
                total *= load(windows, (axes - 1, i, 0), like)
            value = row_sums(total)[0]
            if errors is None:
                values[row] = value if value > error else math.nan
            else:
                values[row], errors[row] = value, error


@kernel
def convolve(
    grid: Any, slots: Any, runs: Any, filled: Any, wanted: Any, cells: int, side: int,
    taps: Any, strips: int, line: Any, result: Any,
) -> None:  # fmt: skip
    """Convolve along axis 2 of `grid`, of shape (blocks, outer, side, inner), in place.

    `slots[runs[r]:runs[r + 1]]` are neighbours along that axis. A block is done in `strips`,
    each the axis by one row of `side` elements. Only blocks that are `filled` are read, and only
    those that are `wanted` are written.
    """
    like, inner = full(0.0, 1, 1), grid.shape[3]
    step = 1 if inner == 1 else side  # Between nodes of the axis, in `line`.
    margin = len(taps) // 2 * step
    for run in range(len(runs) - 1):
        members = slots[runs[run] : runs[run + 1]]
        for strip in range(strips):
            outer, across = divmod(strip * step, inner)
            line[: (len(members) * cells + side) * step + 2 * margin] = 0.0
            for place, slot in enumerate(members):
                for piece in range(step if filled[slot] else 0):
                    to = margin + (place * cells + piece) * step
                    for k in range(0, side, LANES):
                        add_to(line, to + k, 0, load(grid, (slot, outer, piece, across + k), like))
            for place, slot in enumerate(members):
                if not wanted[slot]:
                    continue
                for at in range(0, side * step, STRIP):
                    total, source = full(0.0, 1, 8), place * cells * step + at
                    for tap in range(len(taps)):
                        total = mul_add(load(line, source + tap * step, total), taps[tap], total)
                    store(result, at, total)
                for piece in range(step):
                    for k in range(0, side, LANES):
                        values = load(result, piece * step + k, like)
                        store(grid, (slot, outer, piece, across + k), values)


@kernel
def nearest_box(queries: Any, corners: Any, size: float, squares: Any) -> None:
    """The squared distance from each panelled query to the nearest cube at `corners`."""
    for panel in range(len(queries)):
        least = panel_of(math.inf)
        for box in range(corners.shape[1]):
            total = panel_of(0.0)
            for k in range(len(corners)):
                gap = gap_to(
                    load(queries, (panel, k, 0), total), corners[k, box], corners[k, box] + size
                )
                total = mul_add(gap, gap, total)
            least = minimum(total, least)
        store(squares, (panel, 0), least)
