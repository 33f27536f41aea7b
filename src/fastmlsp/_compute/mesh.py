"""Gaussian sums at all points of a grid of one or two axes, through a dense mesh of nodes.

Samples are spread to the nodes, and a slightly narrower Gaussian is summed from the nodes to the
points, an axis at a time. docs/accuracy.md derives the bounds.
"""

import functools
import math
import operator

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.blocks import RELATIVE_SHARE
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import Raster, sample_spans
from fastmlsp._compute.windows import in_registers, spreading, whitening_error
from fastmlsp._kernels.gridding import BATCH
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.mesh import (
    Bell,
    Layout,
    Scratch,
    shear_rows,
    smooth_rows,
    spread_to_strips,
)
from fastmlsp._kernels.panels import PANEL

_ABSOLUTE_SHARE, _WHITENING_SHARE = 0.1, 0.02  # Of the tolerance.
_MOST_NODES = 1 << 23
_MOST_EXPONENT = 300.0  # Of the factors by which `shear_rows` splits a kernel.
_TASK_PRODUCTS = 1 << 21
_NO_SHIFTS = np.empty((0, LANES))


def _in_strips(values: Floats) -> Floats:
    """The last value repeats to fill the last strip."""
    return values.take(np.arange(-(-len(values) // LANES) * LANES), mode="clip").reshape(-1, LANES)


class Mesh:
    """`sums` errs by at most `tolerance` wherever it is above `least`."""

    def __init__(
        self, cloud: Cloud, raster: Raster, tolerance: float, extent: Floats, trusted: float
    ) -> None:
        """`extent` is that of the samples, whitened from the corner of the grid.

        The mesh is so fine that errors stay relative out to `trusted` bandwidths.
        """
        self.cloud, self.raster, self._tolerance = cloud, raster, tolerance
        relative = RELATIVE_SHARE * tolerance / cloud.columns
        self._windows = windows = spreading(relative, 8 if relative > 2e-8 else 12, trusted)
        self._inverse = cloud.bandwidth.inverse / windows.spacing
        rate = windows.spacing**2 / (2 * math.log(2) * windows.variance)
        self._bell = Bell(rate, windows.reach / windows.spacing + 1)  # A shift takes up to one.
        self._spans = spans = self._inverse * (raster.far_corner - raster.corner)
        beyond = self._bell.reach + windows.width
        self._low = np.maximum(
            np.minimum(spans, 0).sum(axis=1) - beyond, extent[0] / windows.spacing - 1
        )
        high = np.minimum(
            np.maximum(spans, 0).sum(axis=1) + beyond, extent[1] / windows.spacing + 1
        )
        self._cells = np.ceil(high - self._low) + 1
        self.least = cloud.total * cloud.columns * windows.absolute / (_ABSOLUTE_SHARE * tolerance)

    @property
    def extent(self) -> Floats:
        """Of the cells, whitened from the corner of the grid."""
        return np.array([self._low, self._low + self._cells]) * self._windows.spacing

    @property
    def sample_cost(self) -> float:
        """Nanoseconds."""
        width, axes = self._windows.width, self.cloud.columns
        return 2.0 if axes == 1 else 4.0 + 0.45 * width * (width + LANES) / LANES

    @functools.cached_property
    def smoothing_cost(self) -> float:
        """Nanoseconds; infinite if the mesh is too large, in memory or for the precision."""
        raster, spacing, reach = self.raster, self._windows.spacing, self._bell.reach
        sides, points = self._cells + self._windows.width, math.prod(raster.shape)
        farthest = float(np.abs(self._spans).sum(axis=1).max() + 3 * reach)
        is_sheared = self.cloud.bandwidth.factor is not None
        lines = 2 * LANES * points  # One axis uses one lane, and has all its taps to work out.
        if len(sides) > 1:
            lines = raster.shape[0] * (sides[1] + is_sheared * (self._spans[1, 1] + 2 * reach))
        if not (
            (self._cells > 1).all()
            and sides.prod() + lines / 2 < _MOST_NODES + LANES * points
            and whitening_error(self.cloud.amplification(), farthest * spacing)
            < _WHITENING_SHARE * self._tolerance
            and is_sheared * farthest * spacing**2 < _MOST_EXPONENT
        ):
            return math.inf
        taps = np.minimum(2 * reach + LANES * raster.steps * self._inverse.diagonal(), sides)
        products = (raster.shape[0] * sides[1] if len(sides) > 1 else lines) + points
        return float(5 * sides.prod() + is_sheared * lines + 0.15 * products * taps.mean() / LANES)

    def sums(self) -> Floats:
        """In the shape of the grid."""
        raster, inverse, nodes = self.raster, self._inverse, self._spread()
        gaps = [axis - axis[0] for axis in raster.axes]
        # Node 0 is the first of the window of cell 0.
        firsts = self._low + 0.5 - (self._windows.width - 1) / 2
        places = [inverse[k, k] * gap - firsts[k] for k, gap in enumerate(gaps)]
        if len(places) == 1:
            line = aligned((1, nodes.shape[1], LANES), zeroed=True)
            for k in range(self._windows.width):
                line[0, k:, 0] += nodes[0, : nodes.shape[1] - k, k]
            return self._smoothed(line, places[0])[:, 0].reshape(-1)[: len(places[0])]
        lines = self._smoothed(nodes, places[0])
        if inverse[1, 0]:
            strips = self._sheared(lines, places[1], inverse[1, 0] * gaps[0])
        else:
            strips = self._smoothed(lines, places[1])
        rows, columns = raster.shape
        return strips[:, :rows].swapaxes(0, 1).reshape(rows, -1)[:, :columns]

    def _spread(self) -> Floats:
        cloud, windows, axes = self.cloud, self._windows, self.cloud.columns
        coefficients = in_registers(windows.spread)
        frame = cloud.frame._replace(centre=self.raster.corner, scale=1 / windows.spacing)
        cells, lanes = self._cells.astype(int).tolist(), coefficients.shape[1]
        touched, rows = max(windows.width + 2 * LANES - 2, lanes) // LANES, cells[0] + windows.width
        shape = (cells[1] // LANES + touched, rows, LANES) if axes > 1 else (1, rows, lanes)
        layout = Layout(
            frame,
            tuple(self._low.tolist()),
            tuple((self._cells - 1).tolist()),
            rows,
            *((0,) * count for count in (windows.width, lanes // LANES, touched)),
        )

        def add(span: tuple[int, int]) -> Floats:
            some, nodes = slice(*span), aligned(shape, zeroed=True)
            work = Scratch(
                np.empty((BATCH // PANEL, axes, PANEL)),
                np.empty((axes, BATCH), np.int64),
                np.empty((axes, BATCH)),
                aligned((axes, (1 + BATCH) * touched * LANES), zeroed=True),
            )
            points, weights = cloud.points[some], cloud.weights_of(some)
            spread_to_strips(points, weights, layout, coefficients, work, nodes.reshape(-1))
            return nodes

        size = math.prod(shape)
        spans = sample_spans(cloud.size, self.sample_cost, size, self._tolerance)
        return functools.reduce(operator.iadd, pool.run_in_waves(add, spans, 8 * size))

    def _smoothed(self, nodes: Floats, places: Floats, shifts: Floats = _NO_SHIFTS) -> Floats:
        blocks = _in_strips(places)
        out = aligned((len(blocks), len(nodes) * LANES, LANES))

        def smooth(span: tuple[int, int]) -> None:
            some, taps = slice(*span), aligned(nodes.shape[1:])
            smooth_rows(nodes, blocks[some], self._bell, shifts, taps, out[some])

        products = len(nodes) * LANES * min(nodes.shape[1], int(2 * self._bell.reach))
        pool.run(smooth, pool.spans(len(blocks), _TASK_PRODUCTS // products))
        return out

    def _sheared(self, lines: Floats, places: Floats, shifts: Floats) -> Floats:
        """Smooth each line to `places` plus its shift."""
        first, last = math.floor(places[0] - self._bell.reach), places[-1] + self._bell.reach
        whole, rest = np.divmod(_in_strips(shifts), 1.0)
        moved = aligned((len(lines), math.ceil(last) + 1 - first, LANES), zeroed=True)
        shear_rows(lines, whole.astype(np.int64) + first, rest, self._bell, moved)
        return self._smoothed(moved, places - first, rest)
