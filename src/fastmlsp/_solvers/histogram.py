"""A histogram as a density that is constant within each cell."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.binning import Binner
from fastmlsp._compute.blockwise import mapped
from fastmlsp._compute.ladder import Ladder
from fastmlsp._summaries.bins import Table

_ROWS_PER_TASK = 1 << 16


class CellLogs:
    """The log-densities of histograms on the same cells, which find a query's cell only once."""

    def __init__(self, tables: list[Table]) -> None:
        axes, edges = tables[0].axes, Table.edges_for(tables[0].axes, tables[0].extent)
        shape = (*tables[0].sums.shape, len(tables))
        self._logs = np.full((tables[0].sums.size + 1, len(tables)), -math.inf)
        logs = np.stack([x.sums / x.total for x in tables], -1, self._logs[:-1].reshape(shape))
        with np.errstate(divide="ignore"):
            np.log(logs, out=logs)
        for widths in np.ix_(*map(np.diff, edges)):
            logs -= np.log(widths)[..., None]
        # A growing axis has no value on its last edge, which belongs to the next cell.
        edges = [
            x if axis.edges is not None else np.append(x[:-1], np.nextafter(x[-1], -math.inf))
            for x, axis in zip(edges, axes, strict=True)
        ]
        self._binner = Binner(edges, 1 << 30)

    def __call__(self, queries: NDArray[Any]) -> Floats:
        """Of shape (queries, histograms)."""
        out = np.empty((len(queries), self._logs.shape[1]))

        def look_up(span: tuple[int, int]) -> None:
            rows, part = queries[slice(*span)], out[slice(*span)]
            slots = self._binner.slots(list(rows.T))
            self._logs.take(slots, axis=0, out=part, mode="clip")
            outside = np.flatnonzero(slots >= self._binner.cells)
            part[outside[np.isnan(rows[outside]).any(axis=1)]] = math.nan

        pool.run(look_up, pool.spans(len(queries), _ROWS_PER_TASK))
        return out


class Steps:
    def __init__(self, table: Table) -> None:
        self.table, self.edges = table, Table.edges_for(table.axes, table.extent)
        # What a growing log scale leaves outside are zeros; otherwise its place is unknown.
        self._below_at = 0.0 if table.axes[0].log and table.axes[0].edges is None else -math.inf

    @functools.cached_property
    def _logs(self) -> CellLogs:
        return CellLogs([self.table])

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        return self._logs(queries)[:, 0]

    @functools.cached_property
    def _occupied(self) -> tuple[Ladder, tuple[Indices, ...]]:
        """The weights of the cells that have any, and their bins on each axis."""
        if not (bins := np.nonzero(self.table.sums))[0].size:
            raise ValueError("There is nothing to sample: every value fell outside the range.")
        return Ladder.of_weights(self.table.sums[bins]), bins

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        (ladder, bins), out = self._occupied, np.empty((len(self.edges), count))
        chosen = ladder.choose(count, rng)
        for edges, own, values in zip(self.edges, bins, out, strict=True):
            low, high = edges.take(at := own.take(chosen)), edges[1:].take(at)
            np.add(low, (high - low) * rng.random(count), out=values)
            np.copyto(values, low, where=values >= high)  # Rounding must not reach the next bin.
        return out.T

    def _tail_at_edges(self, *, upper: bool) -> Floats:
        step = -1 if upper else 1
        weights = np.append(self.table.outside[int(not upper)], self.table.sums[::step])
        return np.minimum(np.cumsum(weights)[::step] / self.table.total, 1.0)

    def tail(self, x: NDArray[Any], *, upper: bool) -> Floats:
        edges, reached = self.edges[0], self._tail_at_edges(upper=upper)
        ladder, widths, rises = Ladder(edges), np.diff(edges), np.diff(reached)

        def interpolate(block: Floats) -> Floats:
            inside = np.clip(block, edges[0], edges[-1])
            at = ladder.below(inside)
            # From the bin's side that has less of the tail, so that small shares keep their digits.
            start = at + upper
            along = (inside - edges.take(start)) / widths.take(at)
            shares = reached.take(start) + along * rises.take(at)
            shares[(block < self._below_at) | (block == -math.inf)] = upper
            shares[block == math.inf] = not upper
            return np.minimum(shares, 1.0, out=shares)

        return mapped(interpolate, x)

    def quantile(self, shares: Floats) -> Floats:
        edges, reached = self.edges[0], self._tail_at_edges(upper=False)
        if not self.table.outside[0]:
            reached[reached == reached[-1]] = 1.0
        # Empty bins are left out, so a share that ends one bin does not start the next.
        filled = np.flatnonzero(np.diff(reached)) if reached[-1] > reached[0] else np.array([0])
        starts, lows = reached[filled], edges[filled]
        rises, widths = np.diff(reached)[filled], np.diff(edges)[filled]
        ladder = Ladder(np.append(np.nextafter(starts, 1.0), 2.0))

        def invert(block: Floats) -> Floats:
            at = ladder.below(np.maximum(block, ladder.rungs[0]))
            with np.errstate(divide="ignore", invalid="ignore"):
                along = (block - starts.take(at)) / rises.take(at)
                values = lows.take(at) + along * widths.take(at)
            values[block < reached[0]], values[block > reached[-1]] = self._below_at, math.inf
            if reached[0] == reached[-1]:  # All the weight is outside.
                values[block == reached[0]] = self._below_at if reached[0] else math.inf
            return values

        return mapped(invert, shares)
