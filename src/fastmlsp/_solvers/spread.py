"""Measures of the spread of weighted samples, for the bandwidth rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth, powers_of_two
from fastmlsp._compute.scatter import moments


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

    @property
    def columns(self) -> int:
        return int(self.points.shape[1])


def covariance(sample: WeightedSample) -> Bandwidth:
    """The unbiased covariance; raises `NoSpreadError` if it is singular to the input's rounding."""
    points, weights, (low, high) = sample.points, sample.weights, sample.extent
    if len(points) == 1 or sample.size <= 1:
        raise NoSpreadError("X amounts to 1 sample")
    spans = [most - least for least, most in zip(low.tolist(), high.tolist(), strict=True)]
    if 0.0 in spans:
        raise NoSpreadError(f"column {sample.label(spans.index(0.0))} of X is constant")
    units: Floats | float = 1.0
    if not 1e-100 < min(spans) <= max(spans) < 1e100:  # The squares might not be floats.
        units = powers_of_two(np.abs(sample.extent).max(axis=0))
        points = points / units
    (total,), _, (scatter,) = moments(points, weights)
    roots = np.sqrt(scatter.diagonal())
    widths = roots * (units * math.sqrt(sample.size / (sample.size - 1) / total))
    return checked_for_rank(sample, widths, scatter / roots / roots[:, None], sample.extent)


def checked_for_rank(
    sample: WeightedSample, widths: Floats, correlation: Floats, extent: Floats
) -> Bandwidth:
    """Factor a covariance, unless some direction holds no more than the rounding of the input."""
    if sample.columns == 1 and widths[0] > 0:
        return Bandwidth(widths)
    noise = (sample.epsilon * np.abs(extent).max(axis=0) / widths) ** 2 / 4
    noise += 16 * sample.columns * 2.0**-53
    try:
        Bandwidth.from_correlation(widths, correlation - np.diag(noise))
        return Bandwidth.from_correlation(widths, correlation)
    except np.linalg.LinAlgError:
        raise NoSpreadError(
            f"the {len(sample.points)} samples of X do not span its {sample.columns} columns "
            "(a column is constant or a linear function of the others, to rounding)"
        ) from None


def quantiles(values: Floats, weights: Floats | None, size: float, shares: list[float]) -> Floats:
    """NumPy's default quantiles, of `size` rows that are shared out in proportion to `weights`."""
    if weights is None:
        return np.quantile(values, shares)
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
