"""Gaussian sums over compressed samples, with a bound on each error.

A cell acts through signed weights on its Chebyshev nodes, which is polynomial interpolation of the
kernel over the cell. The remainder of that, and the least and most that the cell can add, are each
bounded by a slightly wider Gaussian at the cell's centre: one more kernel sum bounds all three.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.blocks import LEAST_TOLERANCE, Blocks, Geometry, with_neighbours
from fastmlsp._compute.cells import CellSet
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.kernel_sum import KernelSum
from fastmlsp._compute.lattice import Lattice
from fastmlsp._compute.pair_sum import PairSum
from fastmlsp._compute.transform import GaussTransform
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.lattice import ORDER
from fastmlsp._kernels.profiles import Gaussian

_LEBESGUE = 2.29  # Σ |weights| of one point's nodes, per axis, at most.
_MOMENT_ROUNDING = 1e-12  # Of a cell's mass: long sums, then the solve for node weights.
_ENVELOPE_TOLERANCE = 0.01
_NEAR_NODES = 64.0  # In bandwidths. Rounding farther ones is within the allowance for |log p|.
_NODES_PER_GROUP = 1 << 19
_MOST_GRID_BYTES = 1 << 27


class CellShape:
    """A cell in bandwidth units, and the bounds that follow from it."""

    def __init__(self, widths: Floats, bandwidth: Bandwidth) -> None:
        edges = bandwidth.whiten(np.diag(widths / 2))
        self.halves = np.linalg.norm(edges, axis=1)
        self.radius = float(np.linalg.norm(np.abs(edges).sum(axis=0)))
        self.lebesgue = _LEBESGUE ** len(widths)

    def log_upper(self, excess: Any) -> Any:
        """k anywhere in a cell is at most this times the centre's Gaussian of variance 1 + excess."""
        return self.radius**2 / (2 * excess)

    def log_remainder(self, excess: float) -> float:
        """The same for the error of interpolating k."""
        # The eighth derivative along a line is He₈(s) k with |s| ≤ r.
        r = np.linspace(0, 2 * self.radius / excess + 8 * math.sqrt(1 + 1 / excess), 2000)
        hermite = np.maximum.accumulate(np.abs(hermite_e.hermeval(r, [0] * ORDER + [1])))
        exponents = (r * (2 * self.radius - excess * r) + self.radius**2) / (2 * (1 + excess))
        growth = _LEBESGUE ** np.arange(len(self.halves))
        nodal = (
            2 * float(growth @ (np.sort(self.halves)[::-1] / 2) ** ORDER) / math.factorial(ORDER)
        )
        return math.log(1.05 * nodal + 1e-300) + float((np.log(hermite) + exponents).max())

    def bulk_error(self) -> float:
        """The bound on the relative error where the density is smooth."""
        return math.exp(min(self.log_remainder(1.0), 700.0)) * 2 ** (len(self.halves) / 2)


def coarsest(lattice: Lattice, bandwidth: Bandwidth, tolerance: float) -> Lattice:
    """Fewer cells are faster, and these still leave room for the tails."""
    exponents = lattice.exponents.copy()
    while True:
        exponents[axis := np.argmin(exponents - np.log2(bandwidth.widths))] += 1
        shape = CellShape(np.ldexp(1.0, exponents), bandwidth)
        if shape.bulk_error() > tolerance * (1e-12 if len(exponents) == 1 else 1e-7):
            exponents[axis] -= 1
            return lattice.coarsened(exponents)


