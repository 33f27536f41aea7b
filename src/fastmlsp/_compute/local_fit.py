"""Kernel regression by the methods of the kernel sums.

On the grid, every sum sees the same approximate kernel. The result is therefore the exact
regression under that kernel, and `Lines.errors` bounds how far such a change can move it.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.costs import price_of_pairs
from fastmlsp._compute.direct import AllPairs
from fastmlsp._compute.kernel_sum import KernelSum
from fastmlsp._compute.pairwise import Extras
from fastmlsp._compute.transform import GaussTransform
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.local import fit_lines

REACH = 12.0
"""In bandwidths: farther samples cause no error that matters."""

NEGLIGIBLE = 1e-20
"""A share of the weight that cannot move even a line that is nearly singular."""

_LEVERAGE_ALLOWED = 8  # The grid for lines is finer by this, so that it serves the edges too.
_RAW_ROUNDING = 1e-14
_MOST_GRID_BYTES = 1 << 30
_VALUES_AT_ONCE = 1 << 22


class Lines(NamedTuple):
    heights: Floats
    doubts: Floats
    """As `fit_lines` gives them."""

    @classmethod
    def through(cls, moments: Floats, places: Floats) -> Lines:
        count, spread = places.shape
        width = moments.shape[1] // (1 + spread)
        heights, doubts = np.empty((count, width - spread)), np.empty((4, count))
        system = np.empty((spread, width + 1 + spread))
        fit_lines(as_block(moments), as_block(places), system, heights, doubts)
        return cls(heights, doubts)

    def errors(self, relative: float, stray: Floats, reach: float, rounding: Floats) -> Floats:
        """Bounds on the heights of values whose range is 1.

        Each weight is off by `relative` of itself, and all within `reach` together by a further
        share `stray` of the sum. A covariance is off by `rounding`. NaN where the line is singular.
        """
        distance, leverage, pull, trace = self.doubts
        reach, lever = reach + distance, np.sqrt(1 + leverage)
        return lever * (relative / 2 + rounding * trace) + stray * (1 + pull * reach) * (
            1 + reach * np.sqrt(trace) / 2
        )


def raw_rounding(places: Floats) -> Floats:
    """What a covariance loses when it comes from sums about zero."""
    return _RAW_ROUNDING * (1 + np.einsum("ij,ij->i", places, places))


def products(values: Floats, spread: int) -> Iterator[Floats]:
    """The columns whose means `centred` needs."""
    yield from values.T
    for a in range(spread):
        yield from (values[:, a] * column for column in values.T[a:])


def centred(means: Floats, width: int, spread: int) -> Floats:
    """From the means of `products`, by columns, to each query's moments."""
    moments, at = np.zeros((means.shape[1], 1 + spread, width)), width
    moments[:, 0] = means[:width].T
    for a in range(spread):
        moments[:, 1 + a, a:] = (means[at : at + width - a] - means[a] * means[a:width]).T
        at += width - a
    return moments.reshape(len(moments), -1)


class LocalFit(KernelSum):
    """Local constants or lines through a cloud's values, which span 1 and include 0, to `rtol`.

    For lines, the values start with the points' own coordinates, in units in which no sample that
    matters is farther from a query than `reach`. With `rtol=None` all pairs are summed.
    """

    def __init__(self, cloud: Cloud, rtol: float | None, reach: float = REACH) -> None:
        self._rtol, self._reach = rtol or 0.0, reach
        if cloud.spread:
            super().__init__(cloud, self._rtol / _LEVERAGE_ALLOWED, pair_tolerance=NEGLIGIBLE)
        else:
            super().__init__(cloud, self._rtol)
        self._all_pairs = AllPairs(cloud, 0.0) if rtol is None else None
        self._grids: list[GaussTransform] = []

    def predict(self, queries: NDArray[Any], places: Floats, skip: Indices | None = None) -> Floats:
        """Of shape (queries, targets). `places` are the queries in the units of the values.

        `skip` gives for each query the sample that it is, to leave out.
        """
        cloud, extras = self.cloud, Extras(skip)
        assert cloud.values is not None
        out = np.empty((len(queries), cloud.values.shape[1] - cloud.spread))
        grids = self._grids_that_pay(len(queries))

        def interpolate(span: tuple[int, int]) -> Indices:
            rows = slice(*span)
            with np.errstate(all="ignore"):
                sure = self._interpolate_all(
                    grids, as_block(queries[rows]), places[rows], extras.of(rows).skip, out[rows]
                )
            return np.flatnonzero(~sure) + span[0]

        if grids:
            longest = min(grids[0].queries_per_task, _VALUES_AT_ONCE // len(grids))
            unsure = np.concatenate(pool.run(interpolate, pool.spans(len(queries), longest)))
        else:
            unsure = np.arange(len(queries))
        for span in pool.spans(len(unsure), _VALUES_AT_ONCE // cloud.result_shape[0]):
            rows = unsure[slice(*span)]
            some, own = pick(queries, rows), extras.of(rows)
            found = self._off_grid(grids[0], some, own) if grids else self.from_pairs(some, own)
            moments = found[:, 1:]
            out[rows] = Lines.through(moments, places[rows]).heights if cloud.spread else moments
        return out

    def from_pairs(self, queries: NDArray[Any], extras: Extras) -> Floats:
        """Each query's log-sum and moments."""
        return (self._all_pairs or self._pairs).log_sums(queries, extras)

    def _grids_that_pay(self, count: int) -> list[GaussTransform]:
        """One for the weights, then one for each of `products`."""
        cloud, grids = self.cloud, self._grids
        assert cloud.values is not None
        first = self._transform_that_pays(count, price_of_pairs()) if self._has_grid else None
        if first is None or first.nbytes * cloud.result_shape[0] > _MOST_GRID_BYTES:
            return []
        if not grids or grids[0] is not first:
            columns = products(cloud.values, cloud.spread)
            weighted = columns if cloud.weights is None else (x * cloud.weights for x in columns)
            others = [
                GaussTransform(first.geometry, first.blocks, [(cloud.points, x)]) for x in weighted
            ]
            grids = self._grids = [first, *others]
        return grids

    def _interpolate_all(
        self, grids: list[GaussTransform], queries: Floats, places: Floats, skip: Indices | None,
        out: Floats,
    ) -> NDArray[np.bool_]:  # fmt: skip
        """Write the predictions, and say which of them hold."""
        cloud, relative = self.cloud, grids[0].relative
        assert cloud.values is not None
        total, slack = grids[0].evaluate(queries)
        sums = np.empty((len(grids) - 1, len(queries)))
        for grid, row in zip(grids[1:], sums, strict=True):
            grid.evaluate_unchecked(queries, row)
        if skip is not None:
            own = 1.0 if cloud.weights is None else cloud.weights[skip]
            total, slack = total - own, slack + relative * own
            sums -= np.array(list(products(cloud.values[skip], cloud.spread))) * own
        if not cloud.spread:
            np.divide(sums, total, out=out.T)
            return slack < total * (self._rtol - relative)
        lines = Lines.through(centred(sums / total, cloud.values.shape[1], cloud.spread), places)
        out[:] = lines.heights
        stray = np.where(total > 0, slack / total, math.inf)
        return lines.errors(relative, stray, self._reach, raw_rounding(places)) < self._rtol
