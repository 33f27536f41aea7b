"""A kernel regression from compressed rows.

A cell acts through signed weights on its nodes: one set for the rows' weights, and one for each
target. The sums that a regression needs are then kernel-weighted means of those numbers.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.blocks import LEAST_TOLERANCE
from fastmlsp._compute.cell_sum import CellSum, coarsest
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.kernel_sum import KernelSum
from fastmlsp._compute.local_fit import NEGLIGIBLE, Lines, LocalFit, centred, products, raw_rounding
from fastmlsp._compute.pair_sum import PairSum
from fastmlsp._kernels.local import SINGULAR
from fastmlsp._kernels.profiles import Gaussian
from fastmlsp._solvers.smoother import Scales, Smoother
from fastmlsp._summaries.examples import Cells, Examples

_FEW_NODES = 1 << 19  # Finer cells reach farther, so only more than these are coarsened.


def stand_ins(examples: Examples) -> tuple[Floats, Floats]:
    """The loose rows, then each cell's means, with their weights."""
    assert examples.cells is not None
    batch, (lattice, origin, moments) = examples.samples.whole(), examples.cells
    means = [
        lattice.centres() + lattice.mean_offsets(),
        (moments[:, :, 0] / lattice.masses).T + origin,
    ]
    rows = np.vstack([batch.points, np.hstack(means)])
    return rows, np.append(batch.weights_or_ones(), lattice.masses)


class CompressedSmoother:
    def __init__(
        self, examples: Examples, scales: Scales, bandwidth: Bandwidth, settings: Any
    ) -> None:
        assert examples.cells is not None
        self.scales, self.bandwidth, self._settings = scales, bandwidth, settings
        cells, batch, rtol = examples.cells, examples.samples.whole(), settings.rtol
        if cells.lattice.moments.size > _FEW_NODES:
            coarser = coarsest(cells.lattice, bandwidth, rtol * (1e2 if scales.spread else 1e4))
            cells = Cells.gathered(coarser, cells.origin, [cells])
        lattice, weights = cells.lattice, batch.weights_or_ones()
        self._loose = None
        if len(weights):
            self._loose = Smoother(batch.points, weights, scales, bandwidth, 0.0)
        self._unit = float(max(lattice.masses.max(), weights.max(initial=0.0)))
        self._cells = CellSum(lattice, self._unit, bandwidth, 0.0)

        self._origin = lattice.middle()
        nodes, signed = lattice.nodes(self._origin)
        masses = np.repeat(lattice.masses / lattice.moments.shape[1], lattice.moments.shape[1])
        targets = []
        for k, moments in enumerate(cells.moments):
            origin, unit = scales.target(k)
            sums = replace(lattice, moments=moments).nodes(self._origin)[1]
            targets.append((sums + (cells.origin[k] - origin) * signed) / unit / masses)
        places = scales.places(nodes, self._origin)
        values = np.vstack([scales.values(batch.points), np.column_stack([places, *targets])])
        shares = np.append(np.ones(len(weights)), signed / masses)
        self._width = values.shape[1]
        # A target's numbers are sums already; products of coordinates alone still lack theirs.
        lacks_share = np.arange(self._width) < scales.spread
        lacking = np.concatenate([lacks_share, *(lacks_share[a:] for a in range(scales.spread))])
        pairs = zip(products(values, scales.spread), lacking, strict=True)
        channels = np.column_stack([shares, *(x * shares if lacks else x for x, lacks in pairs)])

        points = np.vstack([batch.points[:, : scales.columns] - self._origin, nodes])
        cloud = (points, np.append(weights, masses) / self._unit, bandwidth, Gaussian())
        self._tolerance = max(rtol * (1e-5 if scales.spread else 1e-2), LEAST_TOLERANCE)
        self._largest = float(np.abs(shares).max() + np.abs(targets).max())
        self._means = LocalFit(Cloud(*cloud, None, channels), self._tolerance)
        self._totals = KernelSum(Cloud(*cloud), 1e-2)
        self._node_rows = slice(len(weights), None)

    def heights(self, queries: Floats) -> Floats:
        rtol, moved = self._settings.rtol, queries - self._origin
        means = self._means.predict(moved, moved[:, :0]).T
        with np.errstate(all="ignore"):
            totals = self._totals.log_sums(moved) + np.log(means[0]) - 0.02
            _, remainders = self._cells.log_limits(queries, totals + math.log(rtol / 1e4))
            stray = np.exp(remainders - totals) + self._tolerance * self._largest / means[0]
            heights, errors = self._solved(queries, self._moments(means), stray, 1.0)
            if len(unsure := np.flatnonzero(~(errors < rtol))):
                heights[unsure], errors[unsure] = self._with_care(queries[unsure])
        if len(unsure := np.flatnonzero(~(errors < rtol))):
            raise ValueError(
                f"{len(unsure)} of {len(queries)} queries, first row {unsure[0]}, cannot be certified "
                f"to rtol={rtol:g} from rows compressed to max_memory={self._settings.max_memory}. "
                "They may lie far from the data. Raise max_memory or rtol."
            )
        return heights

    def _moments(self, means: Floats) -> Floats:
        return centred(means[1:] / means[0], self._width, self.scales.spread)

    def _solved(
        self, queries: Floats, moments: Floats, stray: Floats, raw_share: Any
    ) -> tuple[Floats, Floats]:
        """The heights and their errors, if a share `stray` of the weight is in doubt."""
        if not self.scales.spread:
            return moments, stray
        places = self.scales.places(queries)
        lines = Lines.through(moments, places)
        rounding = raw_share * raw_rounding(places)
        errors = lines.errors(0.0, stray, self.scales.reach / 2, rounding)
        is_singular = np.isnan(lines.doubts[3]) & (stray + rounding < SINGULAR / 100)
        return lines.heights, np.where(is_singular, stray, errors)

    @functools.cached_property
    def _nodes(self) -> PairSum:
        cloud = self._means.cloud
        return PairSum(cloud.subset(np.arange(cloud.size)[self._node_rows]), NEGLIGIBLE)

    def _with_care(self, queries: Floats) -> tuple[Floats, Floats]:
        """Sum pairs, and keep the loose rows apart, so that doubt attaches to the cells alone."""
        most, remainders = self._cells.log_limits(queries, np.full(len(queries), -math.inf))
        found = self._nodes.log_sums(queries - self._origin)
        useful = (remainders < most) & (found[:, 1] > 0)
        logs = np.where(useful, found[:, 0] + np.log(found[:, 1]), -math.inf)
        moments, share = np.where(useful[:, None], self._moments(found[:, 1:].T), 0.0), 1.0
        if self._loose is not None:
            loose_logs, loose = self._loose.moments(queries)
            totals = np.logaddexp(logs, loose_logs := loose_logs - math.log(self._unit))
            share, rest = np.exp([logs - totals, loose_logs - totals])
            gaps = (moments - loose)[:, : self._width]
            between = (gaps[:, : self.scales.spread, None] * gaps[:, None]).reshape(len(gaps), -1)
            moments, logs = (moments.T * share + loose.T * rest).T, totals
            moments[:, self._width :] += (between.T * share * rest).T
        return self._solved(
            queries, moments, np.exp(np.where(useful, remainders, most) - logs), share
        )