class CellSum:
    """The cells' part of a sum whose weights are the lattice's divided by `unit`."""

    def __init__(
        self, lattice: Lattice, unit: float, bandwidth: Bandwidth, tolerance: float
    ) -> None:
        self.lattice, self._unit, self._bandwidth = lattice, unit, bandwidth
        self._shape = CellShape(lattice.widths, bandwidth)
        self._masses = lattice.masses / unit
        self._origin = lattice.middle()
        self._centres = lattice.centres(self._origin)
        self._tolerance = tolerance
        self._node_tolerance = max(tolerance / (40 * self._shape.lebesgue), LEAST_TOLERANCE)
        order = np.lexsort(lattice.keys[::-1])
        per_group = _NODES_PER_GROUP // lattice.moments.shape[1]
        self._groups = [order[slice(*span)] for span in pool.spans(len(lattice), per_group)]
        # With no tolerance, the caller sums the nodes.
        self._summing = self._node_tolerance if tolerance else 0.0
        self._envelopes: dict[float, KernelSum] = {}

    def _cloud(self, points: Floats, weights: Floats | None, variance: float = 1.0) -> Cloud:
        bandwidth = self._bandwidth.scaled(math.sqrt(variance))
        return Cloud(points, weights, bandwidth, Gaussian(), np.zeros(len(self._origin)))

    def _nodes(self) -> Iterator[tuple[Floats, Floats]]:
        for group in self._groups:
            points, weights = self.lattice.subset(group).nodes(self._origin)
            yield points, weights / self._unit

    @functools.cached_property
    def _transform(self) -> GaussTransform | None:
        geometry = Geometry(self._cloud(self._centres, None), self._node_tolerance)
        occupied = geometry.occupied(self._centres)
        if len(occupied.numbers) < len(self._centres) or self._shape.radius > 2:
            return None
        blocks = Blocks(CellSet(with_neighbours(occupied.keys)).keys)
        if len(occupied) * geometry.block_nodes * 8 > _MOST_GRID_BYTES:
            return None
        return GaussTransform(geometry, blocks, self._nodes())

    def _envelope(self, queries: Floats, excess: float) -> Floats:
        """An upper bound on the log-sum of Gaussians of variance 1 + excess at the centres."""
        sums = self._envelopes.get(excess)
        if sums is None:
            sums = KernelSum(
                self._cloud(self._centres, self._masses, 1 + excess), _ENVELOPE_TOLERANCE
            )
            if excess >= 1 / 16:
                self._envelopes[excess] = sums
        logs = sums.log_sums(queries)
        return logs + _ENVELOPE_TOLERANCE + 1e-12 * np.abs(logs)

    def _bounds(self, queries: Floats, excess: float) -> Floats:
        """Rows of logs: the cells' least and greatest sum, and the error of their nodes' sum."""
        shape, log_mass = self._shape, math.log(self._masses.sum())
        envelope = self._envelope(queries, excess)
        # From (r + radius)² ≤ r² / (1 - e) + radius² / e, and Jensen's inequality.
        narrow = min(excess, 0.5)
        certain = envelope - 2 * (_ENVELOPE_TOLERANCE + 1e-12 * np.abs(envelope)) - log_mass
        least = log_mass + certain * (1 + excess) / (1 - narrow) - shape.log_upper(narrow)
        most = envelope + shape.log_upper(excess)
        rounding = _MOMENT_ROUNDING + shape.lebesgue * (self._summing + self._misplacement(queries))
        error = np.logaddexp(envelope + shape.log_remainder(excess), most + np.log(rounding))
        return np.array([least, most, error])

    @functools.cached_property
    def _farthest(self) -> float:
        return float(np.abs(self._bandwidth.whiten(self._centres)).max())

    def _misplacement(self, queries: Floats) -> Floats:
        """What rounding the coordinates of nodes can do to a term that matters at each query."""
        own = np.abs(self._bandwidth.whiten(queries).T).max(axis=0)
        return np.fmin(own + _NEAR_NODES, self._farthest) * 2.0**-48

    def _by_pairs(self, queries: Floats, unit: Floats, floor: Floats) -> Floats:
        """The nodes' sum over exp(unit), off by the node tolerance of exp(floor) and of Σ |w| k."""
        values, whitened = np.zeros(len(queries)), self._bandwidth.whiten(queries)
        floor = floor - math.log(2 * len(self._groups))
        for group in self._groups:
            centres = self._bandwidth.whiten(self._centres[group])
            gaps = np.maximum(centres.min(axis=0) - whitened, whitened - centres.max(axis=0))
            distances = np.linalg.norm(np.maximum(gaps, 0.0), axis=1) - self._shape.radius
            most = math.log(self._shape.lebesgue * self._masses[group].sum())
            most -= np.maximum(distances, 0.0) ** 2 / 2
            if len(near := np.flatnonzero(most > floor + math.log(self._node_tolerance))):
                points, weights = self.lattice.subset(group).nodes(self._origin)
                for sign in (1, -1):
                    if (chosen := sign * weights > 0).any():
                        cloud = self._cloud(points[chosen], sign * weights[chosen] / self._unit)
                        logs = PairSum(cloud, self._node_tolerance).log_sums(queries[near])
                        values[near] += sign * np.exp(logs - unit[near])
        return values

    def log_limits(self, queries: Floats, wanted: Floats) -> Floats:
        """Rows of logs: the most that the cells add, and that their nodes err by.

        Work stops once the error is below exp(wanted).
        """
        queries = as_block(queries - self._origin)
        bounds = self._bounds(queries, 1.0)
        for best in self._excesses(bounds):
            self._tighten(queries, bounds, ~(bounds[2] < wanted), best)
        return bounds[1:]

    def _excesses(self, bounds: Floats) -> tuple[Floats, Floats]:
        """Narrower envelopes serve farther queries; one suits the remainder and one the range."""
        r = np.sqrt(np.maximum(4 * (math.log(self._masses.max()) - bounds[1]), 16.0))
        return ORDER / r**2, self._shape.radius / r

    def _tighten(self, queries: Floats, bounds: Floats, loose: Any, excesses: Floats) -> None:
        rungs = np.clip(np.round(-np.log2(excesses) / 2), 1, 24)
        for rung in np.unique(rungs[loose]):
            rows = np.flatnonzero(loose & (rungs == rung))
            better = self._bounds(queries[rows], 4.0**-rung)
            bounds[0, rows] = np.fmax(bounds[0, rows], better[0])
            bounds[1:, rows] = np.fmin(bounds[1:, rows], better[1:])

    def log_sums(self, queries: NDArray[Any], known: Floats) -> Floats:
        """Rows of logs: the estimate, and the least and the most that the truth can be.

        Work stops once the error is small beside the sum plus exp(known).
        """
        out = np.full((3, len(queries)), -math.inf)
        finite = np.flatnonzero(np.isfinite(queries).all(axis=1))
        for span in pool.spans(len(finite), 1 << 20):
            rows = finite[slice(*span)]
            with np.errstate(all="ignore"):
                out[:, rows] = self._sum(as_block(queries[rows] - self._origin), known[rows])
        return out

    def _sum(self, queries: Floats, known: Floats) -> Floats:
        # The nodes' sum and its absolute error, both in units of exp(scales).
        values, slack, scales = (np.full(len(queries), x) for x in (0.0, math.inf, 0.0))
        if self._transform is not None:
            spans = pool.spans(len(queries), self._transform.queries_per_task)
            parts = pool.run(self._transform.evaluate, [queries[slice(*span)] for span in spans])
            values, slack = np.hstack(parts)
        bounds = self._bounds(queries, 1.0)

        def estimate() -> tuple[Floats, NDArray[np.bool_]]:
            """Intersect the two intervals that hold the sum, and say where that is too wide."""
            least, most, error = bounds
            value = np.sign(values) * np.exp(np.log(np.abs(values)) + scales - most)
            margin = np.exp(error - most) + np.exp(np.log(slack) + scales - most)
            low = np.fmax(least, np.log(value - margin) + most)
            high = np.fmin(most, np.log(value + margin) + most)
            middle = np.where(margin < value, np.log(value) + most, (low + high) / 2)
            width = np.logaddexp(known, high) - np.logaddexp(known, low)
            return np.array([np.clip(middle, low, high), low, high]), width > self._tolerance

        result, loose = estimate()
        for best in self._excesses(bounds):
            if not loose.any():
                return result
            self._tighten(queries, bounds, loose, best)
            result, loose = estimate()
        rows = np.flatnonzero(loose & (bounds[2] < np.minimum(bounds[1], np.log(slack))))
        scales[rows] = bounds[1, rows]
        values[rows] = self._by_pairs(queries[rows], scales[rows], bounds[0, rows])
        slack[rows] = self._node_tolerance * np.exp(bounds[0, rows] - scales[rows])
        return estimate()[0]
