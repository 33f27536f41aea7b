"""The bandwidth of a kernel regression, by leave-one-out cross-validation."""

import itertools
import math
from typing import Any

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
_MOST_HALVINGS = 40
_STRETCHES = 4
_CLEAR_GAIN = 0.1  # In the logarithm of the squared error.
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


class _Trial:
    """The leave-one-out error on distinct rows, each of which stands for some equal `parts`."""

    def __init__(
        self, rows: Floats, weights: Floats, parts: Floats, columns: int, degree: int
    ) -> None:
        kept = _have_company(rows[:, :columns])
        rows, weights, parts = rows[kept], weights[kept], parts[kept]
        self._shares, self._degree, one = weights / weights.max(), degree, weights / parts
        self._weights = np.append(one, (weights - one)[parts > 1])
        self._rows, self._extent = copy_rows(np.vstack([rows, rows[parts > 1]]))
        self.points = self._rows[: len(rows), :columns]
        self.halves = self._extent[1, :columns] / 2 - self._extent[0, :columns] / 2

    def loss(self, widths: Floats) -> float:
        bandwidth, count, targets = Bandwidth(widths), len(self.points), len(widths) * self._degree
        scales = Scales(self._extent, bandwidth, self._degree)
        smoother = Smoother(self._rows, self._weights, scales, bandwidth, _RTOL)
        assert smoother.cloud.values is not None
        # A wild line at one lonely row must not decide for all.
        lowest, highest = scales.values(self._extent)[:, targets:]
        heights = np.clip(smoother.heights(self.points, np.arange(count)), lowest, highest)
        errors = heights - smoother.cloud.values[:count, targets:]
        return float(np.log(np.average(errors**2, axis=0, weights=self._shares) + _RTOL**2).mean())

    def moved(self, widths: Floats, direction: Any = 1.0, first: int = 0) -> Floats:
        """To the nearest minimum, from `first` doublings along that direction."""
        doublings = descend(lambda x: self.loss(widths * np.exp2(x * direction)), first)
        return widths * np.exp2(doublings * direction)

    def refined(self, widths: Floats, first: int) -> Floats:
        widths = self.moved(widths, first=first)
        if 1 < len(widths) <= _MOST_SEPARATE_COLUMNS:
            for direction in [*np.eye(len(widths))[self.halves > 0], 1.0]:
                widths = self.moved(widths, direction)
        return widths


def _halvings(widths: Floats, spacings: Floats) -> int:
    """How many bring the widths down to the distance between neighbouring rows."""
    return math.ceil(np.clip(np.log2(widths) - np.log2(spacings), 0, _MOST_HALVINGS).min())


def _searched(trial: _Trial, lengths: Floats) -> Floats:
    count, columns = trial.points.shape
    quartiles = np.quantile(trial.points / 2, [0.25, 0.75], axis=0)
    start = np.where(quartiles[1] > quartiles[0], 1.5 * (quartiles[1] - quartiles[0]), trial.halves)
    start = np.where(start > 0, start, np.maximum(np.abs(trial.points[0]), 1.0))
    start *= (shrinking := count ** (-1 / (columns + 4)))
    if not trial.halves.any():
        return start
    origins = [start]
    if ((within_clusters := np.minimum(lengths * shrinking, start)) < start / 4).any():
        origins.append(within_clusters)
    # The loss can have several minima; of equal ones, the smoothest fit wins.
    deepest = max(7, _halvings(origins[-1], lengths / count ** (1 / columns)))
    scan = itertools.product(origins, range(3, -deepest - 1, -1))
    return trial.refined(*min(scan, key=lambda x: trial.loss(x[0] * 2.0 ** x[1])))


def cross_validated(
    rows: Floats, weights: Floats | None, columns: int, degree: int, *, counts: bool
) -> Bandwidth:
    """One width for each column. `rows` have the columns, then the targets."""
    distinct, weights = distinct_rows(rows, weights)
    size, most = len(distinct), _MOST_ROWS.get(columns, _MOST_ROWS_OTHERWISE)
    copies = weights if counts else np.ones(size)
    if not counts and size < len(rows):
        copies = distinct_rows(rows, None)[1]
    # Copies of a row are left out together, unless other targets there show them to be replicates.
    same = (distinct[1:, :columns] == distinct[:-1, :columns]).all(axis=1)
    parts = np.where(np.append(same, False) | np.append(False, same), np.maximum(copies, 1), 1)

    def trial_of(chosen: Any) -> _Trial:
        return _Trial(distinct[chosen], weights[chosen], parts[chosen], columns, degree)

    rng = np.random.default_rng(0)
    trial = trial_of(np.sort(rng.choice(size, most, replace=False)) if size > most else slice(None))
    lengths = np.array([_occupied_length(np.unique(x)) for x in trial.points.T])
    widths = _searched(trial, lengths)
    if size <= most:
        return Bandwidth(widths)
    widths *= (most / size) ** (1 / (columns + 4))

    # Detail finer than the sample's spacing shows only in stretches with all their rows.
    starts = (np.arange(_STRETCHES) + 0.5) * size // _STRETCHES
    dense = trial_of(np.add.outer(starts.astype(int), np.arange(most // _STRETCHES // 4)).ravel())
    coarse, fine = (_halvings(widths, lengths / n ** (1 / columns)) for n in (most, size))
    losses = {-k: dense.loss(widths / 2**k) for k in range(max(1, coarse - 2), fine + 1)}
    if losses and min(losses.values()) < dense.loss(widths) - _CLEAR_GAIN:
        widths = dense.refined(widths, min(losses, key=losses.__getitem__))
    return Bandwidth(widths)
