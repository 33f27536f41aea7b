"""Where to put a grid over a kernel density estimate."""

import math

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.bandwidth_matrix import is_resolved
from fastmlsp._solvers.mixture import Mixture

MOST_POINTS = 1 << 28
_MARGIN = 4.0
_TASK_ROWS = 1 << 16
_SURVEYED_ROWS = 1 << 14


def default_sizes(columns: int) -> tuple[int, int]:
    """The usual number of points on an axis, and the most that a narrow bandwidth earns."""
    return {1: (1024, 1 << 16), 2: (256, 1024), 3: (64, 128)}.get(
        columns, (max(2, int(2 ** (18 / columns))),) * 2
    )


def _without_outliers(
    mixture: Mixture, axis: int, low: float, high: float, room: float
) -> tuple[float, float]:
    """The extent of the bulk, and of as much of the rest as fits into `room`."""
    values, weights = mixture.points[:, axis], mixture.weights
    width = mixture.bandwidth.widths[axis]
    has_fills = not is_resolved(np.array([low, high]), width).all()
    if has_fills and (usual := is_resolved(values, width)).any():
        values, weights = values[usual], None if weights is None else weights[usual]
    if weights is None:
        surveyed = np.sort(values[:: len(values) // _SURVEYED_ROWS + 1])
        top = len(surveyed) - 1
        lower, upper = surveyed[math.ceil(0.05 * top)], surveyed[math.floor(0.95 * top)]
    else:
        lower, upper = np.quantile(values, [0.05, 0.95], weights=weights, method="inverted_cdf")
    first, last = (
        max(low, lower - 1.5 * abs(upper - lower)),
        min(high, upper + 1.5 * abs(upper - lower)),
    )
    spare = max(0.0, room - (last - first))
    left = min(first - low, max(spare / 2, spare - (high - last)))
    first, last = min(first - left, upper), max(min(high, last + spare - left), lower)
    if (first, last) == (low, high):
        return low, high

    def extremes_within(span: tuple[int, int]) -> tuple[float, float]:
        block = values[slice(*span)].copy()
        block[(block < first) | (block > last)] = lower
        return block.min(), block.max()

    found = np.array(pool.run(extremes_within, pool.spans(len(values), _TASK_ROWS)))
    return float(found.min()), float(found.max())


def default_axis(mixture: Mixture, extent: Floats, axis: int, size: int | None) -> Floats:
    width, (low, high) = float(mixture.bandwidth.widths[axis]), extent[:, axis]
    usual, most = default_sizes(extent.shape[1]) if size is None else (size, size)
    if high - low > (room := (usual - 1 - 2 * _MARGIN) * width):
        low, high = _without_outliers(mixture, axis, low, high, room)
    low, high = low - _MARGIN * width, high + _MARGIN * width
    if mixture.walls is not None:
        low, high = max(low, mixture.walls.low[axis]), min(high, mixture.walls.high[axis])
    return np.linspace(low, high, max(usual, math.ceil(min(most, (high - low) / width + 1))))
