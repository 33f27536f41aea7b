"""Sums of a compact kernel at all points of a grid."""

from __future__ import annotations

import functools
import math

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import LEAST_TOLERANCE, Raster
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.footprints import Footprint, add_footprints
from fastmlsp._kernels.host import LANES

_TASK_NANOSECONDS = (2e5, 3e7)
_MOST_TASK_ROWS = int(LEAST_TOLERANCE * 2**52)
_MOST_TILT = 8  # A thinner kernel leaves most of its box empty.


class FootprintSum:
    def __init__(self, cloud: Cloud, raster: Raster) -> None:
        self._cloud, self._raster = cloud, raster
        self._shape = (*raster.shape[:-1], -(-raster.shape[-1] // LANES) * LANES)
        self._steps, self._reaches = raster.steps, cloud.bandwidth.widths.copy()
        for k, axis in enumerate(raster.axes):
            unevenness = np.abs(axis - axis[0] - self._steps[k] * np.arange(len(axis))).max()
            self._reaches[k] += unevenness + 2.0**-48 * max(-axis[0], axis[-1], self._reaches[k])
        lengths = np.minimum(2 * self._reaches / self._steps + 1, self._shape).astype(int)
        # A box starts on a whole register, and so up to one early.
        lengths[-1] = min((lengths[-1] + 2 * LANES - 2) // LANES * LANES, self._shape[-1])
        self._lengths = tuple(lengths.tolist())

    @classmethod
    def if_suited(cls, cloud: Cloud, raster: Raster) -> FootprintSum | None:
        is_suited = cloud.profile.is_compact and cloud.amplification() < _MOST_TILT
        return cls(cloud, raster) if is_suited else None

    @property
    def sample_cost(self) -> float:
        """Nanoseconds."""
        *outer, last = self._lengths
        return 2.0 + math.prod(outer) * (1.0 + 0.6 * last / LANES)

    def log_sums(self) -> Floats:
        cloud, axes, shape = self._cloud, self._raster.axes, self._shape
        coordinates = aligned((len(axes), -(-max(shape) // LANES) * LANES), zeroed=True)
        for row, axis in zip(coordinates, axes, strict=True):
            row[: len(axis)] = axis
        inverse = np.zeros((3, 3))
        inverse[-len(axes) :, -len(axes) :] = cloud.bandwidth.inverse()
        box = Footprint(
            coordinates,
            tuple(map(tuple, inverse.tolist())),
            tuple(np.array([axis[0] for axis in axes]) + self._reaches - self._steps),
            tuple(1 / self._steps),
            tuple(float(size - length) for size, length in zip(shape, self._lengths, strict=True)),
            self._lengths,
        )

        def add(span: tuple[int, int]) -> Floats:
            rows, sums = slice(*span), aligned((1, 1, *shape)[-3:], zeroed=True)
            weights = None if cloud.weights is None else as_block(cloud.weights[rows])
            add_footprints(cloud.profile, cloud.points[rows], weights, box, sums)
            return sums

        least, most = _TASK_NANOSECONDS  # A task must also outweigh its own copy of the grid.
        duration = max(min(cloud.size * self.sample_cost / 8, most), least, 8 * math.prod(shape))
        spans = pool.spans(cloud.size, min(int(duration / self.sample_cost), _MOST_TASK_ROWS))
        sums = functools.reduce(np.add, pool.run_in_waves(add, spans, 8 * math.prod(shape)))
        with np.errstate(divide="ignore"):
            return np.log(sums[..., : len(axes[-1])].reshape(-1)[self._raster.places])
