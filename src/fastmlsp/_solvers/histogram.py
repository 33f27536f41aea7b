"""A histogram as a density that is constant within each cell."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.binning import Binner
from fastmlsp._summaries.bins import Table

_ROWS_PER_TASK = 1 << 16


class Steps:
    """`total` is all the weight, outside the edges too."""

    def __init__(self, table: Table) -> None:
        self.table, self.edges = table, Table.edges_for(table.axes, table.extent)
        self.total = float(table.sums.sum() + table.outside.sum())
        # What a growing log scale leaves outside are zeros; otherwise its place is unknown.
        self._below_at = 0.0 if table.axes[0].log and table.axes[0].edges is None else -math.inf

    @functools.cached_property
    def _lookup(self) -> tuple[Binner, Floats]:
        with np.errstate(divide="ignore"):
            logs = np.log(self.table.sums / self.total)
        for widths in np.ix_(*map(np.diff, self.edges)):
            logs -= np.log(widths)
        # A growing axis has no value on its last edge, which belongs to the next cell.
        edges = [
            x if axis.edges is not None else np.append(x[:-1], np.nextafter(x[-1], -math.inf))
            for x, axis in zip(self.edges, self.table.axes, strict=True)
        ]
        return Binner(edges, 1 << 30), np.append(logs, -math.inf)

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        (binner, logs), out = self._lookup, np.empty(len(queries))

        def look_up(span: tuple[int, int]) -> None:
            rows, part = queries[slice(*span)], out[slice(*span)]
            slots = binner.slots(list(rows.T))
            logs.take(slots, out=part, mode="clip")
            outside = np.flatnonzero(slots >= binner.cells)
            part[outside[np.isnan(rows[outside]).any(axis=1)]] = math.nan

        pool.run(look_up, pool.spans(len(queries), _ROWS_PER_TASK))
        return out

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        cells = np.flatnonzero(sums := self.table.sums.reshape(-1))
        if not len(cells):
            raise ValueError("There is nothing to sample: every value fell outside the range.")
        chosen = rng.choice(cells, count, p=sums[cells] / sums.sum())
        places = zip(self.edges, np.unravel_index(chosen, self.table.sums.shape), strict=True)
        columns = [
            np.minimum(rng.uniform(x[at], x[at + 1]), np.nextafter(x[at + 1], -math.inf))
            for x, at in places
        ]
        return np.column_stack(columns)

    def _tail_at_edges(self, *, upper: bool) -> Floats:
        step = -1 if upper else 1
        weights = np.append(self.table.outside[int(not upper)], self.table.sums[::step])
        return np.minimum(np.cumsum(weights)[::step] / self.total, 1.0)

    def tail(self, x: Floats, *, upper: bool) -> Floats:
        shares = np.interp(x, self.edges[0], self._tail_at_edges(upper=upper))
        shares[(x < self._below_at) | (x == -math.inf)], shares[x == math.inf] = upper, not upper
        return shares

    def quantile(self, shares: Floats) -> Floats:
        edges, reached = self.edges[0], self._tail_at_edges(upper=False)
        if not self.table.outside[0]:
            reached[reached == reached[-1]] = 1.0
        end = np.searchsorted(reached, np.maximum(shares, np.nextafter(reached[0], 1.0)))
        end = np.clip(end, 1, len(edges) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            along = (shares - reached[end - 1]) / (reached[end] - reached[end - 1])
            values = edges[end - 1] + along * (edges[end] - edges[end - 1])
        values[shares < reached[0]], values[shares > reached[-1]] = self._below_at, math.inf
        return values
