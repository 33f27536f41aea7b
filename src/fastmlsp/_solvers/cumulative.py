"""The distribution function and quantiles of a kernel density estimate of one variable."""

import math
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.line import Line
from fastmlsp._kernels.profiles import PROFILES
from fastmlsp._solvers import radial
from fastmlsp._solvers.mixture import Mixture
from fastmlsp._solvers.roots import bracketed_roots

_UNDERFLOW = 750.0
_UNSEEN = 50.0  # A fall that hides a term in rounding, even after thousands of reflections.


class Cumulative:
    """Each tail is summed from its own side, so both keep their relative accuracy."""

    def __init__(self, mixture: Mixture) -> None:
        points, weights, self._origin = mixture.signed_points()
        self._width, self._walls = float(mixture.bandwidth.widths[0]), mixture.walls
        self._line = Line(points[:, 0], weights, self._width, PROFILES[mixture.kernel], tail=True)
        self._kernel = mixture.kernel
        self._total = self._line.cumulative[0][-1]
        self._reach = self._width * float(radial.reach(mixture.kernel, np.array(_UNDERFLOW)))
        self._low, self._high = -math.inf, math.inf
        if self._walls is not None:
            self._low, self._high = self._walls.low[0], self._walls.high[0]

    def tail(self, x: Floats, *, upper: Any) -> Floats:
        """The mass above each x where `upper` holds, and elsewhere that below."""
        inside = np.clip(x, self._low, self._high)
        below, above = self._line.masses(inside - self._origin)
        mass = np.where(upper, above, below)
        if self._walls is not None:
            with np.errstate(invalid="ignore"):
                mass += self._reflected(inside, mass) * np.where(upper, -1, 1)
        mass = np.clip(mass / self._total, 0.0, 1.0)
        return np.where((x <= self._low) | (x >= self._high), (x <= self._low) == upper, mass)

    def _reflected(self, x: Floats, mass: Floats) -> Floats:
        """The mass that reflection moves from above x to below it, to the rounding of `mass`."""
        assert self._walls is not None
        moved, ends = np.zeros(len(x)), self._line.values[[0, -1]] + self._origin
        falls = _UNSEEN - np.log(np.maximum(mass / self._total, 5e-324))
        reach = self._width * radial.reach(self._kernel, falls)
        for side in (-1, 1):
            for count, image in enumerate(self._walls.reflections(x, 0, side)):
                if not len(near := np.flatnonzero(side * (image - ends[int(side > 0)]) < reach)):
                    break
                beyond = self._line.masses(image[near] - self._origin, mass[near])[side > 0]
                moved[near] += side * (-1) ** count * beyond
        return moved

    def quantile(self, shares: Floats) -> Floats:
        values = self._line.values + self._origin
        lowest, highest = -math.inf, math.inf
        if self._reach == self._width:
            lowest, highest = values[0] - self._width, values[-1] + self._width
        out = np.where(shares == 0, max(lowest, self._low), min(highest, self._high))
        out[np.isnan(shares)] = math.nan
        # No kernel moves mass farther than its reach, so the samples' own quantiles bracket ours.
        before = np.maximum.accumulate(self._line.cumulative[0][1:]) / self._total
        if not len(rows := np.flatnonzero((shares > 0) & (shares < 1))):
            return out
        places = np.searchsorted(before, shares[rows] + np.array([[-1e-9], [1e-9]]))
        ends = (
            values[np.minimum(places, len(values) - 1)] + np.array([[-1.01], [1.01]]) * self._reach
        )
        ends = np.clip(np.nextafter(ends, [[-math.inf], [math.inf]]), self._low, self._high)

        upper, targets = shares[rows] > 0.5, np.log(np.minimum(shares[rows], 1 - shares[rows]))

        def excess(x: Floats, which: Indices) -> Floats:
            return np.log(self.tail(x, upper=upper[which]) + 5e-324) - targets[which]

        out[rows] = bracketed_roots(excess, ends, self._width * 1e-100, 1e-15)
        return out
