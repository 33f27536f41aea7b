"""Queries that are points of a regular grid."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, Indices

LEAST_TOLERANCE = 1e-10
"""The methods for grids add long sums in one go, whose rounding could exceed a lower one."""


@dataclass(frozen=True)
class Raster:
    axes: list[Floats]
    """Rising, and evenly spaced but for rounding."""
    places: Indices
    """Of the queries among all points, in C order."""

    @classmethod
    def whole(cls, axes: list[Floats]) -> Raster:
        return cls(axes, np.arange(math.prod(map(len, axes))))

    def __getitem__(self, rows: Any) -> Raster:
        return Raster(self.axes, self.places[rows])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def steps(self) -> Floats:
        return np.array([(axis[-1] - axis[0]) / (len(axis) - 1) for axis in self.axes])


def points_of(axes: list[Floats]) -> Floats:
    """A row for each point, in C order."""
    points = np.empty((*map(len, axes), len(axes)))
    for k, coordinates in enumerate(np.ix_(*axes)):
        points[..., k] = coordinates
    return points.reshape(-1, len(axes))
