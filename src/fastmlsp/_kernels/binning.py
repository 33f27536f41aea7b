"""Put values into the bins that their edges say, at the speed of arithmetic.

A value's guess never decreases with the value, so the guesses at the edges tell how wrong any guess
can be. It is made never too low and at most one too high, and one comparison with an edge settles
it. Evenly spaced edges are recomputed for that, which is faster than fetching them.
"""

import math
from typing import Any, NamedTuple

from numpy import uint64 as unsigned

from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import gather_pairs, lane_value, load, load_first, prefetch, store
from fastmlsp._kernels.register import F32, F64, I32, I64, Register, at_most, mul_add, where
from fastmlsp._kernels.tile import (
    as_doubles,
    bit_mask,
    full,
    lane_numbers,
    lanewise,
    maximum,
    minimum,
    row_maxima,
    row_minima,
)

BLOCK = 256
_AHEAD = 4 * BLOCK

SLACK = 2.0**-50
"""The most that rounding moves a guess, for each edge of the axis."""

# The fields of an axis's row of numbers. The guess is (key - ORIGIN) * SCALE + BIAS, at most TOP.
LOW, HIGH, BINS, KIND, ORIGIN, SCALE, BIAS, TOP, STEP, EDGES_AT, LOOKUP_AT = range(11)
FIELDS = 11

# Edge i is i * STEP + ORIGIN in doubles, in doubles and then rounded to single, or in singles.
# Or the guess, from the value or from its bits, indexes a table of the last edge at or below.
DOUBLE, ROUNDED, SINGLE, BY_VALUE, BY_BITS = range(5)


class Axes(NamedTuple):
    numbers: Any  # (axes, FIELDS)
    edges: Any  # Those of all axes, one after another.
    lookup: Any  # (entries, 2): an edge, or NaN if it shares its entry with another, and its index.


@lanewise
def _bits(x: Register) -> Register:
    """Rises with x, and about as its logarithm does."""
    return x.reinterpret(I64).at_least(0).convert(F64)


def position(key: Any, origin: Any, scale: Any, bias: Any, top: Any) -> Any:
    """The guess before it is rounded down."""
    return at_most(mul_add(key - origin, scale, bias), top)


def settle(guess: Any, x: Any, edge: Any) -> Any:
    """The bin of x, given the lower edge of the bin that was guessed."""
    return where(x < edge, guess - 1, guess)


def bisect(edges: Any, first: int, bins: int, x: float) -> int:
    """The last bin whose lower edge is at or below x, or else the first; edges start at `first`."""
    below, above = 0, bins
    while above - below > 1:
        middle = (above + below) // 2
        below, above = (middle, above) if edges[first + middle] <= x else (below, middle)
    return below


_settle, _bisect = lanewise(settle), inline(bisect)


@lanewise
def _guess(key: Register, origin: Register, scale: Register, bias: Register, top: Register) -> Any:
    return position(key, origin, scale, bias, top).floor()


@lanewise
def _to_single(x: Register) -> Register:
    return x.convert(F32).convert(F64)


@lanewise
def _entries(guess: Register) -> Register:
    return guess.at_least(0.0).convert(I32)


@lanewise
def _unless_outside(cell: Register, x: Register, low: Register, high: Register) -> Register:
    return cell.where((x >= low) & (x <= high), math.inf)


@lanewise
def _slots(cell: Register, cells: Register, copies: Register, lane: Register) -> Register:
    """The slot after the cells is for what lies outside."""
    copy = (lane & (copies.convert(I64) - 1)).convert(F64)
    return cell.at_most(cells).mul_add(copies, copy).convert(I32)


@lanewise
def _differs(a: Register, b: Register) -> Register:
    return a.like(0.0).where(a.equals(b), 1.0) > 0.0


@lanewise
def _is_within(x: Register, low: Register, high: Register) -> Register:
    return (x >= low) & (x < high)


@inline
def _even_edges(index: Any, kind: float, step: float, origin: float) -> Any:
    edges = (_to_single(index * step) if kind == SINGLE else index * step) + origin
    return edges if kind == DOUBLE else _to_single(edges)


