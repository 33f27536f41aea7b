"""Weighted samples and the change of coordinates that gives their kernel radius one."""

import functools
import math

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.bandwidth_matrix import Bandwidth, is_resolved
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.extents import extent_of, joined_extent
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.panels import PANEL, Frame, Panels, fill_panels, whiten
from fastmlsp._kernels.profiles import Profile

_VALUES_PER_TASK = 1 << 17
_CENTRE_SAMPLE = 255
_UPRIGHT = 1.02  # Up to this amplification, whitening the corners of the extent wastes little.


def _centre_of(points: Floats, bandwidth: Bandwidth) -> Floats:
    """Rounding grows with the distance from it, so it ignores outliers and any number of fill values."""
    some = np.sort(points[:: len(points) // _CENTRE_SAMPLE + 1], axis=0)
    centre = some[len(some) // 2]
    for k in np.flatnonzero(~is_resolved(centre, bandwidth.widths)).tolist():
        values = some[is_resolved(some[:, k], bandwidth.widths[k]), k]
        centre[k] = values[len(values) // 2] if len(values) else 0.0
    return centre


class Cloud:
    """The terms of Σᵢ weights[i] · k(F⁻¹(q - points[i])), with k(0) = 1.

    `weights` are positive and at most one; None stands for ones. With `values`, a row for each
    point, a sum comes with their moments under its terms, as `_kernels.local` describes.
    """

    def __init__(
        self,
        points: Floats,
        weights: Floats | None,
        bandwidth: Bandwidth,
        profile: Profile,
        centre: Floats | None = None,
        values: Floats | None = None,
        spread: int = 0,
        extent: Floats | None = None,
    ) -> None:
        self.values, self.spread, self._extent = values, spread, extent
        self.result_shape: tuple[int, ...] = (
            () if values is None else (1 + (1 + spread) * values.shape[1],)
        )
        """Of what a query gets: the logarithm of its sum, then any moments."""
        self.points, self.weights = as_block(points), weights
        self.bandwidth, self.profile = bandwidth, profile
        self.size, self.columns = points.shape
        centre = _centre_of(points, bandwidth) if centre is None else centre
        factor = bandwidth.widths[:, None] if bandwidth.factor is None else bandwidth.factor
        self.frame = Frame(centre, np.ascontiguousarray(factor), profile.scale)

    def subset(self, rows: Indices) -> Cloud:
        weights = None if self.weights is None else self.weights[rows]
        points = pick(self.points, rows)
        values = None if self.values is None else pick(self.values, rows)
        return Cloud(
            points, weights, self.bandwidth, self.profile, self.frame.centre, values, self.spread
        )

    def centred_on(self, centre: Floats) -> Cloud:
        return Cloud(
            self.points,
            self.weights,
            self.bandwidth,
            self.profile,
            centre,
            self.values,
            self.spread,
            self._extent,
        )

    @functools.cached_property
    def total(self) -> float:
        return float(self.size if self.weights is None else self.weights.sum())

    def weights_of(self, rows: slice) -> Floats | None:
        return None if self.weights is None else as_block(self.weights[rows])

    def whitened_extent(self) -> Floats:
        """A box around F⁻¹ (x - centre), little larger than it need be."""
        if self._extent is not None and self.amplification() < _UPRIGHT:
            ends = (self._extent - self.frame.centre)[:, None] * self.bandwidth.inverse
            return np.array([ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1)])

        def of_span(span: tuple[int, int]) -> Floats:
            panels = self._panels(self.points[slice(*span)], None, False, None).high
            return extent_of(panels.reshape(len(panels), -1))

        spans = pool.spans(self.size, _VALUES_PER_TASK // (2 * self.columns))
        by_lane = functools.reduce(joined_extent, pool.run(of_span, spans))
        least, most = by_lane.reshape(2, self.columns, PANEL)
        return np.array([least.min(axis=1), most.max(axis=1)]) / self.profile.scale

    def amplification(self) -> float:
        """How much a correlated bandwidth magnifies the rounding of a coordinate."""
        if self.bandwidth.factor is None:
            return 1.0
        return float((self.bandwidth.widths / self.bandwidth.factor.diagonal()).max())

    def query_panels(self, queries: Floats, *, split: bool = False) -> Panels:
        """Whiten `queries`; their `weight` is the squared distance from the centre."""
        return self._panels(queries, None, split, aligned((-(-len(queries) // PANEL), PANEL)))

    def sample_panels(self, order: Indices | None = None, *, split: bool = False) -> Panels:
        """Whiten the samples, in `order` if it is given."""
        high, low, _ = self._panels(self.points, order, split, None)
        return Panels(high, low, self.weight_panels(order))

    def weight_panels(self, order: Indices | None = None) -> Floats:
        """The weights in the form that the profile wants, with none on the padding."""
        count, compact = self.size, self.profile.is_compact
        weight = aligned((-(-count // PANEL), PANEL), zeroed=True)
        flat = weight.reshape(-1)
        if self.weights is not None:
            weights = self.weights if order is None else self.weights[order]
            with np.errstate(divide="ignore"):
                flat[:count] = weights if compact else -np.log2(weights)
        elif compact:
            flat[:count] = 1.0
        flat[count:] = 0.0 if compact else math.inf
        return weight

    def value_panels(self, order: Indices | None = None) -> Floats | None:
        if self.values is None:
            return None
        panels = aligned((-(-self.size // PANEL), self.values.shape[1], PANEL))
        fill_panels(as_block(self.values), order, panels)
        return panels

    def _panels(
        self, points: Floats, rows: Indices | None, split: bool, norms: Floats | None
    ) -> Panels:
        shape = (-(-len(points if rows is None else rows) // PANEL), self.columns, PANEL)
        high, low = aligned(shape), aligned(shape) if split else None
        pool.run(
            lambda span: whiten(points, rows, self.frame, high, low, norms, *span),
            pool.spans(shape[0], _VALUES_PER_TASK // (self.columns * PANEL)),
        )
        return Panels(high, low, norms)
