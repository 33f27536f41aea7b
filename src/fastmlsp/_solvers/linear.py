"""The solution of normal equations, of least norm where they have many."""

import functools
from typing import NamedTuple

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.normal_equations import Table
from fastmlsp._compute.scoring import Linear
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.normal_equations import back_substitute, pivoted_cholesky
from fastmlsp._kernels.triangular import substitute
from fastmlsp._solvers.pca import left_singular

EXACT_NOISE, ROUNDED_NOISE = 2.0**-96, 2.0**-49
"""For each column, the share of a variance that double-double and float64 sums leave in doubt."""

_FORGOTTEN = 2.0**-900  # Squares that have faded this far are about to lose digits.
_LOOSE = 1e-6  # If a relation leaves this share of a variance, using it would change predictions.


class Axes(NamedTuple):
    """The singular vectors and values of the rows, with all columns in one unit."""

    vectors: Floats
    """(features, rank)"""
    values: Floats
    unit: float
    shares: Floats
    """(features, 1): each column's own unit over that one."""


class Solution:
    """Minimises Σ w (y - b - xᵀβ)² + alpha |β|². A table about zero gives b = 0.

    Attributes are in the table's units unless they say otherwise.
    """

    def __init__(
        self, table: Table, features: int, alpha: float, epsilon: float, noise: float
    ) -> None:
        self.table, self.features = table, features
        (entries, units), end = table, features + 1
        self.penalties = np.zeros(len(units))
        with np.errstate(over="ignore"):
            self.penalties[1:end] = np.minimum(
                alpha / units[0] / units[1:end] / units[1:end], 1e100
            )
        squares = entries[0].diagonal()[:end]
        rounding = epsilon**2 / 4 * (squares + entries[0, 0, 0] * entries[0, 0, :end] ** 2)

        def floors_of(terms: Floats) -> Floats:
            """A column whose values differ in their last bits alone still differs."""
            doubt = terms * rounding + features * noise * squares
            return np.minimum(doubt, squares / 2) + _FORGOTTEN

        # A relation gathers the rounding of its terms, which at first may be all columns.
        terms = np.full(end, float(features))
        left, basic = self._factor(floors_of(terms))
        if len(self._redundant):
            terms[self._redundant] = counts = 1 + np.count_nonzero(self._relations, axis=0)
            longest = np.where(self._relations, counts, 0).max(axis=1)
            terms[self._pivots] = np.where(longest, longest, features)
            if (left > floors_of(terms)[self._redundant]).any():
                left, basic = self._factor(floors_of(terms))
            self._relations[:, left > _LOOSE * squares[self._redundant]] = 0.0
        self.slopes = self.shortest(basic[1:])
        """(features, targets)"""
        means = entries[0, 0, 1:end]
        moved = self.slopes.copy()
        moved[self._pivots - 1] -= basic[1:]
        self.intercepts = (basic[0] - means @ moved) * units[end:]
        """In data units."""

    def _factor(self, floors: Floats) -> tuple[Floats, Floats]:
        """Return what the pivots leave of the other columns, and the intercepts and slopes on them."""
        (entries, units), end = self.table, self.features + 1
        floors = np.append(floors, np.full(len(units) - end, np.inf))
        left, pivots = np.zeros((2, 1, len(units))), np.zeros(end, np.int64)
        factor = np.zeros((2, end, len(units)))
        # With the mean as its first row, the triangle solves for the intercept too.
        factor[0, 0, 0], factor[:, 0, 1:] = 1.0, entries[:, 0, 1:]
        with np.errstate(over="ignore"):
            steps = pivoted_cholesky(entries, self.penalties, floors, left, pivots, factor)
        self.rank, self._pivots, factor = steps - 1, pivots[1:steps], factor[:, :steps]
        self.root = factor[0, 1:, 1:end]
        """R, of shape (rank, features), with RᵀR the penalised scatter."""
        self.objective = np.maximum(left[0, 0, end:], 0.0)

        is_other = np.ones(len(units), np.bool_)
        is_other[pivots[:steps]] = False
        others = np.flatnonzero(is_other)
        solved = factor.take(others, axis=2)
        back_substitute(factor.take(pivots[:steps], axis=2), solved)
        self._redundant = others[: self.features - self.rank]
        relations, basic = np.hsplit(solved[0], [len(self._redundant)])
        # What is only rounding must not tie a redundant column to one in far smaller units.
        shares = np.abs(relations[1:]) * np.sqrt(entries[0].diagonal()[self._pivots, None])
        self._relations = np.where(shares > np.sqrt(floors[self._redundant]), relations[1:], 0.0)
        return left[0, 0, self._redundant], basic

    def shortest(self, basic: Floats) -> Floats:
        """From slopes on the pivot columns, the shortest in data units that predict the same."""
        slopes = np.zeros((self.features, basic.shape[1]))
        if self._relations.any():
            left, values, right = self._sharing
            shared = right.T @ (left.T @ (basic / self._units_of(self._pivots)) * values[:, None])
            slopes[self._redundant - 1] = shared = shared * self._units_of(self._redundant)
            basic = basic - self._relations @ shared
        slopes[self._pivots - 1] = basic
        return slopes

    @np.errstate(over="ignore")
    def _units_of(self, columns: np.ndarray) -> Floats:
        """As a column, relative to the greatest that takes part in a relation."""
        units = self.table.units
        return np.clip(units[columns, None] / units[self._redundant].max(), 1e-150, 1e150)

    @property
    def _relations_in_data_units(self) -> Floats:
        """K, with which the pivot columns make up the redundant ones."""
        return self._relations * self._units_of(self._redundant).T / self._units_of(self._pivots)

    @functools.cached_property
    def _sharing(self) -> tuple[Floats, Floats, Floats]:
        """The SVD of K, with values s / (1 + s²): the β₂ that minimises |β - K β₂|² + |β₂|²."""
        left, values, right = np.linalg.svd(self._relations_in_data_units, full_matrices=False)
        # Exact zeros must stay so, whatever the size of the slopes and units that they multiply.
        left[~self._relations.any(axis=1)] = 0.0
        right[:, ~self._relations.any(axis=0)] = 0.0
        return left, values / (1 + values**2), right

    @functools.cached_property
    def inverse_root(self) -> Floats:
        """G, of shape (features, rank), with G Gᵀ the pseudo-inverse of the penalised scatter."""
        substitute(as_block(self.root[:, self._pivots - 1].T), inverse := np.eye(self.rank))
        return self.shortest(inverse.T)

    @functools.cached_property
    def axes(self) -> Axes:
        units = self.table.units[1 : self.features + 1]
        shares = units / units.max()
        rows = (self.root * shares).T
        if not len(self._redundant):
            return Axes(*left_singular(rows), units.max(), shares[:, None])
        # The rounding in a large redundant column would outweigh a small column, so go by its
        # relation. With the largest pivots first, the triangle adds none of them to a smaller one.
        order = np.argsort(-np.abs(rows[self._pivots - 1]).max(axis=1))
        places = np.append(self._pivots[order], self._redundant) - 1
        relations = self._relations_in_data_units[order]
        basis, triangle = np.linalg.qr(np.vstack([np.eye(self.rank), relations.T]))
        vectors, values = left_singular(triangle @ rows[places[: self.rank]])
        return Axes((basis @ vectors)[np.argsort(places)], values, units.max(), shares[:, None])

    def in_data_units(self, slopes: Floats) -> Floats:
        units = self.table.units
        return slopes * units[self.features + 1 :] / units[1 : self.features + 1, None]

    @property
    def means(self) -> Floats:
        """(2, columns), in data units: the sum of two floats."""
        return self.table.entries[:, 0, 1:] * self.table.units[1:]

    @functools.cached_property
    def predictor(self) -> Linear:
        means, features = self.means, self.features
        return Linear(means[:, :features], self.in_data_units(self.slopes), means[0, features:])
