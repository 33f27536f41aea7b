"""Penalised logistic regression over rows that can be read again and again.

Parameters have a row for each class, or one row for two classes: the slopes on the standardised
columns, then the score at their centre.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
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
from fastmlsp._solvers.linear import EXACT_NOISE, Solution
from fastmlsp._solvers.newton import Minimum, Solver, minimise
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.normal_equations import NormalEquations
from fastmlsp._summaries.targets import Targets

_TOLERANCE = 1e-17
_MOST_JOINT_PARAMETERS = 4000
_LEAST_CURVATURE = 1e-10  # Beside one for a column alone; a float64 Hessian loses what is far less.
_CENTRE_ROWS = 255
_WILD, _FARTHEST = 1e3, 1e11  # In usual distances from the median.
_VALUES_AT_ONCE = 1 << 20
_LAPACK_FROM = 500
_SAMPLE_ROWS = 1 << 13
_SAMPLE_ROWS_PER_PARAMETER = 40
_MOST_SAMPLE_VALUES = 1 << 22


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
class _Objective:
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
            return lambda x: _balanced(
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
        return lambda x: _balanced(inverse(x.reshape(-1)).reshape(x.shape))


def _balanced(point: Floats) -> Floats:
    """Of all parameters with the same posteriors, the shortest."""
    return point - point.mean(axis=0) if len(point) > 1 else point


def _sample(read: Reading, stride: int) -> CodedRows:
    def pick(part: CodedRows) -> list[CodedRows]:
        # Regular steps could fall in with a period of the labels.
        rng, starts = np.random.default_rng(len(part.rows)), np.arange(0, len(part.rows), stride)
        places = starts + rng.integers(stride, size=len(starts))
        return [part.subset(places[places < len(part.rows)])]

    rows, codes, weights = zip(*read(pick, list.__add__), strict=True)
    shares = [np.ones(len(x)) if w is None else w for x, w in zip(rows, weights, strict=True)]
    return CodedRows(np.concatenate(rows), np.concatenate(codes), np.concatenate(shares))


def _typical(rows: NDArray[Any]) -> tuple[Floats, Floats]:
    """Each column's median, and the median distance from it of the values that differ."""
    some = np.sort(rows.astype(np.float64), axis=0)
    distances = np.sort(np.abs(some - (centre := some[len(some) // 2])), axis=0)
    middles = np.minimum((len(some) - 1 + (distances == 0).sum(axis=0)) // 2, len(some) - 1)
    return centre, np.take_along_axis(distances, middles[None], axis=0)[0]


def _are_wild(scales: Floats, spreads: Floats) -> NDArray[np.bool_]:
    return (scales[:-1] > _WILD * spreads) & (spreads > 0)


def _drawn_in(centre: Floats, limits: Floats, part: CodedRows) -> CodedRows:
    """Move rows straight towards the centre until they are within the limits."""
    offsets = part.rows - centre
    excess = (np.abs(offsets) / limits).max(axis=1, keepdims=True)
    return part._replace(
        rows=np.where(excess > 1, centre + offsets / np.maximum(excess, 1), part.rows)
    )


def _minimum(
    objective: _Objective,
    priors: Floats,
    some: CodedRows,
    spreads: Floats,
    is_few: bool,
    most_steps: int,
) -> Minimum:
    """In data units. `some` is a sample of the rows, and `is_few` says whether it is a small share."""
    scales, centre = objective.scales, objective.mean[0]
    point = np.zeros((len(priors), len(scales)))
    point[:, -1] = np.log(priors)
    point = np.diff(point, axis=0) if len(priors) == 2 else _balanced(point)

    # A sample brings the parameters close, and gives a Hessian that is good enough. It also gets
    # past wild values, whose curvature would hide that of all other rows.
    solver, start, is_wild = None, None, _are_wild(scales, spreads)
    if is_wild.any():
        distances = np.abs(some.rows[:, is_wild] - centre[is_wild])
        some = some.subset((distances <= _WILD * spreads[is_wild]).all(axis=1))
    if len(some.rows) and (is_few or is_wild.any()):
        assert some.weights is not None
        few = replace(
            objective, read=lambda f, _: f(some), weight=some.weights.sum(), rows=len(some.rows)
        )
        near = minimise(few, point, None, 1e-4, 25).point
        if (reached := objective(near))[0] < -priors @ np.log(priors):
            point, start = near, reached
            solver = replace(few, C=objective.C * objective.weight / few.weight).solver(near, 0)
    found = minimise(objective, point, solver, _TOLERANCE, most_steps, start)
    return found._replace(point=found.point / scales)


def _axes(read: Reading, columns: Indices, count: int, epsilon: float) -> Floats:
    """The principal axes of those columns, found with twice the digits; then the other columns."""

    def of_part(part: CodedRows) -> NormalEquations:
        rows, y = part.rows[:, columns], 1.0 * part.codes
        return NormalEquations.of(rows, y, part.weights, Targets(()), None)

    table, identity = read(of_part, NormalEquations.merged).table, np.eye(count)
    axes = Solution(table, len(columns), 0.0, epsilon, EXACT_NOISE).axes.vectors
    return np.hstack([identity[:, columns] @ axes, np.delete(identity, columns, axis=1)])


def _along_axes(read: Reading, centre: Floats, axes: Floats, C: float, most_steps: int) -> Minimum:
    """Solve on orthonormal axes, which leave the penalty as it is."""
    turn = Linear(np.array([centre, 0 * centre]), axes)

    def turned(function: Any, add: Any) -> Any:
        return read(lambda part: function(part._replace(rows=turn(part.rows)[0])), add)

    summary = turned(
        lambda x: ClassMoments.of(x.rows, x.weights, x.codes, diagonal=True), ClassMoments.merged
    )
    origin, found = solve(turned, summary, C, most_steps, is_turned=True)
    slopes, scores = found.point[:, :-1], found.point[:, -1]
    return found._replace(point=np.column_stack([slopes @ axes.T, scores - slopes @ origin]))


def solve(
    read: Reading, summary: ClassMoments, C: float, most_steps: int, *, is_turned: bool = False
) -> tuple[Floats, Minimum]:
    """Return a centre, and the parameters in data units with the scores at that centre."""
    (weight,), _, ((squares,),) = summary.pooled().groups
    scales = np.append(np.where(squares > 0, np.sqrt(squares / weight), 1.0), 1.0)
    priors = summary.groups.weight / weight
    parameters = len(scales) * (1 if len(priors) == 2 else len(priors))
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_PARAMETER * parameters, summary.rows // 16)
    stride = summary.rows // min(wanted, max(_SAMPLE_ROWS, _MOST_SAMPLE_VALUES // len(scales)))
    some = _sample(read, max(stride, 1))
    # One wild value moves the mean so far that the other rows would lose their digits beside it.
    centre, spreads = _typical(some.rows[:: len(some.rows) // _CENTRE_ROWS + 1])
    # So few rows say little of a column that is mostly one value.
    is_sparse = ((spreads == 0) | (spreads > scales[:-1])) & (squares > 0)
    centre[is_sparse], spreads[is_sparse] = _typical(some.rows[:, is_sparse])
    mean = np.array([centre, 0 * centre])
    objective = _Objective(read, weight, summary.rows, len(priors), mean, scales, C)
    tame = np.flatnonzero(~_are_wild(scales, spreads))  # One wild row makes any columns collinear.
    if not is_turned and objective.is_collinear(some, tame):
        # Without a penalty, the rounding of the input would get huge slopes.
        axes = _axes(read, tame, summary.columns, summary.epsilon if math.isinf(C) else 0.0)
        return centre, _along_axes(read, centre, axes, C, most_steps)
    found = _minimum(objective, priors, some, spreads, stride > 2, most_steps)

    limits = np.where(spreads > 0, _FARTHEST * spreads, math.inf)
    if (scales[:-1] > limits).any():
        # A fill value only forbids some slopes, and Newton's steps stall at that wall. Drawn in, it
        # forbids the same ones, but leaves room to turn.
        inward = functools.partial(_drawn_in, centre, limits)
        milder = replace(
            objective,
            read=lambda function, add: read(lambda part: function(inward(part)), add),
            scales=np.minimum(scales, np.append(limits, 1.0)),
        )
        other = _minimum(milder, priors, inward(some), spreads, stride > 2, most_steps)
        found = min(found, other, key=lambda x: objective(x.point * scales)[0])
    return centre, found
