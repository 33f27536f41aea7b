"""From the `bandwidth` argument to a bandwidth matrix."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, as_numbers
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.distinct import distinct_rows
from fastmlsp._solvers import radial
from fastmlsp._solvers.auto_bandwidth import auto, column_of
from fastmlsp._solvers.descent import descend
from fastmlsp._solvers.mixture import Mixture
from fastmlsp._solvers.plug_in import Column, PlugIn
from fastmlsp._solvers.roughness import Roughness
from fastmlsp._solvers.spread import (
    NoSpreadError,
    WeightedSample,
    covariance,
    quantiles,
    without_fills,
)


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


def _sj(sample: WeightedSample) -> Bandwidth:
    sample, widths = without_fills(sample), []
    for k, deviation in enumerate(covariance(sample).widths):
        values = sample.points[:, k]
        column = Column(Roughness(values, sample.weights, sample.size, sample.extent[:, k]))
        quartiles = quantiles(values, sample.weights, sample.size, [0.25, 0.75])
        widths.append(PlugIn(column, deviation).sheather_jones(quartiles))
    return Bandwidth(np.array(widths))


def _isj(sample: WeightedSample) -> Bandwidth:
    sample = without_fills(sample)
    rules = [PlugIn(column_of(sample, k), x) for k, x in enumerate(covariance(sample).widths)]
    return Bandwidth(np.array([rule.improved(or_simpler=False) for rule in rules]))


def _cv(sample: WeightedSample) -> Bandwidth:
    """The multiple of the covariance under which each distinct row is likeliest from the others."""
    start, walls = _scott(sample), sample.walls
    points, weights = distinct_rows(sample.points, sample.weights)

    def loss(doublings: float) -> float:
        mixture = Mixture(points, weights, start.scaled(2.0**doublings), "gaussian", 1e-6, walls)
        return -float(np.average(mixture.loo_logpdf(), weights=weights))

    return start.scaled(2.0 ** descend(loss))


RULES: dict[str, Callable[[WeightedSample], Bandwidth]] = {
    "auto": auto,
    "scott": _scott,
    "silverman": _silverman,
    "nrd0": _nrd0,
    "sj": _sj,
    "isj": _isj,
    "cv": _cv,
}
"""Each gives the bandwidth of a Gaussian kernel."""


def _by_column(rule: str, sample: WeightedSample, fallback: Floats) -> Bandwidth:
    """Apply the rule to each column alone, at the rate that all of them together call for."""
    widths, rate = fallback.copy(), max(sample.size, 1.0) ** (0.2 - 1 / (sample.columns + 4))
    for k in range(sample.columns):
        column = replace(sample.with_points(sample.points[:, [k]], sample.weights), walls=None)
        with contextlib.suppress(NoSpreadError):
            widths[k] = max(RULES[rule](column).widths[0] * rate, fallback[k])
    return Bandwidth(widths)


def from_rule(rule: str, sample: WeightedSample, kernel: str, fallback: Floats | None) -> Bandwidth:
    """Apply `rule`, and give the kernel the variance that the Gaussian would have."""
    try:
        gaussian = RULES[rule](sample)
    except NoSpreadError as error:
        if fallback is None:
            raise ValueError(
                f"bandwidth={rule!r} needs data with spread in every direction, but {error}. "
                "Give the bandwidth as a number, or drop the redundant columns."
            ) from None
        gaussian = _by_column(rule, sample, fallback)
    return gaussian.scaled(1 / radial.deviation(kernel, sample.columns))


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
