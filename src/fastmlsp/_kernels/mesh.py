"""Spreading samples to a dense mesh of nodes, and smoothing that to the points of a grid.

Nodes lie in strips, `nodes[strip, row, lane]`: the first axis runs along rows, and the second along
strips and lanes. Every access is then aligned, and a window is a few unbroken runs.
"""

from typing import Any, NamedTuple

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.gridding import BATCH, windows_at
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import add_to, column, load, prefetch, store, store_rows
from fastmlsp._kernels.panels import PANEL, Frame, panel_of, transpose, whiten_in_place
from fastmlsp._kernels.profiles import add_exp2
from fastmlsp._kernels.register import I64, Register
from fastmlsp._kernels.tile import full, lanewise, mul_add, zeros_for


class Layout(NamedTuple):
    """The lengths of the tuples are compile-time constants."""

    frame: Frame  # Whitens to units of one cell.
    origins: tuple[float, ...]  # Where the first cell starts, on each axis.
    last_cells: tuple[float, ...]
    rows: int
    nodes: tuple[int, ...]  # One item for each node of a window.
    registers: tuple[int, ...]  # One item for each register that holds a window.
    strips: tuple[int, ...]  # One item for each strip that a window can touch.


class Bell(NamedTuple):
    """2**(-rate * distance²), cut off at `reach`, with distances in nodes."""

    rate: float
    reach: float


class Scratch(NamedTuple):
    panels: Any  # (BATCH // PANEL, axes, PANEL)
    cells: Any  # (axes, BATCH), of integers.
    offsets: Any  # (axes, BATCH): from the middle of each cell.
    windows: Any  # (axes, (1 + BATCH) * the lanes of those strips), zeroed.


@lanewise
def _cell_and_offset(z: Register, origin: Register, last: Register) -> Any:
    place = (z - origin).at_least(0.0).at_most(last)
    cell = place.floor()
    return cell.convert(I64), (place - cell) - 0.5


@inline
def _add_squares(
    weights: Any, start: int, count: int, layout: Layout, work: Scratch, nodes: Any
) -> None:
    width, touched, windows = len(layout.nodes), len(layout.strips), work.windows
    register, tall = full(0.0, 1, 1), full(0.0, 4, 1)
    for i in range(count):
        weight = 1.0 if weights is None else weights[unsigned(start + i)]
        lane, own = work.cells[1, unsigned(i)] & (LANES - 1), (1 + i) * touched * LANES
        at = (work.cells[1, unsigned(i)] - lane) * layout.rows + work.cells[0, unsigned(i)] * LANES
        for k in range(touched):
            # The zeros that end the window before this one fill the lanes to its left.
            part = load(windows, (1, own + k * LANES - lane), register) * weight
            for j in range(0, width, 4):
                square = column(windows, (0, own + j), tall) * part
                add_to(nodes, at + (k * layout.rows + j) * LANES, LANES, square)


@inline
def _add_lines(
    weights: Any, start: int, count: int, layout: Layout, work: Scratch, nodes: Any
) -> None:
    window, cell = zeros_for(layout.registers), work.cells[0, 0]
    total = window
    for i in range(unsigned(count)):
        if work.cells[0, i] != cell:  # Sorted samples would each wait for the last one's store.
            add_to(nodes, cell * len(layout.registers) * LANES, 0, total)
            cell, total = work.cells[0, i], window
        weight = 1.0 if weights is None else weights[unsigned(start) + i]
        total = mul_add(
            load(work.windows, (0, (1 + int64(i)) * len(layout.strips) * LANES), window),
            weight,
            total,
        )
    add_to(nodes, cell * len(layout.registers) * LANES, 0, total)


@kernel
def spread_to_strips(
    points: Any, weights: Any, layout: Layout, coefficients: Any, work: Scratch, nodes: Any
) -> None:
    """Add the points to the flat `nodes`. Those outside the mesh count as lying on its edge.

    With one axis there is one strip, and each cell has a row for the nodes of its window.
    """
    axes, width, windows = len(layout.origins), len(layout.nodes), work.windows
    zero, window, stride = panel_of(0.0), zeros_for(layout.registers), len(layout.strips) * LANES
    for start in range(0, len(points), BATCH):
        count = min(BATCH, len(points) - start)
        panels = work.panels[: (count + PANEL - 1) // PANEL]
        transpose(points, None, start, panels, axes)
        whiten_in_place(panels, None, layout.frame)
        for k in range(axes):
            for panel in range(len(panels)):
                z = load(panels, (panel, k, 0), zero)
                cells, offsets = _cell_and_offset(z, layout.origins[k], layout.last_cells[k])
                store(work.cells, (k, panel * PANEL), cells)
                store(work.offsets, (k, panel * PANEL), offsets)
            for i in range(0, count, 4):
                prefetch(points, (start + 2 * BATCH + i, k))
                values = windows_at(coefficients, work.offsets, (k, i), width, window)
                store_rows(windows, (k, (1 + i) * stride), stride, values)
        if axes == 1:
            _add_lines(weights, start, count, layout, work, nodes)
        else:
            _add_squares(weights, start, count, layout, work, nodes)


@lanewise
def _within(value: Register, gap: Register, reach: Register) -> Register:
    return value.where(abs(gap) <= reach, 0.0)


@kernel
def smooth_rows(nodes: Any, places: Any, bell: Bell, shifts: Any, taps: Any, out: Any) -> None:
    """Sum over rows at the rising `places`, and swap the axes: `out` has a strip for each register.

    Unless `shifts` is empty, finish what `shear_rows` began.
    """
    zero, reach = full(0.0, 1, 1), bell.reach
    for block in range(len(places)):
        own = load(places, (block, 0), zero)
        first = int64(min(max(places[block, 0] - reach, 0.0), nodes.shape[1]))
        last = int64(min(max(places[block, LANES - 1] + reach + 1, 0.0), nodes.shape[1]))
        for row in range(first, last):
            gap = own - float(row)
            store(taps, (row, 0), _within(add_exp2(zero, gap * gap * -bell.rate), gap, reach))
        for strip in range(len(nodes)):
            total = full(0.0, LANES, 1)
            for row in range(first, last):
                values = column(nodes, (strip, row, 0), total)
                total = mul_add(values, load(taps, (row, 0), zero), total)
            if len(shifts):
                shift = column(shifts, (strip, 0), total)
                total *= add_exp2(zero, mul_add(own, 2.0, shift) * shift * -bell.rate)
            store(out, (block, strip * LANES, 0), total)


@kernel
def shear_rows(nodes: Any, starts: Any, shifts: Any, bell: Bell, out: Any) -> None:
    """Copy each lane from its row `starts` on to the zeros `out`, to be smoothed `shifts` later.

    For a place p, a shift a and a row v, (p + a - v)² = (p - v)² - 2 a v + a (2 p + a). The first
    term is the same for all lanes, and the second is taken here.
    """
    zero = full(0.0, 1, 1)
    for strip in range(len(nodes)):
        for lane in range(LANES):
            start = starts[strip, lane]
            for row in range(max(0, -start), min(out.shape[1], nodes.shape[1] - start)):
                out[strip, unsigned(row), lane] = nodes[strip, unsigned(start + row), lane]
        for row in range(out.shape[1]):
            factors = add_exp2(zero, load(shifts, (strip, 0), zero) * (2 * bell.rate * row))
            store(out, (strip, row, 0), load(out, (strip, row, 0), zero) * factors)
