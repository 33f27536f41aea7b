"""The fast Gauss transform: samples go to a grid, which is smoothed and read at the queries.

No FFT is used, so an error stays near the samples that caused it and can be bounded there.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.blocks import Blocks, Geometry
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cells import sort_by_group
from fastmlsp._compute.views import as_block
from fastmlsp._compute.windows import in_registers, whitening_error
from fastmlsp._kernels import gridding

_EPSILON = 2.0**-53
_LEAST_TASK_ROWS = 1 << 16
_MOST_TASK_NANOSECONDS = 1e8
_CACHED_NODES = 1 << 20
_CONVOLVED_NODES_PER_TASK = 1 << 17
_WAVE = 32


class GaussTransform:
    """Sums over batches of `(points, weights)`; the weights may be None, or have any sign.

    `evaluate` errs by at most `relative` · Σ |w| k plus the absolute error that it returns.
    """

    def __init__(
        self, geometry: Geometry, blocks: Blocks, batches: Iterable[tuple[Floats, Floats | None]]
    ) -> None:
        self.geometry, self.blocks = geometry, blocks
        windows, axes = geometry.windows, geometry.axes
        self._spread, self._gather = map(in_registers, (windows.spread, windows.gather))
        self._grid = aligned((len(blocks), geometry.block_nodes), zeroed=True)
        farthest = (np.abs(blocks.set.keys).max() + 1) * geometry.cells * windows.spacing
        moved = axes * whitening_error(geometry.amplification, float(farthest))
        split = moved > windows.relative / 50
        self._scratch = functools.partial(geometry.scratch, split=split)
        self._parts = gridding.PARTS[axes]
        self._mass = np.zeros(len(blocks))
        # A sum of n terms errs by up to n ulps, so tight tolerances need short ones.
        self._longest = int(
            min(windows.relative / (8 * _EPSILON), _MOST_TASK_NANOSECONDS / geometry.point_cost())
        )
        additions, total = self._longest + 1000, 0.0
        for points, weights in batches:
            self.in_rim = np.empty(len(points), np.bool_)
            """Which points of the last batch lie outside the core blocks."""
            additions += self._add(as_block(points), None if weights is None else as_block(weights))
            total += len(points) if weights is None else float(np.abs(weights).sum())
        self._smooth()

        self.relative = (
            (1 + windows.relative) ** axes - 1 + additions * _EPSILON + (0 if split else moved)
        )
        absolute = axes * windows.absolute * (1 + windows.relative + windows.absolute) ** axes
        beyond = total * math.exp(-((geometry.cells * windows.spacing) ** 2) / 2)
        self._slack = np.full(len(blocks) + 1, math.inf)
        near = self._mass[blocks.neighbours].sum(axis=0)
        self._slack[1 : 1 + blocks.active] = absolute * near + beyond
        self.core_mass = float(self._mass[blocks.core].sum())

    @property
    def nbytes(self) -> int:
        return self._grid.nbytes

    @property
    def queries_per_task(self) -> int:
        # A grid too large for the cache is read in order, and each task reads all of it.
        return _LEAST_TASK_ROWS * (1 if self.geometry.axes < 3 else 4)

    def evaluate(self, queries: Floats) -> tuple[Floats, Floats]:
        """Return the sums and their absolute errors, which are infinite off the grid."""
        values, errors = np.empty(len(queries)), np.empty(len(queries))
        self._gather_into(queries, self._slack, values, errors)
        return values, errors

    def evaluate_within(self, queries: Floats, tolerance: float, out: Floats) -> None:
        """Write the sums whose absolute error is below `tolerance` of them, and NaN for the rest."""
        self._gather_into(queries, self._slack / tolerance, out, None)

    def evaluate_unchecked(self, queries: Floats, out: Floats) -> None:
        """Write the sums, whose errors the caller knows from another transform on these blocks."""
        self._gather_into(queries, np.full_like(self._slack, -math.inf), out, None)

    def _gather_into(self, queries: Floats, slack: Floats, values: Floats, errors: Any) -> None:
        geometry, order = self.geometry, None
        if geometry.axes == 3 and len(queries) > 16 * len(self.blocks):
            order, _ = sort_by_group(self._places(queries), len(self.blocks) * self._parts)
        gridding.gather(
            queries, order, geometry.layout, self.blocks.set.table, self._gather,
            self._scratch(), self._grid.reshape(-1), slack, values, errors,
        )  # fmt: skip

    def _places(self, points: Floats, out: NDArray[Any] | None = None) -> NDArray[Any]:
        out = np.empty(len(points), np.int32) if out is None else out
        geometry = self.geometry
        gridding.find_places(points, geometry.layout, self.blocks.set.table, self._scratch(), out)
        return out

    def _add(self, points: Floats, weights: Floats | None) -> int:
        """Spread a batch, and return the number of tasks that it took."""
        is_rim = np.append(True, ~self.blocks.core)

        def spread(rows: slice | Indices, slots: slice, private: bool) -> tuple[slice, Any, Any]:
            part, order = (rows, None) if isinstance(rows, slice) else (slice(None), rows)
            grid = aligned(self._grid[slots].shape, zeroed=True) if private else self._grid[slots]
            mass = np.zeros(len(grid))
            gridding.spread(
                points[part], None if weights is None else weights[part], order,
                self.geometry.layout, self.blocks.set.table, self._spread, self._scratch(),
                slots.start, grid.reshape(-1), mass, is_rim, self.in_rim[part],
            )  # fmt: skip
            return slots, grid if private else None, mass

        per_copy = min(self._longest, max(_LEAST_TASK_ROWS, self._grid.size, len(points) // 32))
        if self._grid.size <= _CACHED_NODES:
            every = slice(0, len(self.blocks))
            spans = pool.spans(len(points), per_copy)
            tasks: list[Any] = [(slice(*span), every, span[0] > 0) for span in spans]
        else:
            tasks = self._tasks_by_block(points)
        for first in range(0, len(tasks), _WAVE):
            for slots, grid, mass in pool.run(lambda x: spread(*x), tasks[first : first + _WAVE]):
                self._mass[slots] += mass
                if grid is not None:
                    self._grid[slots] += grid
        return len(tasks)

    def _tasks_by_block(self, points: Floats) -> list[tuple[Indices, slice, bool]]:
        """Sort rows by block. A task owns whole blocks, or works on a copy of one that is split."""
        places, parts = np.empty(len(points), np.int32), self._parts
        spans = [slice(*span) for span in pool.spans(len(points), 2 * _LEAST_TASK_ROWS)]
        pool.run(lambda rows: self._places(points[rows], places[rows]), spans)
        order, starts = sort_by_group(places, len(self.blocks) * parts)
        starts = starts[::parts]
        self.in_rim[order[: starts[0]]] = True
        tasks, begin, longest = [], int(starts[0]), min(self._longest, _LEAST_TASK_ROWS // 2)
        while begin < len(order):
            first = int(places[order[begin]]) // parts
            private = begin > starts[first]
            end = min(begin + longest, int(starts[first + 1 if private else -1]))
            last = int(places[order[end - 1]]) // parts
            tasks.append((order[begin:end], slice(first, last + 1), bool(private)))
            begin = end
        return tasks

    def _smooth(self) -> None:
        geometry, blocks, side = self.geometry, self.blocks, self.geometry.side
        filled, active = self._mass > 0, np.arange(len(blocks)) < blocks.active
        for axis in range(geometry.axes):
            needed = functools.reduce(blocks.spread_along, range(axis + 1, geometry.axes), active)
            wanted = needed & blocks.spread_along(filled, axis)
            slots, runs = blocks.runs(wanted | (filled & blocks.spread_along(wanted, axis)), axis)
            self._convolve(
                self._grid.reshape(len(blocks), side**axis, side, -1), slots, runs, filled, wanted
            )
            filled = wanted

    def _convolve(
        self, grid: Floats, slots: Indices, runs: Indices, filled: Any, wanted: Any
    ) -> None:
        geometry, side, taps = self.geometry, self.geometry.side, self.geometry.windows.taps
        step = 1 if grid.shape[3] == 1 else side
        strips = geometry.block_nodes // (side * step)

        def convolve(span: tuple[int, int]) -> None:
            some = runs[span[0] : span[1] + 1]
            nodes = int(np.diff(some).max()) * geometry.cells + side + len(taps)
            line = aligned((nodes * step + gridding.STRIP,), zeroed=True)
            result = aligned((side * step + gridding.STRIP,))
            gridding.convolve(
                grid, slots, some, filled, wanted, geometry.cells, side, taps, strips, line, result
            )

        nodes_per_run = len(slots) * geometry.block_nodes // (len(runs) - 1) + 1
        pool.run(convolve, pool.spans(len(runs) - 1, _CONVOLVED_NODES_PER_TASK // nodes_per_run))
