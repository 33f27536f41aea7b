"""Linear and quadratic scores of rows, and posteriors from them, in one read of the rows.

A matrix comes in *strips* of shape (rows, TILE_ROWS), so that it is read in the order of memory.
"""

import math
from typing import Any

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.elementary import exp
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import column, load, load_first, prefetch, store, store_transposed
from fastmlsp._kernels.panels import PANEL, PANEL_REGISTERS, panel_of
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.scatter import TILE_ROWS
from fastmlsp._kernels.tile import full, lanewise, maximum, mul_add, row_sums

SCORES, POSTERIORS, LOG_POSTERIORS, BEST, HIGHEST = range(5)
"""What to write for each row. The last two are the index of the highest score, and that score."""


@inline
def read_panel(rows: Any, shifts: Any, start: int, count: int, panel: Any, square: Any) -> None:
    """Transpose rows into `panel`, repeating the last of `count` to fill it.

    Column k starts at row `shifts[k]`, which is zero unless the columns are contiguous.
    """
    columns = rows.shape[1]
    if start + PANEL <= count and rows.strides[0] == rows.itemsize:
        for k in range(columns):
            first = start + shifts[k]
            for lane in range(0, PANEL, LANES):
                prefetch(rows, (first + 4 * PANEL + lane, k))
                store(panel, (k, lane), load_first(rows, (first + lane, k), LANES))
    elif start + PANEL <= count and rows.strides[1] == rows.itemsize:
        for lane in range(0, PANEL, LANES):
            for k in range(0, columns, LANES):
                for i in range(LANES):
                    prefetch(rows, (start + 2 * PANEL + lane + i, k))
                    store(square, (i, 0), load_first(rows, (start + lane + i, k), columns - k))
                store_transposed(panel, (k, lane), PANEL, square)
    else:
        for lane in range(unsigned(PANEL)):
            row = min(start + int64(lane), count - 1)
            for k in range(unsigned(columns)):
                panel[k, lane] = rows[unsigned(row + shifts[k]), k]


@inline
def _project(
    panel: Any, centre: Any, strips: Any, bias: Any, j: int, first: int, shape: Any
) -> Any:
    """Outputs j and on of (x - centre) @ matrix + bias, whose rows before `first` are zero."""
    total, strip = shape + column(bias, j, shape), unsigned(j) // unsigned(TILE_ROWS)
    for k in range(unsigned(first), unsigned(len(centre))):
        centred = load(panel, (k, 0), shape) - centre[k]
        total = mul_add(centred, column(strips, (strip, k, 0), shape), total)
    return total


@inline
def project(panel: Any, centre: Any, matrix: Any, bias: Any, count: int, scores: Any) -> None:
    """Write `count` outputs of (x - centre) @ matrix + bias."""
    if count <= 2:
        pair = full(0.0, 2, PANEL_REGISTERS)
        store(scores, (0, 0), _project(panel, centre, matrix, bias, 0, 0, pair))
    for j in range(0, count if count > 2 else 0, TILE_ROWS):
        shape = full(0.0, TILE_ROWS, PANEL_REGISTERS)
        store(scores, (j, 0), _project(panel, centre, matrix, bias, j, 0, shape))


@lanewise
def inverse(x: Register) -> Register:
    return x.like(1.0) / x


@lanewise
def if_equal(a: Register, b: Register, value: Register, otherwise: Register) -> Register:
    return value.where(a.equals(b), otherwise)


