"""Kernel sums to a tolerance: from a grid where that is certain, from the samples elsewhere."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.blocks import LEAST_TOLERANCE, Geometry, survey
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.convolution import convolved, mesh_that_pays
from fastmlsp._compute.costs import CALL, SET_UP, Demand, direct_cost
from fastmlsp._compute.cuda.arrays import to_host, wrap
from fastmlsp._compute.mesh import Mesh
from fastmlsp._compute.pair_sum import PairSum
from fastmlsp._compute.pairwise import NO_EXTRAS, Extras, logs_of
from fastmlsp._compute.transform import GaussTransform
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.gridding import nearest_box
from fastmlsp._kernels.panels import PANEL
from fastmlsp._kernels.profiles import Gaussian

type Rim = tuple[Indices, PairSum]

_USELESS_FLOOR = -100.0  # Too low to make any sum sure.


class KernelSum:
    """log Σ over a cloud, off by at most `tolerance` plus rounding at every query."""

    def __init__(self, cloud: Cloud, tolerance: float, pair_tolerance: float | None = None) -> None:
        """`pair_tolerance` is a stricter one for the queries that the grid does not answer."""
        self.cloud, self.tolerance = cloud, tolerance
        # A relative error e is at most e / (1 - e) in the logarithm, and the true sum is known
        # only through the computed one.
        self._allowed = tolerance / (1 + 2 * tolerance)
        self._pair_tolerance = pair_tolerance or tolerance
        self._pairs = PairSum(cloud, self._pair_tolerance)
        self._demand = Demand()
        self._transform: GaussTransform | None = None
        self._rim: tuple[GaussTransform, Rim | None] | None = None
        self._planned_for = 0
        gaussian = isinstance(cloud.profile, Gaussian)
        self._has_grid = gaussian and cloud.columns <= 3 and tolerance >= LEAST_TOLERANCE

    def log_sums(
        self, queries: NDArray[Any], extras: Extras = NO_EXTRAS, offset: float = 0.0
    ) -> Floats:
        queries, transform = wrap(queries), None
        if self._has_grid:
            price = self._pairs.price(queries, extras)
            if mesh := self._mesh_that_pays(extras, price * direct_cost(self.cloud, len(queries))):
                logs = convolved(mesh, queries, extras, self._pair_tolerance)
                return np.add(logs, offset, out=logs)
            transform = self._transform_that_pays(len(queries), price)
        if transform is None:
            return self._pairs.log_sums(queries, extras, offset)
        queries, out = to_host(queries), np.empty(len(queries))

        def interpolate(span: tuple[int, int]) -> Indices:
            rows = slice(*span)
            logs = out[rows]
            self._interpolate(transform, as_block(queries[rows]), extras.of(rows), logs)
            with np.errstate(divide="ignore"):
                np.log(logs, out=logs)
            logs += offset
            return np.flatnonzero(np.isnan(logs)) + span[0]

        spans = pool.spans(len(queries), transform.queries_per_task)
        unsure = np.concatenate(pool.run(interpolate, spans))
        if len(unsure):
            out[unsure] = (
                self._off_grid(transform, pick(queries, unsure), extras.of(unsure)) + offset
            )
        return out

    def _mesh_that_pays(self, extras: Extras, direct: float) -> Mesh | None:
        cloud, raster = self.cloud, self._pairs.raster_of(extras)
        if raster is None or self._transform is not None:
            return None
        # About what a transform and its tails take, which only a survey could tell better.
        by_transform = 4 * SET_UP + 20 * cloud.size + 40 * len(raster.places)
        return mesh_that_pays(cloud, raster, self._allowed, min(direct, by_transform))

    def _transform_that_pays(self, count: int, price: float = 1.0) -> GaussTransform | None:
        """`price` scales the cost of the direct sum, for the device or method that would do it."""
        cloud = self.cloud
        if not count or price * direct_cost(cloud, count) < CALL:
            return None
        expected = self._demand.expected(count)
        direct = price * direct_cost(cloud, expected)
        outgrown = expected > 8 * max(self._planned_for, cloud.size if self._transform else 0)
        if outgrown and direct > 2 * SET_UP + 6 * cloud.columns * cloud.size:
            geometry = Geometry(cloud, self.tolerance)
            points = geometry.point_cost() * (cloud.size + expected)
            if SET_UP + points < direct:
                blocks, share = survey(cloud, geometry, expected)
                grid = geometry.block_cost() * min(len(blocks), 2 * blocks.active + 8)
                if blocks.active and SET_UP + points + grid < share * direct:
                    self._transform = GaussTransform(
                        geometry, blocks, [(cloud.points, cloud.weights)]
                    )
                self._planned_for = expected if self._transform else expected // 4
        return self._transform

    def _interpolate(
        self, transform: GaussTransform, queries: Floats, extras: Extras, out: Floats
    ) -> None:
        """Write the sums to `out`, with NaN for those that the grid cannot certify."""
        allowed = self._allowed
        if extras.skip is None and (extras.floor is None or extras.floor.max() < _USELESS_FLOOR):
            transform.evaluate_within(queries, max(allowed - transform.relative, 1e-200), out)
            return
        cloud = self.cloud
        sums, errors = transform.evaluate(queries)
        with np.errstate(all="ignore"):
            if extras.skip is not None:
                z = cloud.bandwidth.whiten(queries - pick(cloud.points, extras.skip))
                own = np.exp(-np.einsum("ij,ij->i", z, z) / 2)
                own *= 1.0 if cloud.weights is None else cloud.weights[extras.skip]
                sums -= own
                errors += transform.relative * own
            if extras.floor is not None:
                errors -= allowed * np.exp(extras.floor)
            sure = errors < sums * (allowed - transform.relative)
        out[:] = np.where(sure, np.maximum(sums, 0.0), math.nan)

    def _off_grid(self, transform: GaussTransform, queries: NDArray[Any], extras: Extras) -> Floats:
        """Sum the samples outside the core, and the rest only where they could matter."""
        cloud = self.cloud
        rim = self._rim_of(transform) if direct_cost(cloud, len(queries) + 10) > 10 * CALL else None
        if rim is None:
            return self._pairs.log_sums(queries, extras)
        rows, pairs = rim
        skip, usable = None, np.True_
        if extras.skip is not None:
            skip = np.minimum(np.searchsorted(rows, extras.skip), len(rows) - 1)
            usable = rows[skip] == extras.skip
        results = pairs.log_sums(queries, extras._replace(skip=skip))

        geometry, blocks = transform.geometry, transform.blocks
        size = geometry.cells * geometry.windows.spacing * cloud.profile.scale
        corners = np.ascontiguousarray(blocks.set.keys[:, blocks.core] * size)
        high, _, squares = cloud.query_panels(as_block(queries))
        pool.run(
            lambda span: nearest_box(high[slice(*span)], corners, size, squares[slice(*span)]),
            pool.spans(len(high), (1 << 22) // (PANEL * corners.size)),
        )
        nearest = squares.reshape(-1)[: len(queries)] * (1 - 1e-9)
        core = math.log(2 * transform.core_mass) - math.log(2) * nearest
        logs = logs_of(results)
        known = logs if extras.floor is None else np.maximum(logs, extras.floor)
        again = np.flatnonzero((core > known + math.log(self._pair_tolerance / 10)) | ~usable)
        results[again] = self._pairs.log_sums(pick(queries, again), extras.of(again))
        return results

    def _rim_of(self, transform: GaussTransform) -> Rim | None:
        """The samples outside the core. Another thread may meanwhile build a finer transform."""
        kept = self._rim
        if kept is None or kept[0] is not transform:
            rows, rim = np.flatnonzero(transform.in_rim), None
            if 0 < len(rows) < self.cloud.size * 0.7 and transform.core_mass:
                rim = rows, PairSum(self.cloud.subset(rows), self._pair_tolerance * 0.8)
            kept = self._rim = transform, rim
        return kept[1]
