"""Sums of a compact kernel on a line of points, at a cost for each sample that ignores its width."""

import math

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.footprints import FootprintSum
from fastmlsp._compute.line import EDGE_SERIES
from fastmlsp._compute.raster import sample_spans
from fastmlsp._kernels.gridding import BATCH
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.panels import PANEL
from fastmlsp._kernels.piecewise import MOMENTS, PIECES, Cuts, add_moments, correlate

_ULP = 2.0**-52
_CONDITION = 50  # Of the change to Bernstein's basis.
_LEAST_STEPS = 8  # In a radius. One polynomial then holds the cosine across a step, to rounding.
_SET_UP = 1.5e5
_SAMPLE_COST = 1.0 + 6 / LANES
_TABLE_COST = 300  # Making the table takes as long as using it for so many points.
_TASK_PRODUCTS = 1 << 22

_NODES = (1 + chebyshev.chebpts1(MOMENTS)) / 2
_TO_BERNSTEIN = np.linalg.inv(
    np.vander(_NODES, increasing=True) * np.vander(1 - _NODES, increasing=False)
).T


class PiecewiseSum:
    """Samples so close to a kernel's edge that their place would round too much go to `footprints`."""

    def __init__(self, footprints: FootprintSum) -> None:
        self._footprints, self._cloud, raster = footprints, footprints.cloud, footprints.raster
        (self._axis,), self._step = raster.axes, float(raster.steps[0])
        self._radius = float(self._cloud.bandwidth.widths[0]) / self._step
        self._lead = np.ceil(self._radius) + 1  # The outermost steps are out of reach.
        self._steps = len(self._axis) - 1 + 2 * self._lead
        tolerance = footprints.tolerance
        moved = 4 * _ULP * self._steps + float(raster.unevenness[0]) / self._step
        # A term falls with its distance from the edge, or the square of it; its error does not.
        self._margin = max(
            8 * moved / tolerance, math.sqrt(8 * _ULP * (self._radius + _CONDITION) / tolerance)
        )

    @property
    def cost(self) -> float:
        """Nanoseconds."""
        if self._radius < _LEAST_STEPS or self._margin > 1 / (4 * PIECES):
            return math.inf
        products = 2 * self._lead * (len(self._axis) + _TABLE_COST) * PIECES * MOMENTS / LANES
        aside = 2 * PIECES * self._margin * self._footprints.cost
        return float(_SET_UP + _SAMPLE_COST * self._cloud.size + 0.3 * products + aside)

    def sums(self) -> Floats:
        ends = np.sort([0.0, self._radius % 1, -self._radius % 1, 1.0])
        moments, aside = self._moments(ends)
        table, out = self._table(ends), np.empty(len(self._axis))
        pool.run(
            lambda span: correlate(moments[span[0] :].reshape(-1), table, out[slice(*span)]),
            pool.spans(len(out), _TASK_PRODUCTS // len(table)),
        )
        return out + self._footprints.sums(aside)

    def _moments(self, ends: Floats) -> tuple[Floats, Indices]:
        """Those of each step, and the rows that are not in them."""
        cloud, steps = self._cloud, int(self._steps)
        longest = int(np.diff(ends).argmax())
        clear = float(ends[longest] + ends[longest + 1]) / 2
        cuts = Cuts(
            float(self._axis[0]), 1 / self._step, float(self._lead), clear, steps - 1 + clear,
            float(ends[1]), float(ends[2]), self._margin,
        )  # fmt: skip

        def add(span: tuple[int, int]) -> tuple[Floats, Indices]:
            rows, aside = slice(*span), np.empty(span[1] - span[0], np.int64)
            moments = aligned((1 + steps * PIECES, MOMENTS), zeroed=True)
            count = add_moments(
                cloud.points[rows].reshape(-1), cloud.weights_of(rows), cuts,
                np.empty(BATCH, np.int64), np.empty(BATCH), moments, aside,
            )  # fmt: skip
            return moments[1:], aside[:count] + span[0]

        whole, size = cloud.size // PANEL * PANEL, steps * PIECES * MOMENTS
        moments, aside = aligned((steps * PIECES, MOMENTS), zeroed=True), []
        spans = sample_spans(whole, _SAMPLE_COST, size, self._footprints.tolerance, PANEL)
        for own, rows in pool.run_in_waves(add, spans, 8 * size):
            moments += own
            aside.append(rows)
        return moments.reshape(steps, -1), np.concatenate([*aside, np.arange(whole, cloud.size)])

    def _table(self, ends: Floats) -> Floats:
        """The kernel across each piece of the steps around a point."""
        places = ends[:-1, None] + np.diff(ends)[:, None] * _NODES
        steps = np.arange(-self._lead, self._lead)[:, None, None]
        inward = 1 - np.abs(steps + places) / self._radius
        heights = polynomial.polyval(inward, EDGE_SERIES[type(self._cloud.profile)]) * (inward > 0)
        table = aligned((heights.size,))
        np.matmul(heights.reshape(-1, MOMENTS), _TO_BERNSTEIN, out=table.reshape(-1, MOMENTS))
        return table
