"""A solved kernel density estimate: one kernel on each sample, reflected at the walls."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.cuda.arrays import to_host, wants_gpu
from fastmlsp._compute.direct import AllPairs
from fastmlsp._compute.extents import extent_of
from fastmlsp._compute.kernel_sum import KernelSum
from fastmlsp._compute.ladder import Ladder
from fastmlsp._compute.pairwise import NO_EXTRAS, Extras
from fastmlsp._compute.raster import Raster
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.profiles import PROFILES
from fastmlsp._solvers import radial
from fastmlsp._solvers.walls import Walls

KERNELS = tuple(PROFILES)


def rounding_of(logs: Floats) -> Floats:
    """The error that any log-density may have; one that is -inf or NaN is exactly that."""
    return np.where(np.isinf(logs), 0.0, 1e-12 * np.maximum(1.0, np.abs(logs)))


class Mixture:
    """Weights are positive. With `rtol=None` all pairs are summed: exactly, or to `gpu_rtol` on a GPU."""

    def __init__(
        self, points: Floats, weights: Floats | None, bandwidth: Bandwidth, kernel: str,
        rtol: float | None, walls: Walls | None = None, *, gpu_rtol: float = 0.0,
        extent: Floats | None = None,
    ) -> None:  # fmt: skip
        self.points, self.bandwidth, self.kernel = points, bandwidth, kernel
        self.rtol, self.walls, self._gpu_rtol = rtol, walls, gpu_rtol
        self.unit = 1.0 if weights is None else float(weights.max())
        self.weights = None if weights is None else weights / self.unit
        self.total = len(points) if self.weights is None else float(self.weights.sum())
        self.log_volume = bandwidth.log_volume() + radial.log_integral(kernel, points.shape[1])
        # The images together may err as much again as the query itself.
        share = 0.95 if walls is None else 0.45
        self.tolerance, self._gpu_tolerance = (rtol or 0.0) * share, gpu_rtol * share
        self._extent = extent
        self._prepare()

    def _prepare(self) -> None:
        cloud = Cloud(
            self.points, self.weights, self.bandwidth, PROFILES[self.kernel], extent=self._extent
        )
        self._sums = (
            AllPairs(cloud, self._gpu_tolerance)
            if self.rtol is None
            else KernelSum(cloud, self.tolerance)
        )

    @property
    def _log_scale(self) -> float:
        return -self.log_volume - math.log(self.total)

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        return self._log_sums(queries, NO_EXTRAS, self._log_scale)

    def logpdf_on_grid(self, axes: list[Floats], points: Floats, floor: float) -> Floats:
        """At its `points`. The tolerance is a share of at least the log-density `floor`."""
        floors = np.broadcast_to(floor - self._log_scale, len(points))
        extras = Extras(floor=floors, raster=Raster.whole(axes))
        return self._log_sums(points, extras, self._log_scale)

    def logpdf_and_error(self, queries: NDArray[Any]) -> tuple[Floats, Floats]:
        """The error leaves out rounding."""
        logs = self.logpdf(queries)
        rtol = self.rtol or (self._gpu_rtol if wants_gpu(queries) else 0.0)
        return logs, np.where(np.isinf(logs), 0.0, 0.96 * rtol)

    def _log_sums(self, queries: NDArray[Any], extras: Extras, offset: float) -> Floats:
        if self.walls is None:
            return self._sums.log_sums(queries, extras, offset)
        queries = to_host(queries)
        logs, inside = (
            np.full(len(queries), -math.inf),
            np.flatnonzero(~self.walls.outside(queries)),
        )
        queries, extras = as_block(queries[inside]), extras.of(inside)
        sums = self._sums.log_sums(queries, extras)
        known = sums.copy() if extras.floor is None else np.maximum(sums, extras.floor)
        for rows, images, floor in self._images(queries, known):
            more = self._sums.log_sums(images, Extras(extras.of(rows).skip, floor))
            sums[rows] = np.logaddexp(sums[rows], more)
        logs[inside] = sums + offset
        return logs

    def _images(self, queries: Floats, logs: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
        """The images that matter beside the queries' own `logs`, and a floor for each one's error."""
        assert self.walls is not None
        widths, upright = self.bandwidth.widths, self.bandwidth.factor is None
        walled = np.isfinite(self.walls).any(axis=0)
        crowding = np.log(3 + 60 * widths / (self.walls.high - self.walls.low))[walled].sum()
        fall = math.log(self.total * 100 / max(self.tolerance, 1e-13)) + crowding - logs
        reach = np.where(np.isfinite(queries).all(axis=1), radial.reach(self.kernel, fall), 0.0)
        found = self.walls.images(queries, reach, self.extent(), widths, upright=upright)
        for count, (rows, images) in enumerate(found, 1):
            yield rows, images, logs[rows] - math.log(count * (count + 1))

    def extent(self) -> Floats:
        if self._extent is None:
            self._extent = extent_of(self.points)
        return self._extent

    def loo_logpdf(self, *, counts: bool = False) -> Floats:
        """The log-density at each point without its row, or without one unit of its count."""
        weights = np.ones(len(self.points)) if self.weights is None else self.weights
        if counts and (several := weights * self.unit > 1 + 1e-9).any():
            # Split each count into one row to leave out and one with the rest.
            given = weights * self.unit
            points = np.vstack([self.points, self.points[several]])
            split = np.append(np.where(several, 1.0, given), given[several] - 1)
            mixture = Mixture(
                points,
                split,
                self.bandwidth,
                self.kernel,
                self.rtol,
                self.walls,
                gpu_rtol=self._gpu_rtol,
            )
            return mixture._left_out(len(self.points))
        return self._left_out(len(self.points))

    def _left_out(self, count: int) -> Floats:
        weights = np.ones(len(self.points)) if self.weights is None else self.weights
        if len(weights) < 2:
            raise ValueError("Leaving one out needs at least two samples; X has 1 sample.")
        others = self.total - weights
        largest = int(weights.argmax())  # Only this difference can cancel.
        others[largest] = weights[:largest].sum() + weights[largest + 1 :].sum()
        logs = self._log_sums(self.points[:count], Extras(np.arange(count)), -self.log_volume)
        return logs - np.log(others[:count])

    def signed_points(self) -> tuple[Floats, Floats | None, float]:
        """Weighted points, less the origin that comes last, whose kernels make up the density."""
        return self.points, self.weights, 0.0

    @functools.cached_property
    def _by_weight(self) -> Ladder:
        assert self.weights is not None
        return Ladder.of_weights(self.weights)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        if self.weights is None:
            rows = rng.integers(len(self.points), size=count)
        else:
            rows = self._by_weight.choose(count, rng)
        drawn = self._scatter_within(rows, rng)
        drawn += self.bandwidth.colour(radial.draw(self.kernel, count, drawn.shape[1], rng))
        return drawn if self.walls is None else self.walls.fold(drawn)

    def _scatter_within(self, rows: Indices, rng: np.random.Generator) -> Floats:
        return pick(self.points, rows)
