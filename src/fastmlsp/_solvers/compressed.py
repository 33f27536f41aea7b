"""A Gaussian kernel density estimate from compressed samples."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cell_sum import CellShape, CellSum, coarsest
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.kernel_sum import KernelSum
from fastmlsp._compute.lattice import Lattice
from fastmlsp._compute.pairwise import NO_EXTRAS
from fastmlsp._compute.scatter import moments
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.profiles import Gaussian
from fastmlsp._solvers.bandwidth import from_numbers
from fastmlsp._solvers.mixture import Mixture
from fastmlsp._solvers.spread import WeightedSample
from fastmlsp._solvers.walls import Walls
from fastmlsp._summaries.examples import Examples
from fastmlsp._summaries.samples import Samples

_LEAST_RTOL = 1e-8  # What rounding in the cells' moments leaves within reach.
_HOPELESS = 10  # The tolerance grows with |log p|, which is seldom larger in the bulk.


def _centroids(samples: Samples, lattice: Lattice) -> tuple[Floats, Floats]:
    """The loose points, then a point for each cell, with their weights."""
    batch = samples.whole()
    points = np.vstack([batch.points, lattice.centres() + lattice.mean_offsets()])
    return points, np.append(batch.weights_or_ones(), lattice.masses)


def stand_ins(sample: WeightedSample, samples: Samples, unit: float) -> WeightedSample:
    """For the bandwidth rules: all rows rounded to the lattice, and their exact scatter."""
    assert samples.lattice is not None
    lattice = samples.lattice
    points, weights = _centroids(samples, lattice)
    scatter = (moments(points, weights).scatter[0] + lattice.within_scatter()) / unit
    with np.errstate(over="ignore"):
        rounded = (np.floor(points / lattice.widths) + 0.5) * lattice.widths
    rounded = np.clip(rounded, samples.extent[0], samples.extent[1])
    return replace(sample.with_points(rounded, weights / unit), scatter=scatter, has_counts=True)


def within_budget[Held: (Samples, Examples)](
    samples: Held, settings: Any, kernel: str = "gaussian"
) -> Held:
    """Compress `samples` if they exceed `max_memory`; raise if that is known to break `rtol`."""
    limit, rtol, columns = settings.max_memory, settings.rtol, samples.columns
    if samples.lattice is None and samples.nbytes <= limit:
        return samples
    is_rule = isinstance(settings.bandwidth, str)
    obstacles = {
        "only the Gaussian kernel can be compressed": kernel != "gaussian",
        "only up to three columns can be compressed": columns > 3,
        'bandwidth="cv" needs every row': is_rule and settings.bandwidth == "cv",
        f"compression cannot do better than rtol={_LEAST_RTOL:g}": rtol < _LEAST_RTOL,
    }
    if obstacle := next((text for text, applies in obstacles.items() if applies), None):
        raise ValueError(
            f"The samples exceed max_memory={limit}, and {obstacle}. Raise max_memory."
        )
    bandwidth = None if is_rule else from_numbers(settings.bandwidth, columns)
    if samples.nbytes > limit:
        samples = samples.compressed(limit, None if bandwidth is None else bandwidth.widths)
    if bandwidth is not None and samples.lattice:
        error = CellShape(samples.lattice.widths, bandwidth).bulk_error()
        if error > _HOPELESS * rtol:
            remedy = f", or accept rtol={error:.0e}" if error < 0.1 else ""
            raise ValueError(
                f"max_memory={limit} cannot hold these samples to rtol={rtol:g} at this bandwidth. "
                f"Raise max_memory{remedy}."
            )
    return samples


class CompressedMixture(Mixture):
    """`points` and `weights` have one entry for each cell, at its centroid, after the loose ones."""

    def __init__(
        self,
        samples: Samples,
        bandwidth: Bandwidth,
        rtol: float,
        walls: Walls | None,
        row_weight: float,
    ) -> None:
        self._row_weight = row_weight
        assert samples.lattice is not None
        self._lattice = coarsest(samples.lattice, bandwidth, rtol)
        super().__init__(
            *_centroids(samples, self._lattice),
            bandwidth,
            "gaussian",
            rtol,
            walls,
            extent=samples.extent,
        )

    def _prepare(self) -> None:
        assert self.weights is not None
        self.tolerance = (self.rtol or 0.0) / 5
        self._loose = slice(0, len(self.points) - len(self._lattice))
        points, weights = self.points[self._loose], self.weights[self._loose]
        self._exact = None
        if len(points):
            self._exact = KernelSum(
                Cloud(points, weights, self.bandwidth, Gaussian()), self.tolerance
            )
        self._cells = CellSum(self._lattice, self.unit, self.bandwidth, self.tolerance * 5)

    def _intervals(self, queries: Floats, floor: Floats | float) -> Floats:
        """Rows of log-sums: the estimate, the least and the most."""
        exact = np.where(np.isnan(queries).any(axis=1), math.nan, -math.inf)
        if self._exact is not None:
            exact = self._exact.log_sums(queries, NO_EXTRAS)
        cells = self._cells.log_sums(queries, np.maximum(exact, floor))
        return np.logaddexp(cells, exact + np.array([[0], [-1], [1]]) * self.tolerance)

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        return self.logpdf_and_error(queries)[0]

    def logpdf_and_error(self, queries: NDArray[Any]) -> tuple[Floats, Floats]:
        queries = as_block(queries)
        with np.errstate(invalid="ignore"):
            sums = self._intervals(queries, -math.inf)
            if self.walls is not None:
                outside = self.walls.outside(queries)
                sums[:, outside] = -math.inf
                inside = np.where(outside[:, None], math.nan, queries)
                for rows, images, floor in self._images(inside, sums[1].copy()):
                    sums[:, rows] = np.logaddexp(sums[:, rows], self._intervals(images, floor))
            logs, low, high = sums
            errors = np.maximum(high - logs, logs - low) + self.tolerance / 100
        errors[np.isinf(logs)] = 0.0
        return logs - self.log_volume - math.log(self.total), errors

    def loo_logpdf(self, *, counts: bool = False) -> Floats:
        """At each loose point and centroid, without one row's worth of weight: for thresholds."""
        assert self.weights is not None
        with np.errstate(divide="ignore", invalid="ignore"):
            sums = self.logpdf(self.points) + self.log_volume + math.log(self.total)
            own = np.minimum(self.weights, self._row_weight / self.unit)
            logs = sums + np.log1p(-np.minimum(own * np.exp(-sums), 1.0))
        # Where a row is most of its own sum, the difference has no digits: sum the others.
        lonely = np.flatnonzero(~(logs[self._loose] > sums[self._loose] - 5))
        if len(lonely) and self._exact is not None:
            queries = as_block(self.points[lonely])
            exact = self._exact.log_sums(queries, NO_EXTRAS._replace(skip=lonely))
            logs[lonely] = np.logaddexp(exact, self._cells.log_sums(queries, exact)[0])
        return logs - self.log_volume - np.log(self.total - own)

    def signed_points(self) -> tuple[Floats, Floats | None, float]:
        assert self.weights is not None
        origin = self.points[self.weights.argmax()]
        nodes, weights = self._lattice.nodes(origin)
        points = np.vstack([self.points[self._loose] - origin, nodes])
        return points, np.append(self.weights[self._loose], weights / self.unit), float(origin[0])

    @functools.cached_property
    def _within_cells(self) -> Floats:
        return self._lattice.within_scatter() / self._lattice.masses.sum()

    def _scatter_within(self, rows: Indices, rng: np.random.Generator) -> Floats:
        """Give the rows of cells the mean covariance that the samples in a cell have."""
        within = self._within_cells
        noise = rng.multivariate_normal(
            np.zeros(len(within)), within, len(rows), check_valid="ignore"
        )
        return self.points[rows] + noise * (rows >= self._loose.stop)[:, None]
