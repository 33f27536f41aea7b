"""Cells that stand for their samples through moments, and that coarsen and merge exactly."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, checked_array
from fastmlsp._compute import pool
from fastmlsp._compute.cells import CellSet, sort_by_group
from fastmlsp._compute.raster import points_of
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels import lattice
from fastmlsp._kernels.lattice import ORDER

type Weighted = tuple[Floats, Floats | None]

_ROWS_PER_TASK = 1 << 17
_NODES = chebyshev.chebpts1(ORDER)


def cell_bytes(axes: int) -> int:
    return 8 * (ORDER**axes + axes)


def _keys(points: Floats, exponents: Indices) -> Indices:
    keys = np.empty(points.shape[::-1], np.int64)
    lattice.cell_keys(as_block(points), np.ldexp(1.0, -exponents), keys)
    return keys


def cell_keys(points: Floats, exponents: Indices) -> Indices:
    """The cells, of shape (axes, n), of those points that have one."""
    keys = _keys(points, exponents)
    if keys.min(initial=0) == lattice.NO_CELL:
        return keys[:, (keys != lattice.NO_CELL).all(axis=0)]
    return keys


def _halving(side: int) -> Floats:
    """Takes the moments of t to those of (t + side) / 2."""
    rows = [[math.comb(i, j) * side ** (i + j) / 2**i for j in range(ORDER)] for i in range(ORDER)]
    return np.array(rows)


@dataclass(frozen=True)
class Lattice:
    exponents: Indices
    """Cells are 2**exponents wide."""
    keys: Indices
    """(axes, cells): a cell starts at its key times the width."""
    moments: Floats
    """(cells, ORDER**axes)."""

    @classmethod
    def empty(cls, exponents: Indices) -> Lattice:
        axes = len(exponents)
        return cls(exponents, np.empty((axes, 0), np.int64), np.empty((0, ORDER**axes)))

    def checked(self, axes: int) -> Lattice:
        """For one that comes from a file."""
        checked_array(self.exponents, axes, dtype=np.int64)
        checked_array(self.keys, axes, len(self), dtype=np.int64)
        checked_array(self.moments, len(self), ORDER**axes)
        return self

    def __len__(self) -> int:
        return len(self.moments)

    @property
    def nbytes(self) -> int:
        return len(self) * cell_bytes(len(self.exponents))

    @property
    def widths(self) -> Floats:
        return np.ldexp(1.0, self.exponents)

    @property
    def masses(self) -> Floats:
        return self.moments[:, 0]

    def centres(self, origin: Floats | float = 0.0) -> Floats:
        return np.ascontiguousarray((self.keys.T * self.widths - origin) + self.widths / 2)

    def middle(self) -> Floats:
        """A corner amid the cells, from which to measure nodes that an offset would round."""
        return np.partition(self.keys, len(self) // 2, axis=1)[:, len(self) // 2] * self.widths

    def subset(self, cells: Any) -> Lattice:
        return Lattice(self.exponents, self.keys[:, cells], self.moments[cells])

    def _mapped(
        self, axis: int, matrices: Floats, choices: Indices, targets: CellSet | None
    ) -> Floats:
        out = np.zeros((len(self if targets is None else targets), self.moments.shape[1]))
        shape = (-1, ORDER**axis, ORDER, ORDER ** (len(self.keys) - 1 - axis))
        places = np.arange(len(self)) if targets is None else targets.numbers
        source = as_block(self.moments).reshape(shape)
        lattice.map_moments(source, matrices, choices, places, out.reshape(shape))
        return out

    def coarsened(self, exponents: Indices) -> Lattice:
        result, halvings = self, np.array([_halving(-1), _halving(1)])
        for axis in np.repeat(np.arange(len(exponents)), exponents - self.exponents).tolist():
            step = (np.arange(len(exponents)) == axis).astype(np.int64)
            parents = CellSet(result.keys >> step[:, None])
            moments = result._mapped(axis, halvings, result.keys[axis] & 1, parents)
            result = Lattice(result.exponents + step, parents.keys, moments)
        return result

    def merged(self, other: Lattice) -> Lattice:
        exponents = np.maximum(self.exponents, other.exponents)
        ours, theirs = self.coarsened(exponents), other.coarsened(exponents)
        result, cells = ours._widened(theirs.keys)
        result.moments[cells.numbers[len(ours) :]] += theirs.moments
        return result

    def _widened(self, keys: Indices) -> tuple[Lattice, CellSet]:
        """A copy that also has the cells `keys`."""
        cells = CellSet(np.hstack([self.keys, keys]))
        moments = np.zeros((len(cells), self.moments.shape[1]))
        spans = [slice(*span) for span in pool.spans(len(self), 1 << 14)]
        pool.run(lambda rows: np.copyto(moments[rows], self.moments[rows]), spans)
        return Lattice(self.exponents, cells.keys, moments), cells

    def marginal(self, axes: list[int]) -> Lattice:
        count = len(self.exponents)
        others = [k for k in range(count) if k not in axes]
        tensors = self.moments.reshape(-1, *[ORDER] * count)
        kept = tensors.transpose(0, *(k + 1 for k in axes + others))
        cells = CellSet(self.keys[axes])
        moments = np.zeros((len(cells), ORDER ** len(axes)))
        np.add.at(moments, cells.numbers, kept.reshape(len(self), moments.shape[1], -1)[:, :, 0])
        return Lattice(self.exponents[axes], cells.keys, moments)

    def absorbing(self, keys: Indices, batches: list[Weighted]) -> tuple[Lattice, Weighted]:
        """Add the cells `keys`, then the points that lie in any cell; return the other points too."""
        result, cells = self._widened(keys)
        left = [result._absorb(cells, as_block(points), weights) for points, weights in batches]
        starts = np.cumsum([0, *map(len, left)])
        loose = np.empty((starts[-1], len(self.exponents)))
        loose_weights = np.ones(len(loose)) if any(w is not None for _, w in batches) else None
        for (points, weights), rows, start in zip(batches, left, starts, strict=False):
            loose[start : start + len(rows)] = pick(points, rows)
            if weights is not None and loose_weights is not None:
                loose_weights[start : start + len(rows)] = weights[rows]
        used = result.masses > 0
        return result if used.all() else result.subset(used), (loose, loose_weights)

    def add_cells(self, finer: Lattice) -> None:
        """Add, in place, cells that all lie within these."""
        finer = finer.coarsened(self.exponents)
        self.moments[CellSet(self.keys).find(finer.keys)] += finer.moments

    def add_points(self, points: Floats, weights: Floats) -> Indices:
        """Add, in place, the points that lie in a cell; return the places of the others."""
        return self._absorb(CellSet(self.keys), as_block(points), weights)

    def _absorb(self, cells: CellSet, points: Floats, weights: Floats | None) -> Indices:
        axes, inverse = len(self.exponents), tuple((1 / self.widths).tolist())
        weights = None if weights is None else as_block(weights)
        slots: NDArray[Any] = np.empty(len(points), np.int32)

        def find(span: tuple[int, int]) -> None:
            slots[slice(*span)] = cells.find(_keys(points[slice(*span)], self.exponents))

        def add(rows: Indices) -> None:
            powers = np.empty((axes, ORDER))
            lattice.add_moments(points, weights, rows, slots, inverse, powers, self.moments)

        pool.run(find, pool.spans(len(points), _ROWS_PER_TASK // 4))
        # Sorting by runs of cells is enough to keep their moments in cache and to one thread.
        shift = (len(self) >> 9).bit_length()
        order, starts = sort_by_group(slots >> shift, (len(self) >> shift) + 1)
        wanted = np.arange(starts[0], len(order), _ROWS_PER_TASK)
        cuts = np.unique(np.append(starts[np.searchsorted(starts, wanted)], len(order)))
        pool.run(add, np.split(order, cuts)[1:-1])
        return order[: starts[0]].copy()

    def mean_offsets(self) -> Floats:
        """From each cell's centre to its centroid."""
        firsts = ORDER ** np.arange(len(self.exponents))[::-1]
        return self.moments[:, firsts] / self.masses[:, None] * (self.widths / 2)

    def within_scatter(self) -> Floats:
        """Σ w (x - centroid)(x - centroid)ᵀ over all cells."""
        firsts = ORDER ** np.arange(len(self.exponents))[::-1]
        seconds = self.moments[:, firsts[:, None] + firsts].sum(axis=0)
        offsets = self.mean_offsets()
        return (
            seconds * np.outer(self.widths, self.widths) / 4 - (offsets.T * self.masses) @ offsets
        )

    def nodes(self, origin: Floats) -> tuple[Floats, Floats]:
        """Chebyshev nodes, less `origin`, with weights of either sign that have the cells' moments."""
        axes, result = len(self.exponents), self
        to_weights = np.linalg.inv(np.vander(_NODES, increasing=True).T)[None].astype(
            np.float64, order="C"
        )
        for axis in range(axes):
            weights = result._mapped(axis, to_weights, np.zeros(len(self), np.int64), None)
            result = Lattice(self.exponents, self.keys, weights)
        offsets = points_of([_NODES] * axes)
        points = self.centres(origin)[:, None, :] + offsets * (self.widths / 2)
        return points.reshape(-1, axes), result.moments.reshape(-1)