@inline
def write_panel(scores: Any, count: int, mode: int, start: int, square: Any, out: Any) -> Any:
    """Write a panel's `count` scores as `mode` asks; return zeros, or NaN for rows in doubt."""
    top, poison, lanes = panel_of(-math.inf), panel_of(0.0), min(PANEL, len(out) - start)
    for j in range(count):
        score = load(scores, (j, 0), top)
        top, poison = maximum(score, top), mul_add(score, 0.0, poison)
    if mode == HIGHEST:
        store(scores, (0, 0), top)
        count = 1
    elif mode == BEST:
        best = panel_of(0.0)
        for j in range(count - 1, -1, -1):  # Of equals, the first wins.
            best = if_equal(load(scores, (j, 0), top), top, float(j), best)
        store(scores, (0, 0), best)
        count = 1
    elif mode != SCORES:
        # The highest score's share, which is one, is kept apart so that log1p sees the rest.
        rest, further_tops = panel_of(0.0), panel_of(-1.0)
        for j in range(count):
            shifted = load(scores, (j, 0), top) - top
            share = if_equal(shifted, 0.0, 1.0, exp(shifted))
            rest += if_equal(shifted, 0.0, 0.0, share)
            further_tops += if_equal(shifted, 0.0, 1.0, 0.0)
            store(scores, (j, 0), share if mode == POSTERIORS else shifted)
        rest += further_tops
        store(scores, (count, 0), inverse(rest + 1.0) if mode == POSTERIORS else rest)
        for lane in range(PANEL if mode == LOG_POSTERIORS else 0):
            scores[count, lane] = math.log1p(scores[count, lane])
        total = load(scores, (count, 0), top)
        for j in range(count):
            score = load(scores, (j, 0), top)
            store(scores, (j, 0), score * total if mode == POSTERIORS else score - total)
    whole = count - count % LANES if lanes == PANEL else 0
    for lane in range(0, PANEL, LANES):
        for j in range(0, whole, LANES):
            for i in range(LANES):
                store(square, (i, 0), load_first(scores, (j + i, lane), LANES))
            store_transposed(out, (start + lane, j), count, square)
    for j in range(unsigned(whole), unsigned(count)):
        for lane in range(unsigned(lanes)):
            out[unsigned(start) + lane, j] = scores[j, lane]
    return poison


@kernel
def linear(
    rows: Any, shifts: Any, centre: Any, matrix: Any, bias: Any, count: int, mode: int, panel: Any,
    scores: Any, square: Any, out: Any,
) -> bool:  # fmt: skip
    """Score by (x - centre) @ matrix + bias; say whether all scores were finite."""
    poison = panel_of(0.0)
    for start in range(0, len(out), PANEL):
        read_panel(rows, shifts, start, len(out), panel, square)
        project(panel, centre, matrix, bias, count, scores)
        poison += write_panel(scores, count, mode, start, square, out)
    return bool(row_sums(poison)[0] == 0.0)


@kernel
def quadratic(
    rows: Any, shifts: Any, centres: Any, matrices: Any, biases: Any, constants: Any, mode: int,
    panel: Any, scores: Any, square: Any, out: Any,
) -> bool:  # fmt: skip
    """Score class c by constants[c] - |(x - centres[c]) @ matrices[c] + biases[c]|².

    Each matrix is lower triangular, or the single row of a diagonal.
    """
    poison, count, columns = panel_of(0.0), len(centres), rows.shape[1]
    for start in range(0, len(out), PANEL):
        read_panel(rows, shifts, start, len(out), panel, square)
        for c in range(count):
            total, centre, matrix, bias = panel_of(0.0), centres[c], matrices[c], biases[c]
            if matrix.shape[1] == 1:
                for k in range(unsigned(columns)):
                    scale = matrix[k // unsigned(TILE_ROWS), 0, k % unsigned(TILE_ROWS)]
                    z = mul_add(load(panel, (k, 0), total) - centre[k], scale, bias[k])
                    total = mul_add(z, z, total)
            else:
                for j in range(0, columns, TILE_ROWS):
                    shape = full(0.0, TILE_ROWS, PANEL_REGISTERS)
                    store(scores, (count, 0), _project(panel, centre, matrix, bias, j, j, shape))
                    for row in range(TILE_ROWS):
                        z = load(scores, (count + row, 0), total)
                        total = mul_add(z, z, total)
            store(scores, (c, 0), constants[c] - total)
        poison += write_panel(scores, count, mode, start, square, out)
    return bool(row_sums(poison)[0] == 0.0)


@kernel
def given(rows: Any, shifts: Any, mode: int, scores: Any, square: Any, out: Any) -> None:
    """Take the rows themselves for the scores."""
    for start in range(0, len(out), PANEL):
        read_panel(rows, shifts, start, len(out), scores, square)
        write_panel(scores, rows.shape[1], mode, start, square, out)
