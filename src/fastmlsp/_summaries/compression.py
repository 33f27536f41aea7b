"""Fit samples into a memory budget: crowded cells keep moments, and sparse ones their points."""

from __future__ import annotations

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.cells import CellSet
from fastmlsp._compute.cloud import pick
from fastmlsp._compute.lattice import Lattice, cell_bytes, cell_keys

Batches = list[tuple[Floats, Floats | None]]

_FULL = 0.75  # The rest of the budget collects new rows between compressions.
_LEAST_HITS = 3
_SURVEY_ALL_BELOW = 1 << 16
_EXPONENTS = (-1000, 1000)


class _Census:
    """How a sample of the points, and the cells so far, fall on a lattice."""

    def __init__(self, batches: Batches, lattice: Lattice | None) -> None:
        axes = batches[0][0].shape[1]
        self.rows = sum(len(points) for points, _ in batches)
        self.point_bytes = 8 * (axes + any(weights is not None for _, weights in batches))
        self.break_even = cell_bytes(axes) / self.point_bytes
        small = self.rows < _SURVEY_ALL_BELOW
        self.stride = 1 if small else max(1, int(self.break_even / _LEAST_HITS))
        rng = np.random.default_rng(self.rows)  # Regular steps could miss a periodic signal.
        some = []
        for points, _ in batches:
            starts = np.arange(0, len(points) - self.stride + 1, self.stride)
            some.append(pick(points, starts + rng.integers(self.stride, size=len(starts))))
        self.points, self.lattice = np.concatenate(some), lattice

    def crowded(self, exponents: Indices) -> tuple[Indices, float]:
        """The cells to have, and an estimate of the bytes that they and the other points take."""
        keys, old = cell_keys(self.points, exponents), 0
        if self.lattice is not None:
            shifts = np.minimum(exponents - self.lattice.exponents, 63)[:, None]
            keys, old = np.hstack([self.lattice.keys >> shifts, keys]), len(self.lattice)
        cells = CellSet(keys)
        rows = np.bincount(cells.numbers[old:], minlength=len(cells)) * self.stride
        crowded = rows + self.stride / 2 >= self.break_even
        crowded[cells.numbers[:old]] = True
        loose = max(0, self.rows - int(rows[crowded].sum()))
        size = int(crowded.sum()) * cell_bytes(len(exponents)) + loose * self.point_bytes
        return cells.keys[:, crowded], size

    def spreads(self) -> Floats:
        """A scale for each axis that outliers do not move and that is never zero."""
        points = self.points[:: len(self.points) // 4096 + 1]
        if self.lattice is not None and len(self.lattice):
            centres = self.lattice.subset(slice(0, None, len(self.lattice) // 4096 + 1)).centres()
            points = np.vstack([points, centres])
        low, high = np.quantile(points / 2, [0.1, 0.9], axis=0)
        return np.where(high > low, high - low, np.abs(points).max(axis=0) * 2.0**-30 + 1e-290)


def _coarser(exponents: Indices, scales: Floats) -> Indices:
    """Double the cells along the axis where they are finest for its scale."""
    result = exponents.copy()
    result[np.argmin(exponents - np.log2(scales))] += 1
    return result


def _finest_start(census: _Census, scales: Floats, budget: float) -> Indices:
    """A lattice just too fine for the budget, or as fine as floats are. Cells never split later."""
    axes = len(scales)
    typical = np.quantile(np.abs(census.points[:: len(census.points) // 4096 + 1]), 0.99, axis=0)
    finest = np.maximum(np.frexp(np.maximum(typical, scales))[1] - 52, _EXPONENTS[0])
    exponents = np.floor(np.log2(scales) - np.log2(budget / cell_bytes(axes)) / axes).astype(int)
    exponents = np.clip(exponents, finest, _EXPONENTS[1])
    while (exponents > finest).any() and (size := census.crowded(exponents)[1]) <= budget:
        exponents = np.maximum(exponents - (1 if size > budget / 16 else 4), finest)
    return exponents.astype(np.int64)


def compress(
    batches: Batches, lattice: Lattice | None, max_memory: int, bandwidths: Floats | None
) -> tuple[Lattice, Batches]:
    """Return the finest lattice, and the points outside its cells, that fit into `max_memory`.

    `bandwidths`, where known, give the cells their proportions.
    """
    budget = _FULL * max_memory
    while True:
        if not any(len(points) for points, _ in batches) and lattice is None:
            return Lattice.empty(np.full(batches[0][0].shape[1], _EXPONENTS[0])), batches
        census = _Census(batches, lattice)
        scales = census.spreads() if bandwidths is None else bandwidths
        exponents = _finest_start(census, scales, budget) if lattice is None else lattice.exponents
        while (plan := census.crowded(exponents))[1] > budget:
            exponents = _coarser(exponents, scales)
            if exponents.max() > _EXPONENTS[1]:
                raise ValueError(f"max_memory={max_memory} is too small to hold any summary.")
        lattice = Lattice.empty(exponents) if lattice is None else lattice.coarsened(exponents)
        lattice, left = lattice.absorbing(plan[0], batches)
        batches = [
            (pick(points, rows), None if weights is None else weights[rows])
            for (points, weights), rows in zip(batches, left, strict=True)
        ]
        size = lattice.nbytes + census.point_bytes * sum(map(len, left))
        if size <= (budget + max_memory) / 2:
            return lattice, batches
        budget *= 0.9  # The census was too hopeful.
