"""Queries that are points of a regular grid."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool

LEAST_TOLERANCE = 1e-10
"""The methods for grids add long sums in one go, whose rounding could exceed a lower one."""

_TASK_NANOSECONDS = (2e5, 3e7)


@dataclass(frozen=True)
class Raster:
    axes: list[Floats]
    """Rising, and evenly spaced but for rounding."""
    places: Indices
    """Of the queries among all points in C order, and rising."""

    @classmethod
    def whole(cls, axes: list[Floats]) -> Raster:
        return cls(axes, np.arange(math.prod(map(len, axes))))

    def __getitem__(self, rows: Any) -> Raster:
        return Raster(self.axes, self.places[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def corner(self) -> Floats:
        return np.array([axis[0] for axis in self.axes])

    @property
    def far_corner(self) -> Floats:
        return np.array([axis[-1] for axis in self.axes])

    @functools.cached_property
    def steps(self) -> Floats:
        return (self.far_corner - self.corner) / np.subtract(self.shape, 1)

    @functools.cached_property
    def has_steps(self) -> bool:
        """Whether they can be multiplied and divided by."""
        with np.errstate(all="ignore"):
            return bool(np.isfinite([self.steps, 1 / self.steps]).all())

    def at_queries(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of values at all points; perhaps a view."""
        return values.reshape(-1) if len(self.places) == values.size else values.take(self.places)

    def logs_of(self, sums: Floats) -> Floats:
        """At the queries, from the sums at all points, which it may overwrite."""
        logs = self.at_queries(sums)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(logs, out=logs)

    @functools.cached_property
    def unevenness(self) -> Floats:
        """How far a point can be from where the steps would put it, along each axis."""
        pairs = zip(self.axes, self.steps, strict=True)
        return np.array([np.abs(x - x[0] - step * np.arange(len(x))).max() for x, step in pairs])


def points_of(axes: list[Floats]) -> Floats:
    """A row for each point, in C order."""
    points = np.empty((*map(len, axes), len(axes)))
    for k, coordinates in enumerate(np.ix_(*axes)):
        points[..., k] = coordinates
    return points.reshape(-1, len(axes))


def any_in_tiles(marks: NDArray[np.bool_], sides: Indices) -> NDArray[np.bool_]:
    """Whether each tile of those sides has a mark."""
    counts = (-(-np.array(marks.shape) // sides)).tolist()
    tiles: Any = np.zeros(counts * sides, np.bool_)
    tiles[tuple(map(slice, marks.shape))] = marks
    for k, side in enumerate(sides.tolist()):
        tiles = tiles.reshape(math.prod(counts[: k + 1]), side, -1).any(axis=1)
    return tiles.reshape(counts)


def sample_spans(
    count: int, cost: float, size: int, tolerance: float, multiple: int = 1
) -> list[tuple[int, int]]:
    """Tasks that each add samples, at `cost` nanoseconds, to their own copy of `size` sums."""
    least, most = _TASK_NANOSECONDS
    duration = max(min(count * cost / 8, most), least, 8 * size)
    # A sum of n terms errs by up to n ulps.
    return pool.spans(count, int(min(duration / cost, tolerance * 2**50)), multiple)
