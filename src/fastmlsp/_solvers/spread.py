"""Measures of the spread of weighted samples, for the bandwidth rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth, powers_of_two
from fastmlsp._compute.copying import copy_rows
from fastmlsp._compute.distinct import are_usual, fill_limits, may_have_fills
from fastmlsp._compute.extents import plain_quantiles
from fastmlsp._compute.scatter import moments
from fastmlsp._solvers.rank import rounding_variances
from fastmlsp._solvers.walls import Walls


class NoSpreadError(ValueError):
    """The message completes "... needs data with spread in every direction, but"."""


@dataclass(frozen=True)
class WeightedSample:
    points: Floats
    weights: Floats | None
    size: float
    """The effective number of rows."""
    extent: Floats
    epsilon: float
    label: Callable[[int], str] = str
    has_counts: bool = True
    """Whether weights are proportional to counts of rows, as opposed to importance."""
    walls: Walls | None = None
    scatter: Floats | None = None
    """The exact scatter, where `points` are rounded stand-ins for the samples."""

    @property
    def columns(self) -> int:
        return int(self.points.shape[1])

    def with_points(self, points: Floats, weights: Floats | None) -> WeightedSample:
        points, extent = copy_rows(points)
        return replace(self, points=points, weights=weights, extent=extent, scatter=None)

    def subset(self, kept: NDArray[np.bool_]) -> WeightedSample:
        """`size` stays as it is."""
        return self.with_points(
            self.points[kept], None if self.weights is None else self.weights[kept]
        )


def check_varies(sample: WeightedSample) -> None:
    if sample.size <= 1:
        raise NoSpreadError("X amounts to 1 sample")
    if (constant := sample.extent[0] == sample.extent[1]).any():
        raise NoSpreadError(f"column {sample.label(int(constant.argmax()))} of X is constant")


def without_fills(sample: WeightedSample) -> WeightedSample:
    """Leave out rows with fill values, beside which the spread of the rest is lost in rounding."""
    if not may_have_fills(sample.points, sample.extent):
        return sample
    near = are_usual(sample.points, fill_limits(sample.points))
    size = sample.size * float(np.average(near, weights=sample.weights))
    return sample if near.all() or size <= 1 else replace(sample.subset(near), size=size)


def _spread(sample: WeightedSample, *, diagonal: bool) -> tuple[Floats, Floats]:
    """The unbiased standard deviations and, unless `diagonal`, the correlation matrix."""
    check_varies(sample)
    points, units = sample.points, np.ones(sample.columns)
    sizes = [max(-least, most) for least, most in sample.extent.T.tolist()]
    if not 1e-100 < min(sizes) <= max(sizes) < 1e100:  # The squares might not be floats.
        units = powers_of_two(np.array(sizes))
        points = points / units
    diagonal &= sample.scatter is None
    (total,), _, (scatter,) = moments(points, sample.weights, diagonal=diagonal)
    if sample.scatter is not None:
        scatter = sample.scatter / units / units[:, None]
    roots = np.sqrt(scatter[0] if diagonal else scatter.diagonal())
    if not roots.all():
        raise NoSpreadError("nearly all the weight of X is on one value")
    widths = roots * units * math.sqrt(sample.size / (sample.size - 1) / total)
    return widths, scatter / roots / roots[:, None]


def deviations(sample: WeightedSample) -> Floats:
    return _spread(sample, diagonal=True)[0]


def covariance(sample: WeightedSample) -> Bandwidth:
    """Raises `NoSpreadError` if some direction holds no more than the rounding of the input."""
    widths, correlation = _spread(sample, diagonal=False)
    if sample.columns == 1:
        return Bandwidth(widths)
    noise = rounding_variances(np.abs(sample.extent).max(axis=0), widths, sample.epsilon)
    try:
        Bandwidth.from_correlation(widths, correlation - np.diag(noise))
        return Bandwidth.from_correlation(widths, correlation)
    except np.linalg.LinAlgError:
        raise NoSpreadError(
            f"the samples of X do not span its {sample.columns} columns "
            "(a column is constant or a linear function of the others, to rounding)"
        ) from None


def quantiles(values: Floats, weights: Floats | None, size: float, shares: Any) -> Floats:
    """NumPy's default quantiles, of `size` rows that are shared out in proportion to `weights`."""
    if weights is None:
        return plain_quantiles(values, shares)
    order = np.argsort(values)
    values, ends = values[order], np.cumsum(weights[order])
    ends *= size / ends[-1]
    begins = np.concatenate([[0.0], ends[:-1]])

    def mean_over_one_row(start: float) -> float:
        first, last = np.searchsorted(ends, [start, start + 1])
        near = slice(first, last + 1)
        overlap = np.minimum(ends[near], start + 1) - np.maximum(begins[near], start)
        if not overlap.sum() > 0:  # So many rows that one of them is lost in rounding.
            return float(values[min(first, len(values) - 1)])
        return float(values[first] + np.average(values[near] - values[first], weights=overlap))

    return np.array([mean_over_one_row(share * (size - 1)) for share in shares])
