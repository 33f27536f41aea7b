"""The objective of logistic regression, with its gradient and Hessians.

Parameters have a row for each class, or one row for two classes: the slopes on the standardised
columns, then the score at their centre.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.normal_equations import is_conditioned
from fastmlsp._compute.scatter import moments
from fastmlsp._compute.scoring import Linear
from fastmlsp._kernels.scoring import POSTERIORS
from fastmlsp._kernels.triangular import cholesky
from fastmlsp._solvers.newton import Solver

_MOST_JOINT_PARAMETERS = 4000
_LEAST_CURVATURE = 1e-10  # Beside one for a column alone; a float64 Hessian loses what is far less.
_VALUES_AT_ONCE = 1 << 20
_LAPACK_FROM = 500


class CodedRows(NamedTuple):
    """Finite rows, each with the place of its class."""

    rows: NDArray[Any]
    codes: NDArray[Any]
    weights: Floats | None

    def subset(self, keep: Any) -> CodedRows:
        return CodedRows(*(None if array is None else array[keep] for array in self))  # type: ignore[arg-type]


type Reading = Callable[[Callable[[CodedRows], Any], Callable[[Any, Any], Any]], Any]
"""Reads all rows once: applies a function to each part, and combines the results with another."""


def _curvatures(scores: Linear, pairs: Indices, centre: Floats, part: CodedRows) -> Floats:
    """Σ w pⱼ pₖ z zᵀ for each pair of classes, where z = (x - centre, 1); k = j is all but j."""
    size, (first, second) = len(centre) + 1, pairs.T
    blocks = np.zeros((len(pairs), size, size))
    is_product = len(pairs) > 2 * size  # Then one product with all z zᵀ beats a scatter for each.
    longest = _VALUES_AT_ONCE // max(len(pairs), scores.count, size**2 * is_product)
    for span in pool.spans(len(part.rows), max(longest, 256)):
        rows, _, weights = part.subset(slice(*span))
        posteriors = scores(rows, POSTERIORS)[0].T
        shares = 1 - posteriors if first[0] == second[0] else posteriors[second]
        shares *= posteriors if first[0] == second[0] else posteriors[first]
        np.maximum(shares, 1e-150, out=shares)  # Subnormal weights would be a hundred times slower.
        if weights is not None:
            shares *= weights
        if is_product:
            z = np.column_stack([rows - centre, np.ones(len(rows))])
            blocks += (shares @ (z[:, :, None] * z[:, None]).reshape(len(z), -1)).reshape(
                blocks.shape
            )
            continue
        for block, own in zip(blocks, shares, strict=True):
            (total,), (mean,), (scatter,) = moments(rows, np.ascontiguousarray(own))
            offset = np.append(mean[0] - centre, 1.0)
            block += total * np.outer(offset, offset)
            block[:-1, :-1] += scatter
    return blocks


def _inverse(hessian: Floats) -> Solver:
    scales = 1 / np.sqrt(hessian.diagonal() + 1e-300)
    scaled = hessian * scales * scales[:, None]
    # Without a penalty, collinear columns leave it singular.
    for damping in np.logspace(-13, 2, 6):
        factor = scaled + damping * np.eye(len(scales))
        if len(scales) > _LAPACK_FROM:
            if not linalg.lapack.dpotrf(factor.T, overwrite_a=True)[1]:
                break
        elif cholesky(factor) == len(scales):
            break
    return lambda x: linalg.cho_solve((factor.T, False), x * scales, check_finite=False) * scales


@dataclass(frozen=True)
class CrossEntropy:
    """The mean cross-entropy plus the penalty."""

    read: Reading
    weight: float
    rows: int
    classes: int
    mean: Floats
    scales: Floats
    """The deviation of each column, then one."""
    C: float

    def _is_joint(self, renewals: int) -> bool:
        """Whether a Hessian has how classes interact. A large one waits until it proves needed."""
        parameters = self.classes * len(self.scales)
        is_cheap = parameters <= max(300, min(1000, math.sqrt(30 * self.rows)))
        return (
            self.classes == 2 or is_cheap or (renewals > 0 and parameters <= _MOST_JOINT_PARAMETERS)
        )

    def patience(self, renewals: int) -> int:
        parameters = self.classes * len(self.scales)
        if not self._is_joint(renewals):
            return 30
        return 0 if self.rows * parameters**2 < 1 << 26 else min(1 + parameters // 50, 15)

    @functools.cached_property
    def _penalties(self) -> Floats:
        return np.append(1 / (self.C * self.weight) / self.scales[:-1] ** 2, 0.0)

    def is_collinear(self, some: CodedRows, columns: Indices) -> bool:
        """Whether among those, the penalty and the rows leave a direction too little curvature."""
        if (penalties := self._penalties[columns]).min(initial=1.0) > _LEAST_CURVATURE:
            return False
        (weight,), _, (scatter,) = moments(some.rows[:, columns], some.weights)
        scatter += np.diag(weight * penalties * self.scales[columns] ** 2)
        return not is_conditioned(scatter, len(scatter), _LEAST_CURVATURE, 0.0)

    def _scores(self, point: Floats) -> Linear:
        planes = np.zeros((self.classes, len(self.scales)))
        planes[-len(point) :] = point / self.scales
        return Linear(self.mean, planes[:, :-1].T, planes[:, -1])

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        scores = self._scores(point)
        sums = self.read(lambda part: scores.cross_entropy(*part), np.add) / self.weight
        pull = self._penalties * point
        gradient = sums[1:].reshape(point.shape) / self.scales
        return float(sums[0] + np.sum(pull * point) / 2), gradient + pull

    def solver(self, point: Floats, renewals: int) -> Solver:
        (free, size), is_joint = point.shape, self._is_joint(renewals)
        between = itertools.combinations(range(self.classes), 2)
        pairs = np.array(list(between) if is_joint else [(j, j) for j in range(free)])
        of_part = functools.partial(_curvatures, self._scores(point), pairs, self.mean[0])
        blocks = self.read(of_part, np.add) / self.weight / self.scales / self.scales[:, None]
        penalty = np.diag(self._penalties)
        if free == 1 or not is_joint:
            inverses = [_inverse(block + penalty) for block in blocks]
            return lambda x: balanced(
                np.array([f(row) for f, row in zip(inverses, x, strict=True)])
            )
        hessian = np.zeros((free, size, free, size))
        for block, (j, k) in zip(blocks, pairs, strict=True):
            for a, b in itertools.product((j, k), repeat=2):
                hessian[a, :, b] += block if a == b else -block
        for j in range(free):
            hessian[j, :, j] += penalty
        # Adding one vector to all classes changes no posterior. No step does, so any curvature
        # can stand in that direction.
        hessian += np.diag(blocks.sum(axis=0).diagonal() / free**2)[None, :, None]
        inverse = _inverse(hessian.reshape(point.size, -1))
        return lambda x: balanced(inverse(x.reshape(-1)).reshape(x.shape))


def balanced(point: Floats) -> Floats:
    """Of all parameters with the same posteriors, the shortest."""
    return point - point.mean(axis=0) if len(point) > 1 else point
