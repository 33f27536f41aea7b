"""Centred moments in one read of the data.

Rows are centred, a block at a time, into a buffer that stays in cache, and a register tile
multiplies the buffer by itself. The centre is a guess from a few rows. Its error comes out of the
sums exactly, and in the rare case that this cancels, the rows are read again about their mean.
"""

from typing import Any, NamedTuple

from numpy import uint64 as unsigned

from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.host import LANES, REGISTERS
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import (
    add_to,
    column,
    load,
    load_first,
    prefetch,
    store,
    store_transposed,
)
from fastmlsp._kernels.tile import full, mul_add

TILE_ROWS = 8 if REGISTERS == 32 else 4
_HAS_LOW_TILES = TILE_ROWS == 4  # Eight sums barely hide the latency, so take twelve.
SPARE_LINES = 4  # A register may run past the last line in use.
_GUESS_ROWS = 16
_ATTEMPTS = 6  # Each gains 16 digits, and a fill value of no weight can be 60 off.
_TRANSPOSED_ROWS = 128
_ROWS_AHEAD = 32


class Groups(NamedTuple):
    """The moments of each group of rows."""

    weight: Any  # (groups,)
    mean: Any  # (groups, 2, columns): the sum of two floats.
    scatter: Any  # (groups, columns, columns), or (groups, 1, columns) for the diagonal alone.


class Workspace(NamedTuple):
    """Narrow rows are packed `fold` to a line of the buffer, to fill a register."""

    centred: Any  # (lines, stride)
    weighted: Any  # The same times the weights; the same array if there are none.
    products: Any  # (padded, padded), or (1, padded) for the diagonal alone.
    vectors: Any  # (2, padded): the centre and the sums, once for each row of a line.
    square: Any  # (LANES, LANES)
    fold: int


@inline
def _shift(shifts: Any, k: int) -> int:
    return 0 if shifts is None else shifts[k]


@inline
def _centre_by_columns(rows: Any, shifts: Any, start: int, lines: int, work: Workspace) -> None:
    """Fill whole lines from contiguous columns. Each place in a line takes its own run of rows."""
    columns, centre = rows.shape[1], work.vectors[0]
    width = work.fold * columns
    for j in range(0, width, LANES):
        copy, k = divmod(j, columns)
        for line in range(0, lines, LANES):
            row, at = start + copy * lines + line, k
            for lane in range(LANES):
                place = row + _shift(shifts, at)
                prefetch(rows, (place + work.fold * lines, at))
                store(work.square, (lane, 0), load_first(rows, (place, at), LANES) - centre[at])
                if j + lane + 1 < width:
                    row, at = (row + lines, 0) if at + 1 == columns else (row, at + 1)
            store_transposed(work.centred, (line, j), work.centred.shape[1], work.square)


@inline
def _centre_singly(
    rows: Any, shifts: Any, order: Any, start: int, stop: int, centre: Any, out: Any, pitch: int
) -> None:
    """`_centre` for any layout; it writes nothing past the end of a row."""
    for k in range(rows.shape[1]):
        values, offset, target = rows[_shift(shifts, k) :, k], centre[k], out[k:]
        for i in range(stop - start):
            row = start + i if order is None else order[start + i]
            target[unsigned(i * pitch)] = values[unsigned(row)] - offset


