"""Sums of a compact kernel at all points of a grid."""

import functools
import math
import operator

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import Raster, sample_spans
from fastmlsp._kernels.footprints import Footprint, add_footprints
from fastmlsp._kernels.host import LANES

_MOST_TILT = 8  # A thinner kernel leaves most of its box empty.


class FootprintSum:
    @np.errstate(over="ignore")
    def __init__(self, cloud: Cloud, raster: Raster, tolerance: float) -> None:
        self.cloud, self.raster, self.tolerance = cloud, raster, tolerance
        self._shape = (*raster.shape[:-1], -(-raster.shape[-1] // LANES) * LANES)
        widths = cloud.bandwidth.widths
        largest = np.max([-raster.corner, raster.far_corner, widths], axis=0)
        self._reaches = widths + raster.unevenness + 2.0**-48 * largest
        lengths = np.minimum(2 * self._reaches / raster.steps + 1, self._shape).astype(int)
        # A box starts on a whole register, and so up to one early.
        lengths[-1] = min((lengths[-1] + 2 * LANES - 2) // LANES * LANES, self._shape[-1])
        self._lengths = tuple(lengths.tolist())
        *outer, last = self._lengths
        self._sample_cost = 2.0 + math.prod(outer) * (1.0 + 0.6 * last / LANES)

    @property
    def cost(self) -> float:
        """Nanoseconds."""
        is_suited = self.cloud.amplification() < _MOST_TILT
        return self._sample_cost * self.cloud.size if is_suited else math.inf

    def sums(self, rows: Indices | None = None) -> Floats:
        """Over all samples or those rows, in the shape of the grid."""
        cloud = self.cloud if rows is None else self.cloud.subset(rows)
        raster, axes, shape = self.raster, self.raster.axes, self._shape
        coordinates = aligned((len(axes), (max(shape) // LANES + 2) * LANES), zeroed=True)
        for row, axis in zip(coordinates, axes, strict=True):
            row[: len(axis)] = axis
        inverse = np.zeros((3, 3))
        inverse[-len(axes) :, -len(axes) :] = cloud.bandwidth.inverse
        box = Footprint(
            coordinates,
            tuple(map(tuple, inverse.tolist())),
            tuple(raster.corner + self._reaches - raster.steps),
            tuple(1 / raster.steps),
            tuple(float(size - length) for size, length in zip(shape, self._lengths, strict=True)),
            self._lengths,
        )

        planes, lines, length = (1, 1, *shape)[-3:]

        def add(span: tuple[int, int]) -> Floats:
            some, sums = slice(*span), aligned((planes, length // LANES, lines, LANES), zeroed=True)
            weights, work = cloud.weights_of(some), aligned((2, coordinates.shape[1]))
            add_footprints(cloud.profile, cloud.points[some], weights, box, work, sums)
            return sums

        size = math.prod(shape)
        spans = sample_spans(cloud.size, self._sample_cost, size, self.tolerance) or [(0, 0)]
        sums = functools.reduce(operator.iadd, pool.run_in_waves(add, spans, 8 * size))
        return sums.swapaxes(1, 2).reshape(shape)[..., : len(axes[-1])]
