"""The cheapest way to sum over the samples themselves. What it prepares is kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.costs import (
    CALL,
    LINE_PER_SAMPLE,
    SET_UP,
    Demand,
    direct_cost,
    price_of_pairs,
    tree_cost,
)
from fastmlsp._compute.cuda.arrays import to_host, wrap
from fastmlsp._compute.direct import AllPairs
from fastmlsp._compute.footprints import FootprintSum
from fastmlsp._compute.line import Line
from fastmlsp._compute.pairwise import NO_EXTRAS, ROUNDING, Extras
from fastmlsp._compute.patches import PatchSum
from fastmlsp._compute.piecewise import PiecewiseSum
from fastmlsp._compute.raster import LEAST_TOLERANCE, Raster
from fastmlsp._compute.tree import TreeSum
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.profiles import Gaussian

_GAMBLE = 0.15  # The share of a direct sum that may go on a method that could prove no faster.
_PROBES = 32
_LINE_PER_QUERY, _UNBOUNDED_LINE_PER_QUERY = 600.0, 2000.0


class PairSum:
    """Sums of the samples themselves: all pairs, a tree, runs along a line, or a method for grids."""

    def __init__(self, cloud: Cloud, tolerance: float) -> None:
        self.cloud, self._tolerance = cloud, tolerance
        self._rounding = ROUNDING + tolerance / 100
        self._direct = AllPairs(cloud, tolerance, self._rounding)
        self._demand = Demand()
        self._tree: TreeSum | None = None
        self._line: Line | None = None

    def log_sums(
        self, queries: NDArray[Any], extras: Extras = NO_EXTRAS, offset: float = 0.0
    ) -> Floats:
        queries, price = wrap(queries), price_of_pairs(queries)
        cloud, count = self.cloud, len(queries)
        direct = price * direct_cost(cloud, count)
        if count and direct > CALL:
            if (logs := self._on_raster(queries, extras, direct)) is not None:
                return logs + offset
            eventually = price * direct_cost(cloud, self._demand.expected(count))
            if self._line_pays(queries, extras, direct, eventually):
                return self._along_line(to_host(queries), extras) + offset
            if (tree := self._tree_that_pays(queries, extras, direct, eventually)) is not None:
                return tree.log_sums(to_host(queries), extras, offset)
        return self._direct.log_sums(queries, extras, offset)

    def price(self, queries: NDArray[Any], extras: Extras) -> float:
        """What these queries will cost at most, as a share of `direct_cost`."""
        cloud, price = self.cloud, price_of_pairs(queries)
        raster = self.raster_of(extras)
        if raster is None or (patches := PatchSum.if_suited(cloud, raster)) is None:
            return price
        cost = tree_cost(cloud) + patches.sample_cost * cloud.size
        return min(price, cost / direct_cost(cloud, len(queries)))

    def raster_of(self, extras: Extras) -> Raster | None:
        """The queries' grid, if the methods for grids can take it."""
        raster = extras.raster
        if raster is None or self.cloud.columns > 3 or self._tolerance < LEAST_TOLERANCE:
            return None
        return raster if raster.has_steps else None

    def _compact_on_raster(self, raster: Raster, direct: float) -> Floats | None:
        cloud, footprints = self.cloud, FootprintSum(self.cloud, raster, self._tolerance)
        method: FootprintSum | PiecewiseSum = footprints
        if cloud.columns == 1:
            method = min(method, PiecewiseSum(footprints), key=lambda x: x.cost)
            direct = LINE_PER_SAMPLE * cloud.size + _LINE_PER_QUERY * len(raster.places)
        return raster.logs_of(method.sums()) if method.cost < direct else None

    def _on_raster(self, queries: NDArray[Any], extras: Extras, direct: float) -> Floats | None:
        """None unless the queries are points of a grid, and that pays."""
        cloud = self.cloud
        if (raster := self.raster_of(extras)) is None:
            return None
        if cloud.profile.is_compact:
            return self._compact_on_raster(raster, direct)
        patches = PatchSum.if_suited(cloud, raster)
        if not patches or SET_UP / 4 + (0 if self._tree else tree_cost(cloud)) > direct / 2:
            return None
        logs = patches.log_sums(self._built_tree())
        if len(steep := np.flatnonzero(np.isnan(logs))):
            logs[steep] = self.log_sums(
                pick(queries, steep), extras.of(steep)._replace(raster=None)
            )
        return logs

    def _line_pays(
        self, queries: NDArray[Any], extras: Extras, direct: float, eventually: float
    ) -> bool:
        cloud = self.cloud
        if cloud.columns > 1 or isinstance(cloud.profile, Gaussian):
            return False
        if extras.skip is not None and not np.array_equal(queries, pick(cloud.points, extras.skip)):
            return False
        per_query = _LINE_PER_QUERY if cloud.profile.is_compact else _UNBOUNDED_LINE_PER_QUERY
        saved = 1 - len(queries) * per_query / direct
        if self._line is None and saved * eventually > SET_UP + LINE_PER_SAMPLE * cloud.size:
            width = float(cloud.bandwidth.widths[0])
            self._line = Line(cloud.points[:, 0], cloud.weights, width, cloud.profile, tail=False)
        return self._line is not None and saved > 0

    def _along_line(self, queries: NDArray[Any], extras: Extras) -> Floats:
        assert self._line is not None
        sums = self._line.sides(queries[:, 0].astype(np.float64), extras.skip)[0].sum(axis=1)
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(sums, 0.0))
        if not self.cloud.profile.is_compact and (faint := sums < 1e-280).any():
            count = int(faint.sum())
            cost = direct_cost(self.cloud, count)
            method = (
                self._tree_that_pays(queries[faint], extras.of(faint), cost, cost) or self._direct
            )
            logs[faint] = method.log_sums(queries[faint], extras.of(faint))
        return logs

    def _built_tree(self) -> TreeSum:
        self._tree = self._tree or TreeSum(self.cloud, self._rounding, self._tolerance * 0.98)
        return self._tree

    def _tree_that_pays(
        self, queries: NDArray[Any], extras: Extras, direct: float, eventually: float
    ) -> TreeSum | None:
        cloud, on_cpu = self.cloud, direct_cost(self.cloud, len(queries))
        if direct < on_cpu and (cloud.columns > 3 or len(queries) <= 8 * _PROBES):
            return None  # A tree is then unlikely to make up for a GPU.
        if self._tree is None:
            build = SET_UP + tree_cost(cloud)
            if build > _GAMBLE * eventually and build > self._saving(queries) * eventually:
                return None
        tree = self._built_tree()
        if len(queries) <= 8 * _PROBES:
            return tree if cloud.columns <= 3 or self._saving(queries) else None
        probes = slice(0, None, len(queries) // _PROBES)
        share = tree.share_visited(to_host(queries[probes]), extras.of(probes))
        return tree if 2.2 * share * on_cpu + 150 * len(queries) < direct else None

    def _saving(self, queries: NDArray[Any]) -> float:
        """The share of the direct sum that a tree is sure to save, judged from a few pairs."""
        cloud = self.cloud
        if cloud.columns > 5 or cloud.size < 1 << 13:
            return 0.0
        x, q = cloud.points[:: cloud.size // 64], as_block(queries[:: len(queries) // 8 + 1])
        with np.errstate(all="ignore"):
            z = cloud.bandwidth.whiten((q[:, None] - x).reshape(-1, cloud.columns))
            squares = (z * z).sum(axis=1)
        gaussian = isinstance(cloud.profile, Gaussian)
        reach = 1.0 if cloud.profile.is_compact else 8.0 if gaussian else 30.0
        return max(0.0, 0.8 - 2 * cloud.columns * float(np.mean(squares < reach**2)))