@inline
def _centre(
    rows: Any, order: Any, start: int, stop: int, centre: Any, out: Any, pitch: int, fold: int
) -> None:
    """Write contiguous rows `start:stop` less `centre` to the flat `out`, `pitch` apart."""
    columns = rows.shape[1]
    like = full(0.0, 1, 1)
    if (
        order is None
        and rows.strides[0] == columns * rows.itemsize
        and (fold == 1 or pitch == columns)
    ):
        count, width, step = (stop - start) * columns, fold * columns, fold * pitch
        for k in range(0, width, LANES):
            offsets, to = load(centre, k, like), k
            for at in range(k, count - LANES + 1, width):
                store(out, to, load_first(rows, (start, at), LANES) - offsets)
                to += step
            for at in range(k + (to - k) // step * width, count, width):
                store(out, to, load_first(rows, (start, at), count - at) - offsets)
                to += step
    else:
        for i in range(stop - start):
            row = start + i if order is None else order[start + i]
            ahead = row if order is None else order[min(start + i + _ROWS_AHEAD, len(order) - 1)]
            for k in range(0, columns, LANES):
                prefetch(rows, (ahead, k))
                values = load_first(rows, (row, k), columns - k)
                store(out, i * pitch + k, values - load(centre, k, like))
            prefetch(rows, (ahead, columns - 1))


@inline
def _add_tile(work: Workspace, lines: int, i: int, j: int, tile: Any, coming: Any, at: int) -> int:
    """Meanwhile fetch the flat `coming` from `at` on, so that memory and arithmetic overlap."""
    step = 64 // coming.itemsize if at < len(coming) else 0
    for line in range(lines):
        prefetch(coming, at + line * step)
        left = column(work.weighted, (line, i), tile)
        tile = mul_add(left, load(work.centred, (line, j), tile), tile)
    add_to(work.products, (i, j), work.products.shape[1], tile)
    return at + lines * step


@inline
def _add_products(work: Workspace, lines: int, coming: Any) -> None:
    """Add the buffer's column sums, and the lower triangle or diagonal of its products."""
    height, padded = work.products.shape
    for j in range(0, padded, LANES):
        sums = squares = more_sums = more_squares = full(0.0, 1, 1)
        for line in range(0, lines, 2):
            one, two = (
                load(work.weighted, (line, j), sums),
                load(work.weighted, (line + 1, j), sums),
            )
            sums, more_sums = sums + one, more_sums + two
            if height == 1:
                squares = mul_add(one, load(work.centred, (line, j), sums), squares)
                more_squares = mul_add(two, load(work.centred, (line + 1, j), sums), more_squares)
        add_to(work.vectors, (1, j), 0, sums + more_sums)
        add_to(work.products, (0, j), 0, squares + more_squares)
    at = 0
    for i in range(0, height - 1, TILE_ROWS):
        end, first = i + TILE_ROWS, 0
        if _HAS_LOW_TILES:
            while end - first >= 3 * LANES and end - first != 4 * LANES:
                at = _add_tile(work, lines, i, first, full(0.0, TILE_ROWS, 3), coming, at)
                first += 3 * LANES
        for j in range(first, end - LANES, 2 * LANES):
            at = _add_tile(work, lines, i, j, full(0.0, TILE_ROWS, 2), coming, at)
        if (end - first) % (2 * LANES):
            at = _add_tile(work, lines, i, end - LANES, full(0.0, TILE_ROWS, 1), coming, at)


@inline
def _accumulate(
    rows: Any, shifts: Any, targets: Any, weights: Any, order: Any, first: int, last: int,
    work: Workspace, flat: Any,
) -> float:  # fmt: skip
    """Sum rows `first:last` and their products about the workspace's centre; return the weight."""
    own, fold, stride = rows.shape[1], work.fold, work.centred.shape[1]
    columns = own if targets is None else own + targets.shape[1]
    pitch, block = stride // fold, (len(work.centred) - SPARE_LINES) * fold
    centred, weighted, values = flat
    by_columns = (
        order is None
        and rows.strides[0] == rows.itemsize != rows.strides[1]
        and (fold == 1 or (weights is None and targets is None))
    )
    for k in range(columns, fold * columns):
        work.vectors[0, k] = work.vectors[0, k - columns]
    work.vectors[1, :] = 0.0
    work.products[:, :] = 0.0
    total = 0.0
    for start in range(first, last, block):
        count = min(block, last - start)
        lines = -(-count // (2 * fold)) * 2
        if by_columns and count % (fold * LANES) == 0:
            _centre_by_columns(rows, shifts, start, lines, work)
        elif shifts is not None or rows.strides[1] != rows.itemsize:
            _centre_singly(
                rows, shifts, order, start, start + count, work.vectors[0], centred, pitch
            )
        else:
            _centre(rows, order, start, start + count, work.vectors[0], centred, pitch, fold)
        if targets is not None:
            centre, out = work.vectors[0, own:], centred[own:]
            _centre_singly(targets, None, order, start, start + count, centre, out, pitch)
        part = float(count)
        if weights is not None:
            part, like = 0.0, full(0.0, 1, 1)
            for i in range(count):
                weight = weights[start + i if order is None else order[start + i]]
                part += weight
                for at in range(i * pitch, i * pitch + columns, LANES):
                    store(weighted, at, load(centred, at, like) * weight)
        for at in range(count * pitch, lines * stride):
            centred[at] = weighted[at] = 0.0
        total += part
        _add_products(work, lines, values[(start + block) * own : (start + 2 * block) * own])
    return total


@inline
def _unfold(work: Workspace, total: float, mean: Any, scatter: Any) -> bool:
    """Turn sums about the centre into moments about the mean; say whether that kept the digits."""
    columns, accurate = mean.shape[1], True
    for i in range(columns):
        moved = 0.0
        for copy in range(i, work.fold * columns, columns):
            moved += work.vectors[1, copy]
        mean[1, i] = moved / total if total > 0.0 else moved
        for j in range(i if len(scatter) < columns else 0, i + 1):
            raw = 0.0
            for copy in range(0, work.fold * columns, columns):
                raw += work.products[min(copy + i, len(work.products) - 1), copy + j]
            value = raw - moved * mean[1, j]
            if j == i:
                accurate &= not value < raw / 2
                scatter[min(i, len(scatter) - 1), i] = max(value, 0.0 * value)
            else:
                scatter[i, j] = scatter[j, i] = value
    for i in range(columns):
        mean[0, i], mean[1, i] = two_sum(work.vectors[0, i], mean[1, i])
        work.vectors[0, i] = mean[0, i]
    return accurate


@inline
def _guess_centre(rows: Any, shifts: Any, order: Any, first: int, last: int, centre: Any) -> None:
    guesses = range(first, last, (last - first - 1) // _GUESS_ROWS + 1)
    for k in range(rows.shape[1]):
        # Averaging differences leaves a constant column exactly zero.
        values = rows[_shift(shifts, k) :, k]
        origin, moved = float(values[first if order is None else order[first]]), 0.0
        for i in guesses:
            moved += values[i if order is None else order[i]] - origin
        centre[k] = origin + moved / len(guesses)


@kernel
def summarise_groups(
    rows: Any, shifts: Any, targets: Any, weights: Any, order: Any, starts: Any, work: Workspace,
    flat: Any, out: Groups,
) -> bool:  # fmt: skip
    """Write the moments of `rows[order[starts[g]:starts[g + 1]]]` to `out`, for each group g.

    Column k starts at row `shifts[k]`, unless that is None. `targets` is None, or further columns.
    `flat` has flat views of the two buffers, and of the rows if they are read in memory order.
    Say whether all values were finite.
    """
    poison = 0.0
    for group in range(len(out.weight)):
        first, last = starts[group], starts[group + 1]
        if first == last:
            continue
        _guess_centre(rows, shifts, order, first, last, work.vectors[0])
        if targets is not None:
            _guess_centre(targets, None, order, first, last, work.vectors[0, rows.shape[1] :])
        for _ in range(_ATTEMPTS):
            out.weight[group] = _accumulate(
                rows, shifts, targets, weights, order, first, last, work, flat
            )
            if _unfold(work, out.weight[group], out.mean[group], out.scatter[group]):
                break
        for k in range(out.mean.shape[2]):
            poison += 0.0 * out.mean[group, 0, k]
    return poison == 0.0


@kernel
def merge_groups(into: Groups, places: Any, other: Groups, scale: float) -> None:
    """Add group g of `other`, its weight times `scale`, to group `places[g]` of `into`."""
    for group in range(len(places)):
        place = places[group]
        ours, theirs = into.weight[place], other.weight[group] * scale
        if theirs == 0.0:
            continue
        total = into.weight[place] = ours + theirs
        mean, added = into.mean[place], other.mean[group]
        scatter, columns = into.scatter[place], mean.shape[1]
        pull = ours * (theirs / total)
        for i in range(len(scatter)):
            row, other_row = scatter[i], other.scatter[group, i]
            gap = (added[0, i] - mean[0, i]) + (added[1, i] - mean[1, i])
            for j in range(columns):
                step = (added[0, j] - mean[0, j]) + (added[1, j] - mean[1, j])
                between = (gap if len(scatter) == columns else step) * step
                row[j] += other_row[j] * scale + (pull * between if pull else 0.0)
        # Moving from the heavier mean keeps the rounding of the move small.
        heavy, light = (mean, added) if ours >= theirs else (added, mean)
        share = min(ours, theirs) / total
        for j in range(columns):
            step = (light[0, j] - heavy[0, j]) + (light[1, j] - heavy[1, j])
            high, low = two_sum(heavy[0, j], step * share)
            mean[0, j], mean[1, j] = two_sum(high, low + heavy[1, j])


@kernel
def columns_to_rows(block: Any, square: Any, out: Any) -> None:
    """Copy contiguous columns to `out`, whose rows and columns are padded to whole registers."""
    count, columns = block.shape
    for first in range(0, count, _TRANSPOSED_ROWS):
        for k in range(0, columns, LANES):
            for row in range(first, min(first + _TRANSPOSED_ROWS, count), LANES):
                for lane in range(min(LANES, columns - k)):
                    prefetch(block, (row + _TRANSPOSED_ROWS, k + lane))
                    store(square, (lane, 0), load_first(block, (row, k + lane), count - row))
                store_transposed(out, (row, k), out.shape[1], square)
