"""Minimise a smooth convex function by Newton steps, reusing a Hessian while it serves."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fastmlsp._checks import Floats

type Solver = Callable[[Floats], Floats]
"""Multiplies by an inverse Hessian."""

_REMEMBERED_STEPS = 30
_ROUNDING = 1e-14  # Of the function's value.
_MOST_HALVINGS, _MOST_BISECTIONS = 40, 10
_FLAT_ENOUGH = 0.5  # Of the slope at the start of a step.


class Objective(Protocol):
    def patience(self, renewals: int) -> int:
        """How many slow steps to bear before giving up the Hessian that followed so many others."""

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value, which is positive, and the gradient."""

    def solver(self, point: Floats, renewals: int) -> Solver: ...


class Minimum(NamedTuple):
    point: Floats
    steps: int
    converged: bool


def _direction(gradient: Floats, solve: Solver, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The Newton step, corrected by how the gradient has really changed (Nocedal's two loops)."""
    rest, amounts = -gradient, []
    for step, change in reversed(history):
        amounts.append((step * rest).sum() / (step * change).sum())
        rest = rest - amounts[-1] * change
    direction = solve(rest)
    for (step, change), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - (change * direction).sum() / (step * change).sum()) * step
    return direction


def _search(
    objective: Objective, point: Floats, value: float, direction: Floats, gain: float, tries: int
) -> tuple[float, float, Floats] | None:
    """A length that lowers the value, with the value and gradient there."""
    length = too_long = 1.0
    for _ in range(tries):
        new_value, gradient = objective(point + length * direction)
        if (rise := new_value - value) <= _ROUNDING * value - 1e-4 * length * gain:
            break
        # To the least of a parabola, within limits. NaN takes the first.
        too_long = length
        length *= min(0.5, max(0.01, length * gain / (2 * (rise + length * gain))))
    else:
        return None
    # A row that the Hessian takes for settled makes a wall. Go up to it, or the next Hessian will
    # not see it either.
    for _ in range(_MOST_BISECTIONS if length < 1 else 0):
        if np.sum(gradient * direction) > -_FLAT_ENOUGH * gain:
            break
        trial = objective(point + (middle := math.sqrt(length * too_long)) * direction)
        if trial[0] < new_value:
            length, (new_value, gradient) = middle, trial
        else:
            too_long = middle
    return length, new_value, gradient


def minimise(
    objective: Objective, point: Floats, solve: Solver | None, tolerance: float, most_steps: int,
    start: tuple[float, Floats] | None = None,
) -> Minimum:  # fmt: skip
    """Stop when what is left to gain is under `tolerance` of the value. `solve` is a Hessian to try first.

    `start` is the objective at `point`, if it is known.
    """
    value, gradient = start or objective(point)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_REMEMBERED_STEPS)
    last_gain, slow_steps, renewals = np.inf, 0, -1 if solve is None else 0
    for steps in range(1, most_steps + 1):
        is_fresh = solve is None or slow_steps >= objective.patience(renewals)
        if is_fresh or solve is None:
            renewals += 1
            solve, slow_steps, last_gain = objective.solver(point, renewals), 0, np.inf
            history.clear()
        direction = _direction(gradient, solve, history)
        gain = -float(np.sum(gradient * direction))
        # What this step will leave, if it does as well as the last one with this Hessian.
        if gain * (1.0 if last_gain == np.inf else min(1.0, gain / last_gain)) <= tolerance * value:
            return Minimum(point + direction, steps, True)
        slow_steps, last_gain = slow_steps + (gain > last_gain / 10), gain
        tries = _MOST_HALVINGS if is_fresh else 3
        if (found := _search(objective, point, value, direction, gain, tries)) is None:
            if is_fresh:
                return Minimum(point, steps, gain <= _ROUNDING * value)
            solve = None
            continue
        length, new_value, new_gradient = found
        if np.sum(direction * (new_gradient - gradient)) > 0:
            history.append((length * direction, new_gradient - gradient))
        point, value, gradient = point + length * direction, new_value, new_gradient
    return Minimum(point, most_steps, False)
