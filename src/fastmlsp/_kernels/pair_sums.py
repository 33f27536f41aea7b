"""Sums of a density kernel over pairs of samples and queries.

A query's sum is kept as `total * 2**-shift`. Terms are first added at the shift that the query
already has, which nearly always works; only a total that leaves the safe range pays for finding
a better one. So far tails are exact without a pass for the maximum in the usual case.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.local import add_terms
from fastmlsp._kernels.moves import column, load, store
from fastmlsp._kernels.panels import PANEL, PANEL_REGISTERS, Panels, panel_of
from fastmlsp._kernels.profiles import add_exp2, finish, start, step
from fastmlsp._kernels.tile import full, lane_numbers, minimum, row_minima, row_sums

QUERY_ROWS = 4
"""Queries that share each load of samples."""

RUN_PANELS = 64
"""The most panels whose terms are kept at once."""

_SAFE = 2.0**500
_CHUNK_BYTES = 1 << 17  # Stays in the L2 cache of any CPU while the queries pass over it.
_CHUNK_PANELS = 256  # Bounds the length of a serial sum, and so its rounding.


class Sums(NamedTuple):
    """The running sum of each query."""

    total: Any
    shift: Any  # None for the compact kernels, whose terms do not underflow.
    skip: Any  # The place of a sample that each query leaves out, or None.
    local: Any = None  # A `Local`, where the terms are to weight values.
    terms: Any = None  # With it, (RUN_PANELS, QUERY_ROWS * PANEL): room for the terms of one run.


@inline
def energies_of(
    profile: Any, samples: Panels, panel: int, queries: Panels, query: int, skip: Any, shape: Any
) -> Any:
    """The energies between one panel and as many queries as the tile `shape` has rows."""
    group, lane = np.uint64(query) // PANEL, np.uint64(query) % PANEL
    weight = load(samples.weight, (panel, 0), shape)
    total = start(profile, weight, shape)
    for k in range(samples.high.shape[1]):
        x, q = (panel, k, 0), (group, k, lane)
        total = step(
            profile, total, load(samples.high, x, shape), column(queries.high, q, shape),
            load(samples.low, x, shape), column(queries.low, q, shape),
        )  # fmt: skip
    lanes = lane_numbers(shape)
    if skip is None:
        return finish(profile, total, weight, lanes, None)
    return finish(profile, total, weight, lanes, column(skip, query, shape) - panel * PANEL)


@inline
def _add_kept(total: Any, exponent: Any, terms: Any, place: int, zero: Any) -> Any:
    if terms is None:
        return add_exp2(total, exponent)
    term = add_exp2(zero, exponent)
    store(terms, (place, 0), term)
    return total + term


@inline
def _shifted_sums(
    profile: Any, samples: Panels, first: int, last: int, queries: Panels, query: int,
    skip: Any, shift: Any, terms: Any, shape: Any,
) -> Any:  # fmt: skip
    total = shape
    if shift is None:
        for panel in range(first, last):
            total += energies_of(profile, samples, panel, queries, query, skip, shape)
        return row_sums(total)
    shifts = column(shift, query, shape)
    energy = energies_of(profile, samples, first, queries, query, skip, shape)
    for panel in range(first + 1, last):
        # Running one panel ahead halves the chain of dependent instructions in flight.
        ahead = energies_of(profile, samples, panel, queries, query, skip, shape)
        total, energy = _add_kept(total, shifts - energy, terms, panel - 1 - first, shape), ahead
    return row_sums(_add_kept(total, shifts - energy, terms, last - 1 - first, shape))


@inline
def _settle(
    profile: Any, samples: Panels, first: int, last: int, queries: Panels, query: int,
    sums: Sums, shift: Any, local: Any, row: int, part: float,
) -> None:  # fmt: skip
    """Add `part`, a query's sum over panels `first:last`, redoing it if the shift did not suit."""
    before = sums.total[query]
    if shift is not None and not 1 / _SAFE < before + part < _SAFE:
        least = panel_of(math.inf)
        for panel in range(first, last):
            energy = energies_of(profile, samples, panel, queries, query, sums.skip, least)
            least = minimum(energy, least)
        better = row_minima(least)[0]
        if better == math.inf:
            return
        before *= 2.0 ** min(better - shift[query], 0.0)
        # The terms of row 0, which comes first, are no longer needed.
        shift[query], row, one_row = better, 0, panel_of(0.0)
        part = _shifted_sums(
            profile, samples, first, last, queries, query, sums.skip, shift, sums.terms, one_row
        )[0]
    sums.total[query] = before + part
    if local is not None:
        add_terms(local, sums.terms, row * PANEL, first, last, query, before, part)


@inline
def add_panels(
    profile: Any, samples: Panels, first: int, last: int, queries: Panels, query: int,
    sums: Sums, shape: Any,
) -> None:  # fmt: skip
    """Add panels `first:last` to the sums of as many queries as the zero tile `shape` has rows."""
    parts = _shifted_sums(
        profile, samples, first, last, queries, query, sums.skip, sums.shift, sums.terms, shape
    )
    for row in range(len(parts)):
        _settle(
            profile, samples, first, last, queries, query + row, sums, sums.shift, sums.local, row,
            parts[row],
        )  # fmt: skip


@kernel
def add_all_pairs(
    profile: Any, samples: Panels, first: int, last: int, queries: Panels, sums: Sums
) -> None:
    """Add sample panels `first:last` to the sums, which are those of the first queries."""
    end = len(sums.total)
    longest = _CHUNK_PANELS if sums.terms is None else RUN_PANELS
    chunk = max(1, min(longest, _CHUNK_BYTES // samples.high.strides[0]))
    tiled = end - end % QUERY_ROWS
    for low in range(first, last, chunk):
        high = min(low + chunk, last)
        for query in range(0, tiled, QUERY_ROWS):
            shape = full(0.0, QUERY_ROWS, PANEL_REGISTERS)
            add_panels(profile, samples, low, high, queries, query, sums, shape)
        for query in range(tiled, end):
            add_panels(profile, samples, low, high, queries, query, sums, panel_of(0.0))


@kernel
def merge_logs(total: Any, shift: Any, offset: float, out: Any) -> None:
    """Write `offset` plus the natural logarithm of each query's sums over axis 0."""
    for query in range(len(out)):
        least = 0.0
        if shift is not None:
            least = math.inf
            for part in range(len(total)):
                if total[part, query] > 0.0:
                    least = min(least, shift[part, query])
        whole = 0.0
        for part in range(len(total)):
            if shift is None or shift[part, query] == least:
                whole += total[part, query]
            elif total[part, query] > 0.0:
                whole += 2.0 ** (np.log2(total[part, query]) + (least - shift[part, query]))
        out[query] = np.log(whole) - least * math.log(2.0) + offset
