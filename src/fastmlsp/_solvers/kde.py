"""A solved kernel density estimate."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.direct import DirectSum
from fastmlsp._kernels.profiles import PROFILES
from fastmlsp._solvers import radial

KERNELS = tuple(PROFILES)


class Mixture:
    """One kernel on each point, in proportion to its positive weight."""

    def __init__(
        self, points: Floats, weights: Floats | None, bandwidth: Bandwidth, kernel: str
    ) -> None:
        self.points, self.bandwidth, self.kernel = points, bandwidth, kernel
        self.unit = 1.0 if weights is None else float(weights.max())
        self.weights = None if weights is None else weights / self.unit
        self.total = len(points) if self.weights is None else float(self.weights.sum())
        self.log_volume = bandwidth.log_volume() + radial.log_integral(kernel, points.shape[1])
        self.sums = DirectSum(Cloud(points, self.weights, bandwidth, PROFILES[kernel]))

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        return self.sums.log_sums(queries, offset=-self.log_volume - math.log(self.total))

    def loo_logpdf(self, *, counts: bool) -> Floats:
        """The log-density at each point without its row, or without one unit of its count."""
        weights = np.ones(len(self.points)) if self.weights is None else self.weights
        others = self.total - weights
        largest = int(weights.argmax())  # Only this difference can cancel.
        others[largest] = weights[:largest].sum() + weights[largest + 1 :].sum()
        stays = np.maximum(weights - 1 / self.unit, 0.0) if counts else 0.0
        if not np.all(others + stays > 0):
            raise ValueError("Leaving one out needs at least two samples; X has 1 sample.")
        log_sums = self.sums.log_sums(self.points, np.arange(len(self.points)))
        with np.errstate(divide="ignore"):
            log_sums = np.logaddexp(log_sums, np.log(stays))
        return log_sums - np.log(others + stays) - self.log_volume

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        shares = None if self.weights is None else self.weights / self.total
        centres = self.points[rng.choice(len(self.points), count, p=shares)]
        return centres + self.bandwidth.colour(
            radial.draw(self.kernel, count, centres.shape[1], rng)
        )
