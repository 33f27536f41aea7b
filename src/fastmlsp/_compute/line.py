"""Densities and tail masses in one dimension, in O(log n) a query and exact to rounding."""

import functools
import math

import numpy as np
from numpy.polynomial import polynomial

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.crowded_tails import masses_at
from fastmlsp._compute.views import places_in
from fastmlsp._kernels import line, profiles

_RUNS_PER_TASK = 1 << 13
_QUERIES_PER_TASK = 1 << 11

EDGE_SERIES: dict[type, list[float]] = {
    profiles.Tophat: [1],
    profiles.Linear: [0, 1],
    profiles.Epanechnikov: [0, 2, -1],
    profiles.Biweight: [0, 0, 4, -4, 1],
    profiles.Cosine: [
        k % 2 * (-1) ** (k // 2) * (math.pi / 2) ** k / math.factorial(k) for k in range(20)
    ],
}
"""The compact kernels in powers of 1 - r."""


class Line:
    """Sums of the kernel or, with `tail`, of its share of mass beyond each distance.

    Weights may have any sign. The Gaussian has only its tail here.
    """

    def __init__(
        self, values: Floats, weights: Floats | None, width: float, profile: profiles.Profile,
        *, tail: bool,
    ) -> None:  # fmt: skip
        self._given = values
        if weights is None:
            self.values, self.weights = np.sort(values), np.ones(len(values))
        else:
            self.values, self.weights = values[self._order], weights[self._order]
        self._kind = (
            line.GAUSSIAN_TAIL if isinstance(profile, profiles.Gaussian) else line.EXPONENTIAL
        )
        self._table, order = np.array([[0.5 if tail else 1.0]]), line.SMOOTH_ORDER
        if profile.is_compact:
            series = np.array(EDGE_SERIES[type(profile)], float)
            if tail:
                series = polynomial.polyint(series)
                series /= 2 * series.sum()
            self._kind, order = line.POLYNOMIAL, len(series)
            self._table = np.zeros((order, order))
            for k in range(order):
                self._table[k, : order - k] = polynomial.polyder(series, k)
        self._runs = self._build(width, order)

    def _build(self, width: float, order: int) -> line.Runs:
        counts = [-(-len(self.values) // line.RUN)]
        while counts[-1] > 1:
            counts.append(-(-counts[-1] // 2))
        starts = np.cumsum([0, *counts])
        centres, moments = np.empty(starts[-1]), np.zeros((starts[-1], order + 1))
        runs = line.Runs(self.values, self.weights, width, starts, centres, moments)

        def fill(task: tuple[int, int, int]) -> None:
            line.fill_runs(runs, *task, np.empty(order))

        for level, count in enumerate(counts):
            pool.run(fill, [(level, *span) for span in pool.spans(count, _RUNS_PER_TASK)])
        return runs

    @functools.cached_property
    def _order(self) -> Indices:
        return np.argsort(self._given)

    @functools.cached_property
    def _places(self) -> Indices:
        return places_in(self._order)

    @functools.cached_property
    def cumulative(self) -> tuple[Floats, Floats]:
        """The weight before each place, and from it on."""
        weights = self.weights.astype(np.longdouble)
        before, after = np.cumsum(weights).astype(float), np.cumsum(weights[::-1]).astype(float)
        return np.append(0.0, before), np.append(after[::-1], 0.0)

    def sides(self, queries: Floats, skip: Indices | None = None) -> tuple[Floats, Indices]:
        """The sums to the left and right of each query, shape (m, 2), and its place in the order.

        With `skip`, query i must be sample `skip[i]`, which is left out.
        """
        order = np.argsort(queries)  # Neighbours share their runs, which are then in cache.
        sums, places = np.empty((len(queries), 2)), np.empty(len(queries), np.int64)
        own = None if skip is None else self._places[skip]

        def add(span: tuple[int, int]) -> None:
            rows = order[slice(*span)]
            some, part = queries[rows], np.empty((len(rows), 2))
            at = np.searchsorted(self.values, some) if own is None else own[rows]
            line.sum_sides(
                self._runs, self._kind, self._table, some, at, int(own is not None), part
            )
            part[~np.isfinite(some)] = 0.0
            part[np.isnan(some)] = math.nan
            sums[rows], places[rows] = part, at

        pool.run(add, pool.spans(len(queries), _QUERIES_PER_TASK))
        return sums, places

    def masses(self, queries: Floats, floors: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The kernels' weight below and above each query. The caller will add `floors` to it."""
        if self._kind != line.GAUSSIAN_TAIL:
            return self._summed_masses(queries)
        weight = self._runs.moments[-1, -1]
        return masses_at(queries, floors, self._summed_masses, self._runs.width, weight)

    def _summed_masses(self, queries: Floats) -> tuple[Floats, Floats]:
        sums, places = self.sides(queries)
        crossing = sums[:, 1] - sums[:, 0]
        before, after = self.cumulative
        return before[places] + crossing, after[places] - crossing
