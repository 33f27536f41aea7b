"""The distribution function and quantiles of a kernel density estimate of one variable."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.optimize import brentq, elementwise

from fastmlsp._checks import Floats
from fastmlsp._compute.line import Line
from fastmlsp._kernels.profiles import PROFILES
from fastmlsp._solvers import radial
from fastmlsp._solvers.mixture import Mixture

_UNDERFLOW = 750.0
_FEW_SHARES = 6  # So many are solved singly in the time that the solver for arrays adds.


class Cumulative:
    """Each tail is summed from its own side, so both keep their relative accuracy."""

    def __init__(self, mixture: Mixture) -> None:
        points, weights, self._origin = mixture.signed_points()
        self._width, self._walls = float(mixture.bandwidth.widths[0]), mixture.walls
        self._line = Line(points[:, 0], weights, self._width, PROFILES[mixture.kernel], tail=True)
        self._total = self._line.cumulative[0][-1]
        self._reach = self._width * float(radial.reach(mixture.kernel, np.array(_UNDERFLOW)))
        self._low, self._high = -math.inf, math.inf
        if self._walls is not None:
            self._low, self._high = self._walls.low[0], self._walls.high[0]

    def tail(self, x: Floats, *, upper: bool) -> Floats:
        """The mass above or below each x."""
        inside = np.clip(x, self._low, self._high)
        mass = self._line.masses(inside - self._origin)[upper]
        if self._walls is not None:
            with np.errstate(invalid="ignore"):
                mass += self._reflected(inside) * (-1 if upper else 1)
        mass = np.clip(mass / self._total, 0.0, 1.0)
        mass[x <= self._low], mass[x >= self._high] = float(upper), float(not upper)
        return mass

    def _reflected(self, x: Floats) -> Floats:
        """The mass that reflection moves from above x to below it."""
        assert self._walls is not None
        moved, ends = np.zeros(len(x)), self._line.values[[0, -1]] + self._origin
        for side in (-1, 1):
            for count, image in enumerate(self._walls.reflections(x, 0, side)):
                if not (side * (image - ends[int(side > 0)]) < self._reach).any():
                    break
                moved += side * (-1) ** count * self._line.masses(image - self._origin)[side > 0]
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
        for upper in (False, True):
            rows = np.flatnonzero((shares > 0) & (shares < 1) & ((shares > 0.5) == upper))
            if not len(rows):
                continue
            places = np.searchsorted(before, shares[rows] + np.array([[-1e-9], [1e-9]]))
            ends = (
                values[np.minimum(places, len(values) - 1)]
                + np.array([[-1.01], [1.01]]) * self._reach
            )
            ends = np.clip(np.nextafter(ends, [[-math.inf], [math.inf]]), self._low, self._high)
            wanted = 1 - shares[rows] if upper else shares[rows]
            out[rows] = self._solved(wanted, ends, upper=upper)
        return out

    def _solved(self, masses: Floats, brackets: Floats, *, upper: bool) -> Any:
        def excess(x: Any, mass: Any) -> Floats:
            return np.log(self.tail(np.atleast_1d(x), upper=upper) + 5e-324) - np.log(mass)

        least = max(self._width * 1e-100, 5e-324)
        if len(masses) > _FEW_SHARES:
            tolerances = {"xatol": least, "fatol": 1e-15}
            return elementwise.find_root(
                excess, tuple(brackets), args=(masses,), tolerances=tolerances
            ).x
        return [
            brentq(lambda x, mass: excess(x, mass)[0], *ends, (mass,), least, maxiter=2000)
            for mass, ends in zip(masses, brackets.T, strict=True)
        ]
