"""A kernel regression in the data's own units."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.copying import copy_rows
from fastmlsp._compute.local_fit import REACH, LocalFit
from fastmlsp._compute.pairwise import NO_EXTRAS
from fastmlsp._kernels.profiles import Gaussian

_NEAR = 1e4  # In bandwidths. Rounding at this distance is 1e-12 of one.
_MOST_UNITS = 1e50  # Its square, times the least term that a sum takes, is still nothing.
_FAR = 1e8  # From so many spans away, the nearest samples decide, and can still be told apart.


def _in_units(offsets: Floats, units: Floats) -> Floats:
    """In place."""
    with np.errstate(over="ignore"):
        offsets /= units
    return np.clip(offsets, -_MOST_UNITS, _MOST_UNITS, out=offsets)


class Scales:
    """Maps columns and targets to the values that a `LocalFit` works on, and back."""

    def __init__(self, extent: Floats, bandwidth: Bandwidth, degree: int) -> None:
        self.columns = columns = len(bandwidth.widths)
        self.spread = columns * degree
        self._middle, halves = extent[0] / 2 + extent[1] / 2, extent[1] / 2 - extent[0] / 2
        self._spans = np.maximum(halves[:columns], bandwidth.widths)
        # A bandwidth far wider than the data must not make its line look singular.
        widths = np.minimum(bandwidth.widths, halves[:columns] / 2)
        self._units = np.where(halves > 0, np.append(widths, 2 * halves[columns:]), 1.0)
        # Subtracting a middle that an outlier has dragged far away would round the other rows.
        self._origin, own = np.clip(0.0, *extent), slice(columns)
        is_far = np.abs(self._middle[own] - self._origin[own]) / _NEAR > self._units[own]
        self._origin[own] = np.where(is_far, self._origin[own], self._middle[own])
        farthest = np.minimum(REACH * bandwidth.widths, 2 * halves[:columns])
        self.reach = float(np.linalg.norm(farthest / self._units[:columns]))

    def values(self, rows: Floats) -> Floats:
        """Of rows that have the columns, then the targets."""
        used = slice(self.columns - self.spread, None)
        return _in_units(rows[:, used] - self._origin[used], self._units[used])

    def places(self, queries: NDArray[Any], origin: Floats | None = None) -> Floats:
        """The values of queries' columns; they are given less `origin`."""
        used = slice(self.spread)
        own = self._origin[used] if origin is None else self._origin[used] - origin[used]
        return _in_units(queries[:, used] - own, self._units[used])

    def target(self, k: int) -> tuple[float, float]:
        """Its origin and its unit."""
        return self._origin[self.columns + k], self._units[self.columns + k]

    def outward(self, heights: Floats) -> Floats:
        heights *= self._units[self.columns :]
        heights += self._origin[self.columns :]
        return heights

    def drawn_in(self, queries: NDArray[Any], extent: Floats) -> NDArray[Any]:
        """Move queries that are absurdly far towards the data. `extent` is that of the queries."""
        middle = self._middle[: self.columns] / 2
        with np.errstate(over="ignore"):
            if (np.abs(extent / 2 - middle) / self._spans).max() <= _FAR:
                return queries
            offsets = queries / 2 - middle
            shares = (_FAR * self._spans / np.maximum(np.abs(offsets), 1e-300)).min(axis=1)[:, None]
        return np.where(shares < 1, 2 * (middle + offsets * np.minimum(shares, 1)), queries)


class Smoother:
    """`rows` have the columns, then the targets. With `rtol=None` all pairs are summed."""

    def __init__(
        self, rows: Floats, weights: Floats | None, scales: Scales, bandwidth: Bandwidth,
        rtol: float | None,
    ) -> None:  # fmt: skip
        self.scales, self.bandwidth = scales, bandwidth
        self.unit = 1.0 if weights is None else float(weights.max())
        shares = None if weights is None else weights / self.unit
        points = copy_rows(rows[:, : scales.columns])[0]
        self.cloud = Cloud(
            points, shares, bandwidth, Gaussian(), None, scales.values(rows), scales.spread
        )
        self._fit = LocalFit(self.cloud, rtol, scales.reach)

    def heights(self, queries: NDArray[Any], skip: Indices | None = None) -> Floats:
        """At finite queries, in the units of the values."""
        return self._fit.predict(queries, self.scales.places(queries), skip)

    def moments(self, queries: NDArray[Any]) -> tuple[Floats, Floats]:
        """The log-sum of the weights around each query, and the moments of the values."""
        found = self._fit.from_pairs(queries, NO_EXTRAS)
        return found[:, 0] + math.log(self.unit), found[:, 1:]
