"""A least-squares fit with its choice of penalty and its statistics."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.normal_equations import is_conditioned
from fastmlsp._compute.scoring import Quadratic
from fastmlsp._solvers.linear import EXACT_NOISE, ROUNDED_NOISE, Solution
from fastmlsp._solvers.rank import quotient_or_zero
from fastmlsp._summaries.normal_equations import NormalEquations

_LEAST_ROUNDED_EIGENVALUE = 1e-6  # Leaves the coefficients about nine digits.
_LEAST_ROUNDED_RESIDUAL = 1e3  # In units of its own rounding.
_FROM_ROWS = "Fit LeastSquares from the rows, for which it keeps twice the digits."


class LinearFit:
    """Results have the targets along their last axis."""

    def __init__(self, summary: NormalEquations, size: float, settings: Any) -> None:
        assert summary.table is not None
        self.size, self._is_rounded = summary.effective(size), summary.is_rounded
        self._has_intercept = bool(settings.fit_intercept)
        self._table = table = summary.table if self._has_intercept else summary.table.uncentred()
        features = len(table.units) - 1 - summary.targets.width
        self._end, self._weight = features + 1, float(table.entries[0, 0, 0])
        noise = ROUNDED_NOISE if summary.is_rounded else EXACT_NOISE
        self._solve = functools.partial(
            Solution, table, features, epsilon=summary.epsilon, noise=noise
        )
        alphas = np.ravel(settings.alpha).astype(np.float64)
        self.alpha = float(alphas[self._scores(alphas).argmin() if len(alphas) > 1 else 0])
        self.solution = self._solve(self.alpha) if self.alpha else self.unpenalised
        if summary.is_rounded:
            scatter = table.entries[0, 1:, 1:] + np.diag(self.solution.penalties[1:])
            if not is_conditioned(scatter, features, _LEAST_ROUNDED_EIGENVALUE, 0.0):
                raise ValueError(
                    "The Moments hold too few digits for this fit: its columns are collinear, or "
                    f"nearly so. {_FROM_ROWS}"
                )

    @functools.cached_property
    def unpenalised(self) -> Solution:
        return self._solve(0.0)

    def _scores(self, alphas: Floats) -> Floats:
        """Generalised cross-validation: all targets' squared residuals over (n - parameters)²."""
        plain, units = self.unpenalised, self._table.units
        if not plain.rank:
            return np.zeros(len(alphas))
        vectors, values, x_unit, shares = plain.axes
        y_units = units[self._end :] / units[self._end :].max()
        slopes = quotient_or_zero(plain.slopes, shares)
        explained = np.square(values[:, None] * (vectors.T @ slopes) * y_units).sum(axis=1)
        with np.errstate(all="ignore"):
            lost = np.nan_to_num(1 / (1 + (values * x_unit) ** 2 * units[0] / alphas[:, None]))
            freedom = self.size - self._has_intercept - (1 - lost).sum(axis=1)
            scores = (plain.objective @ y_units**2 + lost**2 @ explained) / freedom**2
        return np.where(freedom > 1e-9 * self.size, scores, np.inf)

    @functools.cached_property
    def residual_squares(self) -> Floats:
        solution = self.solution
        penalty = solution.penalties[1 : self._end] @ solution.slopes**2
        return np.maximum(solution.objective - penalty, 0.0)

    @property
    def r2(self) -> Floats:
        total = self._table.entries[0].diagonal()[self._end :]
        return 1 - self.residual_squares / np.where(total > 0, total, 1.0)

    @functools.cached_property
    def freedom(self) -> float:
        """The residual degrees of freedom; a penalty makes a parameter count for less than one."""
        solution = self.solution
        parameters = float(solution.rank + self._has_intercept)
        if self.alpha:
            variances = (solution.inverse_root**2).sum(axis=1)
            parameters -= float(solution.penalties[1 : self._end] @ variances)
        return self.size - parameters

    @functools.cached_property
    def _noise(self) -> Floats:
        """The standard deviation of a row of weight one, in the table's units."""
        if self._is_rounded:
            roots = np.sqrt(self._table.entries[0].diagonal())
            terms = roots[1 : self._end] @ np.abs(self.solution.slopes) + roots[self._end :]
            if (self.residual_squares < _LEAST_ROUNDED_RESIDUAL * 2.0**-52 * terms**2).any():
                raise ValueError(
                    f"The Moments hold too few digits for the residuals of so close a fit. {_FROM_ROWS}"
                )
        return np.sqrt(self.residual_squares / (self.freedom if self.freedom > 1e-9 else math.nan))

    @functools.cached_property
    def _spread(self) -> Floats:
        """F, with F Fᵀ the covariance of the slopes per unit of noise."""
        if not (self.alpha and (plain := self.unpenalised).rank):
            return self.unpenalised.inverse_root
        if plain.rank < self.solution.rank == plain.features:  # The penalty admits the rounding.
            plain = self._solve(0.0, epsilon=0.0)
        # Products of triangular factors would cancel along collinear columns.
        vectors, values, unit, shares = plain.axes
        with np.errstate(over="ignore"):
            pulls = quotient_or_zero(self.alpha / self._table.units[0] / unit, values) / unit
        return quotient_or_zero(shares * vectors, values + pulls)

    @property
    def residual_std(self) -> Floats:
        return self._noise * math.sqrt(self.size / self._weight) * self._table.units[self._end :]

    @property
    def slope_errors(self) -> Floats:
        errors = np.hypot.reduce(self._spread, axis=1, initial=0.0)
        return self.solution.in_data_units(errors[:, None] * self._noise)

    @property
    def intercept_errors(self) -> Floats:
        at_mean = self._table.entries[0, 0, 1 : self._end] @ self._spread
        share = math.hypot(math.sqrt(self._has_intercept / self._weight), *at_mean)
        return share * self._noise * self._table.units[self._end :]

    @functools.cached_property
    def _leverage(self) -> Quadratic:
        spread = self._spread if self._spread.size else np.zeros((self._end - 1, 1))
        whitener = spread * math.sqrt(self._weight) / self._table.units[1 : self._end, None]
        return Quadratic(self.solution.means[None, :, : self._end - 1], [whitener], np.zeros(1))

    def prediction_std(self, rows: NDArray[Any]) -> Floats:
        """Of a new y at each row: the noise and the doubt in the fit together."""
        leverage = (self._has_intercept - 2 * self._leverage(rows)[0]) / self.size
        return np.sqrt(1 + leverage) * self.residual_std
