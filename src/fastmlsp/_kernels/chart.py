"""Coarse cells in whitened space, by which samples near given points are found."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned

from fastmlsp._kernels.jit import kernel


class Chart(NamedTuple):
    """Cells over a box of data. The tuples have an item for each axis."""

    corner: tuple[float, ...]
    far_corner: tuple[float, ...]
    origins: tuple[float, ...]  # Where the first cell starts, after whitening from the corner.
    last_cells: tuple[float, ...]
    inverse: Any  # The rows of the matrix that whitens.


@kernel
def find_on_chart(values: Any, chart: Chart, cells: Any) -> None:
    """Write the number of the cell nearest to each flat row, or -1 if that is outside the box."""
    axes = len(chart.corner)
    for row in range(unsigned(len(cells))):
        at, cell, inside = row * unsigned(axes), 0.0, True
        for k in range(axes):
            x, place = values[at + unsigned(k)], -chart.origins[k]
            inside &= (x >= chart.corner[k]) & (x <= chart.far_corner[k])
            for j in range(k + 1):
                place += (values[at + unsigned(j)] - chart.corner[j]) * chart.inverse[k][j]
            last = chart.last_cells[k]
            cell = cell * (last + 1) + np.floor(min(max(place, 0.0), last))
        cells[row] = np.int32(cell if inside else -1.0)
