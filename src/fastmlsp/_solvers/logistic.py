"""Penalised logistic regression: where to start, and in which coordinates to take the steps."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.scoring import Linear
from fastmlsp._solvers.cross_entropy import CodedRows, CrossEntropy, Reading, balanced
from fastmlsp._solvers.linear import EXACT_NOISE, Solution
from fastmlsp._solvers.newton import Minimum, minimise
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.normal_equations import NormalEquations
from fastmlsp._summaries.targets import Targets

_TOLERANCE = 1e-17
_CENTRE_ROWS = 255
_WILD, _FARTHEST = 1e3, 1e11  # In usual distances from the median.
_SAMPLE_ROWS = 1 << 13
_SAMPLE_ROWS_PER_PARAMETER = 40
_MOST_SAMPLE_VALUES = 1 << 22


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
    objective: CrossEntropy,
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
    point = np.diff(point, axis=0) if len(priors) == 2 else balanced(point)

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
    objective = CrossEntropy(read, weight, summary.rows, len(priors), mean, scales, C)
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
