"""The bandwidth of a kernel regression, by leave-one-out cross-validation."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.copying import copy_rows
from fastmlsp._compute.distinct import distinct_rows
from fastmlsp._solvers.descent import descend
from fastmlsp._solvers.smoother import Scales, Smoother

_MOST_ROWS = {1: 1 << 15, 2: 1 << 14}
_MOST_ROWS_OTHERWISE = 1 << 12
_MOST_SEPARATE_COLUMNS = 20
_RTOL = 1e-5
_RUN = 16
_LONELY = 4  # In halves of a gap, for each length that the values occupy.
_MOST_LONELY = 0.05  # A larger share of the rows is part of the curve.


def _occupied_length(values: Floats) -> float:
    """One over the usual density of sorted, distinct values. Gaps between clusters add nothing."""
    run = min(_RUN, max(1, len(values) // 4))
    spans = np.sort(values[run:] / 2 - values[:-run] / 2)
    return 2 * float(spans[(len(spans) - 1) // 2]) / run * len(values) if len(spans) else math.inf


def _have_company(points: Floats) -> NDArray[np.bool_]:
    """A row with a value far from all others says nothing of the bandwidth, but its error is large."""
    near = np.ones(len(points), np.bool_)
    for column in points.T:
        values, places, rows = np.unique(column, return_inverse=True, return_counts=True)
        gaps = np.pad(np.diff(values / 2), 1, constant_values=math.inf)
        is_close = np.minimum(gaps[:-1], gaps[1:]) / _LONELY <= _occupied_length(values)
        near &= (is_close | (rows > 1))[places]
    return near if near.mean() >= 1 - _MOST_LONELY else np.ones_like(near)


def cross_validated(
    rows: Floats, weights: Floats | None, columns: int, degree: int, *, counts: bool
) -> Bandwidth:
    """One width for each column. `rows` have the columns, then the targets."""
    rows, weights = distinct_rows(rows, weights)
    # Copies of a row are left out together, unless other targets there show them to be replicates.
    same = (rows[1:, :columns] == rows[:-1, :columns]).all(axis=1)
    replicated = (np.append(same, False) | np.append(False, same)) & (weights > 1) & counts
    most, distinct = _MOST_ROWS.get(columns, _MOST_ROWS_OTHERWISE), len(rows)
    if distinct > most:
        chosen = np.sort(np.random.default_rng(0).choice(distinct, most, replace=False))
        rows, weights, replicated = rows[chosen], weights[chosen], replicated[chosen]
    kept = _have_company(rows[:, :columns])
    rows, weights, replicated = rows[kept], weights[kept], replicated[kept]
    count, shares = len(rows), weights / weights.max()
    weights = np.append(np.where(replicated, 1.0, weights), weights[replicated] - 1)
    rows, extent = copy_rows(np.vstack([rows, rows[replicated]]))
    points, halves = rows[:count, :columns], extent[1, :columns] / 2 - extent[0, :columns] / 2

    quartiles = np.quantile(points / 2, [0.25, 0.75], axis=0)
    start = np.where(quartiles[1] > quartiles[0], 1.5 * (quartiles[1] - quartiles[0]), halves)
    start = np.where(start > 0, start, np.maximum(np.abs(points[0]), 1.0))
    start *= (shrinking := count ** (-1 / (columns + 4)))
    if not halves.any():
        return Bandwidth(start)

    def loss(doublings: Floats) -> float:
        bandwidth = Bandwidth(start * np.exp2(doublings))
        smoother = Smoother(rows, weights, Scales(extent, bandwidth, degree), bandwidth, _RTOL)
        assert smoother.cloud.values is not None
        # A wild line at one lonely row must not decide for all.
        lowest, highest = smoother.scales.values(extent)[:, columns * degree :]
        heights = np.clip(smoother.heights(points, np.arange(count)), lowest, highest)
        errors = heights - smoother.cloud.values[:count, columns * degree :]
        return float(np.log(np.average(errors**2, axis=0, weights=shares) + _RTOL**2).mean())

    def moved(doublings: Floats, direction: Floats, first: int = 0) -> Floats:
        return doublings + direction * descend(lambda x: loss(doublings + x * direction), first)

    together = np.ones(columns)
    # The loss can have several minima; of equal ones, the smoothest fit wins.
    origins, lengths = [0 * together], np.array([_occupied_length(np.unique(x)) for x in points.T])
    if (within_clusters := np.minimum(np.log2(lengths * shrinking / start), 0.0)).min() < -2:
        origins.append(within_clusters)
    scan = itertools.product(origins, range(3, -8, -1))
    origin, first = min(scan, key=lambda x: loss(x[0] + x[1]))
    doublings = moved(origin, together, first)
    if 1 < columns <= _MOST_SEPARATE_COLUMNS:
        for direction in [*np.eye(columns)[halves > 0], together]:
            doublings = moved(doublings, direction)
    return Bandwidth(start * np.exp2(doublings) * (len(kept) / distinct) ** (1 / (columns + 4)))
