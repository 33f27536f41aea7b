"""Fit samples into a memory budget: crowded cells keep moments, and sparse ones their points."""

import functools
from typing import NamedTuple

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.cells import CellSet
from fastmlsp._compute.distinct import are_usual, distinct_rows, fill_limits
from fastmlsp._compute.lattice import Lattice, Weighted, cell_bytes, cell_keys
from fastmlsp._compute.views import pick

type Batches = list[Weighted]

_FULL = 0.75  # The rest of the budget collects new rows between compressions.
_LEAST_HITS = 3
_SURVEY_ALL_BELOW = 1 << 16
_MOST_SURVEYED = 1 << 20
_MOST_CELLS = 1 << 19  # Per 256 MB. On a line more would fit, but they only slow the stream.
_MOST_LOOSE = 1 << 22
_PLENTY_OF_CELLS = 1 << 17
_OVERVIEW_ROWS = 1 << 12
_EXPONENTS = (-1000, 1000)


class _Plan(NamedTuple):
    exponents: Indices
    keys: Indices
    loose: int
    """An estimate of the number of points in no cell."""
    size: float


class _Census:
    """How a sample of the points, and the cells so far, fall on a lattice."""

    def __init__(self, batches: Batches, lattice: Lattice | None, budget: float) -> None:
        axes = batches[0][0].shape[1]
        self._cell_charge = max(cell_bytes(axes), min(budget, 2**28) / _MOST_CELLS)
        self.rows = sum(len(points) for points, _ in batches)
        self.point_bytes = _point_bytes(batches)
        self.break_even = cell_bytes(axes) / self.point_bytes
        small = self.rows < _SURVEY_ALL_BELOW
        self.stride = (
            1 if small else max(1, int(self.break_even / _LEAST_HITS), self.rows // _MOST_SURVEYED)
        )
        rng = np.random.default_rng(self.rows)  # Regular steps could miss a periodic signal.
        some = []
        for points, _ in batches:
            starts = np.arange(0, len(points) - self.stride + 1, self.stride)
            some.append(pick(points, starts + rng.integers(self.stride, size=len(starts))))
        self.points, self.lattice = np.concatenate(some), lattice

    def plan(self, exponents: Indices) -> _Plan:
        keys, old = cell_keys(self.points, exponents), 0
        if self.lattice is not None:
            shifts = np.minimum(exponents - self.lattice.exponents, 63)[:, None]
            keys, old = np.hstack([self.lattice.keys >> shifts, keys]), len(self.lattice)
        cells = CellSet(keys)
        rows = np.bincount(cells.numbers[old:], minlength=len(cells)) * self.stride
        crowded = rows + self.stride / 2 >= self.break_even
        crowded[cells.numbers[:old]] = True
        loose = max(0, self.rows - int(rows[crowded].sum()))
        size = int(crowded.sum()) * self._cell_charge + loose * self.point_bytes
        return _Plan(exponents, cells.keys[:, crowded], loose, size)

    @functools.cached_property
    def _overview(self) -> Floats:
        points = self.points[:: len(self.points) // _OVERVIEW_ROWS + 1]
        if self.lattice is None or not len(self.lattice):
            return points
        some = self.lattice.subset(slice(0, None, len(self.lattice) // _OVERVIEW_ROWS + 1))
        return np.vstack([points, some.centres()])

    @functools.cached_property
    def usual(self) -> Floats:
        """Some of the points and of the cells' centres, without fill values."""
        near = are_usual(self._overview, fill_limits(self._overview))
        return self._overview[near] if near.any() else self._overview

    def widest_exponents(self) -> Floats:
        """Cells that reached a fill value would make one point of all the other rows."""
        halves = np.ptp(self.usual / 2, axis=0)
        is_filled = np.isfinite(fill_limits(self._overview)) & (halves > 0)
        return np.log2(np.where(is_filled, halves, np.inf)) + 10

    def spreads(self) -> Floats:
        """A scale for each axis that outliers do not move and that is never zero."""
        low, high = np.quantile(self.usual / 2, [0.1, 0.9], axis=0)
        return np.where(high > low, high - low, np.abs(self.usual).max(axis=0) * 2.0**-30 + 1e-290)


def _coarser(exponents: Indices, scales: Floats) -> Indices:
    """Double the cells along the axis where they are finest for its scale."""
    result = exponents.copy()
    result[np.argmin(exponents - np.log2(scales))] += 1
    return result


def _finest_start(census: _Census, scales: Floats, budget: float) -> Indices:
    """A lattice just too fine for the budget, or as fine as floats are. Cells never split later."""
    axes = len(scales)
    typical = np.quantile(np.abs(census.usual), 0.99, axis=0)
    finest = np.maximum(np.frexp(np.maximum(typical, scales))[1] - 52, _EXPONENTS[0])
    exponents = np.floor(np.log2(scales) - np.log2(budget / cell_bytes(axes)) / axes).astype(int)
    exponents = np.clip(exponents, finest, _EXPONENTS[1])
    while (exponents > finest).any() and (size := census.plan(exponents).size) <= budget:
        exponents = np.maximum(exponents - (1 if size > budget / 16 else 4), finest)
    return exponents.astype(np.int64)


def _choose(census: _Census, budget: float, bandwidths: Floats | None) -> _Plan:
    if census.lattice is None and census.rows > _MOST_LOOSE:
        budget *= 0.7  # A thin census flatters the cells, and a second round would double the peak.
    scales = census.spreads() if bandwidths is None else bandwidths
    start = census.lattice.exponents if census.lattice else _finest_start(census, scales, budget)
    plan, widest = census.plan(start), census.widest_exponents()
    if bandwidths is not None:
        widest = np.maximum(widest, np.log2(bandwidths) + 10)
    while plan.size > budget:
        if plan.exponents.max() >= _EXPONENTS[1] or (plan.exponents > widest).any():
            raise ValueError(
                "max_memory is too small to hold any summary of the samples. Raise it, or drop rows "
                "that have fill values far from the rest."
            )
        plan = census.plan(_coarser(plan.exponents, scales))
    # Loose points slow every later compression, so spare resolution is better spent on fewer.
    while plan.loose > max(_MOST_LOOSE, budget / 48):
        coarser = census.plan(_coarser(plan.exponents, scales))
        too_wide = bandwidths is not None and (coarser.exponents > np.log2(bandwidths / 4)).any()
        if too_wide or coarser.size > plan.size or coarser.keys.shape[1] < _PLENTY_OF_CELLS:
            break
        plan = coarser
    return plan


def with_fills_merged(batches: Batches, extent: Floats) -> Batches:
    """No cell reaches a fill value, so its copies become one point of their total weight."""
    some = [x[:: len(x) * len(batches) // _OVERVIEW_ROWS + 1] for x, _ in batches]
    if np.isinf(limits := fill_limits(np.vstack([*some, extent]))).all():
        return batches
    kept, fills, shares = [], [], []
    for points, weights in batches:
        near = are_usual(points, limits)
        kept.append((points[near], None if weights is None else weights[near]))
        fills.append(points[~near])
        shares.append(np.ones(len(fills[-1])) if weights is None else weights[~near])
    if not len(remote := np.concatenate(fills)):
        return batches
    return [*kept, distinct_rows(remote, np.concatenate(shares))]


def compress(
    batches: Batches, lattice: Lattice | None, max_memory: int, bandwidths: Floats | None
) -> tuple[Lattice | None, Batches]:
    """Return the finest lattice, and the points outside its cells, that fit into `max_memory`.

    `bandwidths`, where known, give the cells their proportions.
    """
    budget = _FULL * max_memory
    while _bytes(batches, lattice) > (1 + _FULL) / 2 * max_memory:
        plan = _choose(_Census(batches, lattice, budget), budget, bandwidths)
        lattice = lattice.coarsened(plan.exponents) if lattice else Lattice.empty(plan.exponents)
        lattice, loose = lattice.absorbing(plan.keys, batches)
        batches = [loose]
        budget *= 0.9  # In case the census was too hopeful.
    return lattice or None, batches


def _bytes(batches: Batches, lattice: Lattice | None) -> int:
    rows = sum(len(points) for points, _ in batches)
    return rows * _point_bytes(batches) + (lattice.nbytes if lattice else 0)


def _point_bytes(batches: Batches) -> int:
    return int(8 * (batches[0][0].shape[1] + any(weights is not None for _, weights in batches)))
