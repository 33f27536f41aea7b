"""The samples that matter at those points of a grid where a Gaussian sum is faint.

If the sum is at least S all around a sample, at a distance D, then beyond that distance the sample's
term is below exp(-D² / 2) / S of the sum. docs/accuracy.md has the proof.
"""

import math

import numpy as np
from scipy import ndimage

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import Raster
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.chart import Chart, find_on_chart

_SIDE = 1.25  # Of a cell, in bandwidths.
_MOST_CELLS = 1 << 20
_TASK_ROWS = 1 << 16


def rows_near(cloud: Cloud, raster: Raster, extent: Floats, faint: Floats, fall: float) -> Indices:
    """The rows within D of the `faint` points or off the grid, where D² / 2 is `fall`.

    `extent` holds all samples on the grid, whitened from its corner.
    """
    inverse = cloud.bandwidth.inverse / _SIDE
    # The sum is known only at the points of the grid, and cells are compared by their centres.
    slack = math.hypot(*np.abs(inverse) @ (raster.steps + 2 * raster.unevenness))
    distance = math.sqrt(2 * fall) / _SIDE + slack + math.sqrt(cloud.columns)
    low, high = extent / _SIDE + [[-distance - 1], [distance + 1]]
    if not (high - low < _MOST_CELLS).all() or (high - low).prod() > _MOST_CELLS:
        return np.arange(cloud.size)  # The steps of the grid are then too long to rule any out.
    shape = np.ceil(high - low).astype(int)
    vectors = (tuple(x.tolist()) for x in (raster.corner, raster.far_corner, low, shape - 1.0))
    chart = Chart._make([*vectors, tuple(map(tuple, inverse.tolist()))])

    def cells_of(points: Floats) -> Indices:
        cells = np.empty(len(points), np.int64)
        find_on_chart(as_block(points).reshape(-1), chart, cells)
        return cells

    is_lit = np.ones(shape, np.bool_)
    is_lit.reshape(-1)[cells_of(faint)] = False
    is_near = np.append(ndimage.distance_transform_edt(is_lit) <= distance, True)

    def select(span: tuple[int, int]) -> Indices:
        return np.flatnonzero(is_near.take(cells_of(cloud.points[slice(*span)]))) + span[0]

    return np.concatenate(pool.run(select, pool.spans(cloud.size, _TASK_ROWS)))