@kernel
def describe_even(edges: Any, axis: Any, first: float, last: float) -> bool:
    """Fill in `axis`; say whether the edges are those of `np.linspace(first, last)`."""
    bins, like = len(edges) - 1, full(0.0, 1, 1)
    axis[LOW], axis[HIGH], axis[BINS], axis[TOP] = edges[0], edges[-1], bins, bins - 1
    axis[ORIGIN], axis[SCALE] = first, bins / (last - first)
    for kind in (DOUBLE, ROUNDED, SINGLE):
        span = lane_value(_to_single(like + (last - first)), 0) if kind == SINGLE else last - first
        step = lane_value(_to_single(like + span / bins), 0) if kind == SINGLE else span / bins
        least = most = like
        for i in range(0, bins, LANES):
            index = as_doubles(lane_numbers(like) + i)
            given, used = load_first(edges, i, bins - i), (1 << min(bins - i, LANES)) - 1
            even = _even_edges(minimum(index, bins - 1.0), kind, step, first)
            if bit_mask(_differs(even, given)) & used:
                break
            errors = (even - first) * axis[SCALE] - minimum(index, bins - 1.0)
            least, most = minimum(errors, least), maximum(errors, most)
        else:
            slack = (bins + 1) * SLACK
            axis[KIND], axis[STEP], axis[BIAS] = kind, step, slack - row_minima(least)[0]
            return bool(0 < axis[SCALE] < math.inf and axis[BIAS] + row_maxima(most)[0] < 0.99)
    return False


@kernel
def fill_lookup(edges: Any, axis: Any, lookup: Any) -> int:
    """Fill the table; return how many edges share their entry with the one before."""
    crowded, filled = 0, 0
    for i in range(len(edges) - 1):
        x = full(edges[i], 1, 1)
        key = _bits(x) if axis[KIND] == BY_BITS else x
        entry = lane_value(_entries(_guess(key, axis[ORIGIN], axis[SCALE], 0.0, axis[TOP])), 0)
        for between in range(filled, entry):
            lookup[between, 0], lookup[between, 1] = -math.inf, max(i - 1, 0)
        lookup[entry, 0], lookup[entry, 1] = math.nan if entry < filled else edges[i], i
        crowded, filled = crowded + (entry < filled), entry + 1
    for between in range(filled, len(lookup)):
        lookup[between, 0], lookup[between, 1] = -math.inf, len(edges) - 2
    return crowded


@inline
def _search(axes: Axes, k: int, x: float) -> int:
    return _bisect(axes.edges, int(axes.numbers[k, EDGES_AT]), int(axes.numbers[k, BINS]), x)


@inline
def _search_lanes(axes: Axes, k: int, x: Any, found: Any, lanes: int, spare: Any) -> Any:
    store(spare, 0, found)
    store(spare, LANES, x)
    for lane in range(LANES):
        if lanes >> lane & 1:
            spare[lane] = _search(axes, k, spare[LANES + lane])
    return load(spare, 0, found)


@inline
def _add_axis(values: Any, count: int, axes: Axes, k: int, kind: float, work: Any) -> None:
    """Extend the cell numbers in `work[0]` by one axis; those outside become infinite."""
    axis, like = axes.numbers[k], full(0.0, 1, 1)
    origin, scale, bias, top, step = axis[ORIGIN], axis[SCALE], axis[BIAS], axis[TOP], axis[STEP]
    low, high, bins, table = axis[LOW], axis[HIGH], axis[BINS], int(axis[LOOKUP_AT])
    for i in range(0, count, LANES):
        x = load_first(values, i, LANES if count == BLOCK else count - i)
        guess = _guess(_bits(x) if kind == BY_BITS else x, origin, scale, bias, top)
        if kind < BY_VALUE:
            found = _settle(guess, x, _even_edges(guess, kind, step, origin))
        else:
            edge, index = gather_pairs(axes.lookup, (table, 0), _entries(guess))
            found = _settle(index, x, edge)
            crowded = bit_mask(_differs(edge, edge))
            if crowded:
                found = _search_lanes(axes, k, x, found, crowded, work[1])
        if k:
            found += load(work, (0, i), like) * bins
        store(work, (0, i), _unless_outside(found, x, low, high))


