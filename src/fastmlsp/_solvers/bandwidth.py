"""From the `bandwidth` argument to a bandwidth matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlsp._checks import as_numbers, check_choice
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._solvers import radial
from fastmlsp._solvers.spread import NoSpreadError, WeightedSample, covariance, quantiles


def _scott(sample: WeightedSample) -> Bandwidth:
    return covariance(sample).scaled(sample.size ** (-1 / (sample.columns + 4)))


def _silverman(sample: WeightedSample) -> Bandwidth:
    return _scott(sample).scaled(((sample.columns + 2) / 4) ** (-1 / (sample.columns + 4)))


def _nrd0(sample: WeightedSample) -> Bandwidth:
    deviations = covariance(sample).widths
    quartiles = [quantiles(x, sample.weights, sample.size, [0.25, 0.75]) for x in sample.points.T]
    ranges = np.diff(quartiles)[:, 0] / 1.34
    scales = np.where(ranges > 0, np.minimum(deviations, ranges), deviations)
    return Bandwidth(0.9 * scales * sample.size**-0.2)


RULES: dict[str, Callable[[WeightedSample], Bandwidth]] = {
    "auto": _scott,
    "scott": _scott,
    "silverman": _silverman,
    "nrd0": _nrd0,
}
"""Each gives the bandwidth of a Gaussian kernel."""


def from_rule(rule: str, sample: WeightedSample, kernel: str) -> Bandwidth:
    """Apply `rule`, and give the kernel the variance that the Gaussian would have."""
    try:
        return RULES[rule](sample).scaled(1 / radial.deviation(kernel, sample.columns))
    except NoSpreadError as error:
        raise ValueError(
            f"bandwidth={rule!r} needs data with spread in every direction, but {error}. "
            "Give the bandwidth as a number, or drop the redundant columns."
        ) from None


def check(bandwidth: Any, columns: int) -> None:
    if isinstance(bandwidth, str):
        check_choice(bandwidth, "bandwidth", RULES)
    else:
        from_numbers(bandwidth, columns)


def from_numbers(bandwidth: Any, columns: int) -> Bandwidth:
    """Accept one number, one for each column, or the matrix H."""
    if type(bandwidth) is float and 1e-300 < bandwidth < 1e300:
        return Bandwidth(np.full(columns, bandwidth))
    values = as_numbers(bandwidth, "bandwidth").astype(np.float64)
    if values.shape not in ((), (columns,), (columns, columns)):
        raise ValueError(
            f"bandwidth has shape {values.shape}, but X has {columns} columns: give a number, "
            f"one for each column, or a {columns} × {columns} matrix."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"bandwidth must be finite, got {bandwidth!r}.")
    if values.ndim < 2:
        if not (values > 1e-300).all():
            raise ValueError(f"bandwidth must be positive (above 1e-300), got {bandwidth!r}.")
        return Bandwidth(np.full(columns, values))
    indefinite = ValueError("The bandwidth matrix is not positive definite.")
    if not (values.diagonal() > 0).all():
        raise indefinite
    widths = np.sqrt(values.diagonal())
    correlation = values / widths / widths[:, None]
    if np.abs(correlation - correlation.T).max() > 1e-7:
        raise ValueError("The bandwidth matrix is not symmetric.")
    try:
        # Singular to rounding must fail every time, not by the luck of the last bit.
        Bandwidth.from_correlation(widths, correlation - np.eye(columns) * columns * 2.0**-50)
        return Bandwidth.from_correlation(widths, (correlation + correlation.T) / 2)
    except np.linalg.LinAlgError:
        raise indefinite from None
