"""A solved kernel density estimate: one kernel on each sample, reflected at the walls."""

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
from fastmlsp._compute.raster import Raster, points_of
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.profiles import PROFILES
from fastmlsp._solvers import radial
from fastmlsp._solvers.unfolding import Unfolding
from fastmlsp._solvers.walls import Walls

KERNELS = tuple(PROFILES)
_UNFOLDED_SHARE = 0.05  # Of the tolerance, for the floors of a point and its nearest images.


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
        walls, widths = self.walls, self.bandwidth.widths
        if walls is None or walls.outside(points[[0, -1]]).any():
            return self._log_sums(points, extras, self._log_scale)
        if len(axes) > 1 and not PROFILES[self.kernel].is_compact:
            # Tails are dear, so first learn how little of them the images need.
            expected = floors = np.maximum(self._sums.log_sums(points, extras), floors)
        else:
            with np.errstate(all="ignore"):
                shares = np.minimum(widths / np.ptp(self.extent(), axis=0), 1.0)
                expected = np.full(len(points), np.log(self.total * shares.prod()))
        unfolding = Unfolding(axes, walls, self._reach(expected), widths)
        floors = unfolding.unfold(floors + math.log(_UNFOLDED_SHARE / 3 ** len(axes)))
        longer = Extras(floor=floors, raster=Raster.whole(unfolding.axes))
        sums = unfolding.fold(self._sums.log_sums(points_of(unfolding.axes), longer))
        self._add_images(points, extras, sums, unfolding.box)
        return sums + self._log_scale

    def logpdf_and_error(self, queries: NDArray[Any]) -> tuple[Floats, Floats]:
        """The error leaves out rounding."""
        logs = self.logpdf(queries)
        rtol = self.rtol or (self._gpu_rtol if wants_gpu(queries) else 0.0)
        return logs, np.where(np.isinf(logs), 0.0, 0.96 * rtol)

    def _log_sums(self, queries: NDArray[Any], extras: Extras, offset: float) -> Floats:
        if self.walls is None:
            return self._sums.log_sums(queries, extras, offset)
        queries = to_host(queries)
        inside = np.flatnonzero(~self.walls.outside(queries))
        logs = np.full(len(queries), -math.inf)
        queries, extras = as_block(pick(queries, inside)), extras.of(inside)
        sums = self._sums.log_sums(queries, extras)
        self._add_images(queries, extras, sums)
        logs[inside] = sums + offset
        return logs

    def _add_images(
        self, queries: Floats, extras: Extras, sums: Floats, summed: Walls | None = None
    ) -> None:
        known = sums.copy() if extras.floor is None else np.maximum(sums, extras.floor)
        for rows, images, floor in self._images(queries, known, summed):
            skip = None if extras.skip is None else extras.skip[rows]
            sums[rows] = np.logaddexp(sums[rows], self._sums.log_sums(images, Extras(skip, floor)))

    def _reach(self, logs: Floats) -> Floats:
        """In bandwidths from the data, the distance within which images matter beside those sums."""
        assert self.walls is not None
        walled, lengths = np.isfinite(self.walls).any(axis=0), self.walls.high - self.walls.low
        crowding = np.log(3 + 60 * self.bandwidth.widths / lengths)[walled].sum()
        fall = math.log(self.total * 100 / max(self.tolerance, 1e-13)) + crowding - logs
        return radial.reach(self.kernel, fall)

    def _images(
        self, queries: Floats, logs: Floats, summed: Walls | None = None
    ) -> Iterator[tuple[Indices, Floats, Floats]]:
        """The images that matter beside the queries' own `logs`, and a floor for each one's error."""
        assert self.walls is not None
        widths, upright = self.bandwidth.widths, self.bandwidth.factor is None
        reach = self._reach(logs)
        for column in queries.T:
            reach[~np.isfinite(column)] = 0.0
        found = self.walls.images(
            queries, reach, self.extent(), widths, upright=upright, summed=summed
        )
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