@inline
def _locate(
    columns: Any, start: int, count: int, axes: Axes, copies: int, work: Any, slots: Any
) -> None:
    cells, like = 1.0, full(0.0, 1, 1)
    for k in range(len(columns)):
        values, kind = columns[k][start:], axes.numbers[k, KIND]
        cells *= axes.numbers[k, BINS]
        # Constant arguments give the common cases loops of their own, free of branches.
        if count == BLOCK and kind == DOUBLE:
            _add_axis(values, BLOCK, axes, k, float(DOUBLE), work)
        elif count == BLOCK and kind == ROUNDED:
            _add_axis(values, BLOCK, axes, k, float(ROUNDED), work)
        elif count == BLOCK and kind == SINGLE:
            _add_axis(values, BLOCK, axes, k, float(SINGLE), work)
        elif count == BLOCK and kind == BY_VALUE:
            _add_axis(values, BLOCK, axes, k, float(BY_VALUE), work)
        else:
            _add_axis(values, count, axes, k, kind, work)
    for i in range(0, count, LANES):
        store(slots, i, _slots(load(work, (0, i), like), cells, float(copies), lane_numbers(like)))


@kernel
def find_slots(columns: Any, axes: Axes, work: Any, slots: Any) -> None:
    """Write each row's cell to `slots`, which has `LANES` items to spare."""
    for start in range(0, len(columns[0]), BLOCK):
        _locate(columns, start, min(BLOCK, len(columns[0]) - start), axes, 1, work, slots[start:])


@inline
def _common_cell(columns: Any, start: int, axes: Axes) -> int:
    """The cell of a whole block of rows, or -1."""
    cell = 0
    for k in range(len(columns)):
        found = _search(axes, k, columns[k][start])
        at, inside = int(axes.numbers[k, EDGES_AT]) + found, -1
        for i in range(start, start + BLOCK, LANES):
            prefetch(columns[k], i + _AHEAD)
            x = load_first(columns[k], i, LANES)
            inside &= bit_mask(_is_within(x, axes.edges[at], axes.edges[at + 1]))
        if inside != (1 << LANES) - 1:
            return -1
        cell = cell * int(axes.numbers[k, BINS]) + found
    return cell


@inline
def _add(weights: Any, row: int, slot: int, sums: Any, squares: Any) -> None:
    weight = 1 if weights is None else weights[unsigned(row)]
    sums[unsigned(slot)] += weight
    if squares is not None:
        squares[unsigned(slot)] += float(weight) ** 2


@inline
def _audit(
    columns: Any, weights: Any, start: int, count: int, axes: Axes, work: Any, audit: Any
) -> None:
    """Note what a block has below the first axis, and make `audit[1]` NaN unless it is finite."""
    farthest = full(0.0, 1, 1)
    for i in range(0, count, LANES):
        farthest = maximum(load(work, (0, i), farthest), farthest)
    if row_maxima(farthest)[0] == math.inf:
        below = poison = 0.0
        for row in range(unsigned(start), unsigned(start + count)):
            below += (columns[0][row] < axes.numbers[0, LOW]) * (
                1 if weights is None else weights[row]
            )
            for values in columns:
                poison += 0.0 * values[row]
        audit[0], audit[1] = audit[0] + below, audit[1] + poison


@kernel
def fill(
    columns: Any, weights: Any, axes: Axes, copies: int, work: Any, slots: Any, sums: Any,
    squares: Any, audit: Any,
) -> None:  # fmt: skip
    """Add rows to `sums`, and their squared weights to `squares`.

    Each slot has `copies` neighbouring sums, so that a crowded bin does not make additions wait.
    """
    total, steady = len(columns[0]), False
    for start in range(0, total, BLOCK):
        count = min(BLOCK, total - start)
        if weights is None and steady and count == BLOCK:  # Sorted or constant data.
            cell = _common_cell(columns, start, axes)
            if cell >= 0:
                sums[cell * copies] += BLOCK
                continue
        _locate(columns, start, count, axes, copies, work, slots)
        steady = work[0, 0] == work[0, count // 3] == work[0, count // 2] == work[0, count - 1]
        if audit is not None:
            _audit(columns, weights, start, count, axes, work, audit)
        whole = count - count % 8
        for first in range(0, whole, 8):
            # Memory is read while the additions run, not in a burst between them.
            for k in range(len(columns)):
                prefetch(columns[k], start + first + _AHEAD)
            if weights is not None:
                prefetch(weights, start + first + _AHEAD)
            for i in range(8):
                _add(weights, start + first + i, slots[unsigned(first + i)], sums, squares)
        for i in range(whole, count):
            _add(weights, start + i, slots[i], sums, squares)
