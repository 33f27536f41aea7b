"""The default bandwidth: plug-in rules along the data's own axes or its principal ones."""

import contextlib
from dataclasses import replace

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.scoring import Linear
from fastmlsp._solvers.plug_in import Column, PlugIn
from fastmlsp._solvers.roughness import Roughness
from fastmlsp._solvers.spread import (
    NoSpreadError,
    WeightedSample,
    check_varies,
    covariance,
    deviations,
    without_fills,
)

_FENCE = 4.0  # Interquartile ranges beyond the quartiles: six deviations of a normal.
_LEAST_PLUG_IN_SIZE = 30.0


def column_of(sample: WeightedSample, k: int) -> Column:
    extent, walls = sample.extent[:, k], (False, False)
    if sample.walls is not None:
        sides = np.array(sample.walls)[:, k]
        near = np.abs(sides - extent) < (extent[1] - extent[0]) / 2
        extent, walls = np.where(near, sides, extent), (bool(near[0]), bool(near[1]))
    roughness = Roughness(sample.points[:, k], sample.weights, sample.size, extent, walls)
    return Column.without_ties(roughness, has_counts=sample.has_counts)


def _width(column: Column, deviation: float, axes: int) -> float:
    """The bandwidth along one of several axes.

    In d dimensions, n rows resolve as much as n^(5 / (d + 4)) do in one.
    """
    equivalent = column.roughness.size ** (5 / (axes + 4))
    size = min(max(equivalent, _LEAST_PLUG_IN_SIZE), column.roughness.size)
    width = PlugIn(column, deviation, size).improved(or_simpler=True)
    constant = (4 / (axes + 2)) ** (1 / (axes + 4)) / (4 / 3) ** 0.2
    return max(width * (size / equivalent) ** 0.2 * constant, column.floor)


def _widths(sample: WeightedSample, columns: list[Column]) -> Floats:
    pairs = zip(columns, deviations(sample), strict=True)
    return np.array([_width(column, deviation, len(columns)) for column, deviation in pairs])


def _covariance_of_inliers(sample: WeightedSample, low: Floats, high: Floats) -> Bandwidth:
    """Leave out the rows far beyond the quartiles, if the rest still has spread."""
    margins = np.where(high > low, _FENCE * (high - low), np.inf)
    fences = np.clip([low - margins, high + margins], sample.extent[0], sample.extent[1])
    if (fences != sample.extent).any():
        inside = ((sample.points >= fences[0]) & (sample.points <= fences[1])).all(axis=1)
        if np.average(inside, weights=sample.weights) > 0.5:
            with contextlib.suppress(NoSpreadError):
                return covariance(sample.subset(inside))
    return covariance(sample)


def auto(sample: WeightedSample) -> Bandwidth:
    sample = without_fills(sample)
    check_varies(sample)
    columns = [column_of(sample, k) for k in range(sample.columns)]
    if sample.columns == 1:
        return Bandwidth(_widths(sample, columns))

    low, high = np.array([column.quartiles() for column in columns]).T
    spread = _covariance_of_inliers(sample, low, high)
    upright = Bandwidth(_widths(sample, columns))

    directions = np.linalg.eigh(spread.correlation())[1]
    floors = np.array([column.floor for column in columns]) / spread.widths
    turn = Linear(np.array([low, np.zeros_like(low)]), directions / spread.widths[:, None])
    turned = sample.with_points(turn(sample.points)[0], sample.weights)
    columns = [column_of(replace(turned, walls=None), k) for k in range(sample.columns)]
    floors = np.linalg.norm(directions.T * floors, axis=1)
    columns = [
        replace(x, floor=max(x.floor, floor)) for x, floor in zip(columns, floors, strict=True)
    ]
    factor = directions * _widths(turned, columns)
    roots = np.linalg.norm(factor, axis=1)
    factor /= roots[:, None]
    tilted = Bandwidth.from_correlation(roots * spread.widths, factor @ factor.T)
    # The smaller kernel has found more of the data's structure.
    return min(upright, tilted, key=Bandwidth.log_volume)
