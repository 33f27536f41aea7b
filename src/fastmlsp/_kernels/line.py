"""Sums over sorted samples on a line, from the Taylor moments of runs of them.

The summand is a smooth, falling function of distance: a polynomial in the distance to the edge
of a compact kernel, the exponential, or the Gaussian's tail. A run that lies on one side of the
query and inside the support counts through its moments, so a query costs O(log n) runs.
"""

import math
from typing import Any, NamedTuple

from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.profiles import SUPPORT

POLYNOMIAL, EXPONENTIAL, GAUSSIAN_TAIL = range(3)
RUN = 8
SMOOTH_ORDER = 18
_SMOOTH_RADIUS = 0.7  # In lengths over which the summand falls by e; 0.7**18 / 18! is 2e-19.
_NEGLIGIBLE = 2.0**-58
_NEVER_NEGLIGIBLE = 8.0  # Up to this distance, so the test can be spared.


class Runs(NamedTuple):
    """Level j has the aligned runs of `RUN << j` samples."""

    values: Any
    weights: Any
    width: float
    level_starts: Any
    centres: Any  # Centroids: about these, no moment cancels at the edge of the support.
    moments: Any  # (runs, order + 1): Σ w uᵏ / k! with u = (x - centre) / width, then Σ |w|.


@kernel
def fill_runs(runs: Runs, level: int, first: int, last: int, powers: Any) -> None:
    """Compute runs `first:last` of a level from the level below, or from the samples."""
    order = runs.moments.shape[1] - 1
    below = runs.level_starts[level - 1] if level else 0
    count = runs.level_starts[level] - below if level else len(runs.values)
    members = 2 if level else RUN
    places = runs.centres if level else runs.values
    for run in range(first, last):
        begin, end = below + run * members, below + min((run + 1) * members, count)
        moments = runs.moments[runs.level_starts[level] + run]
        moved = 0.0
        for i in range(begin, end):
            size = runs.moments[i, order] if level else abs(runs.weights[i])
            moments[order] += size
            moved += size * (places[i] - places[begin])
        centre = places[begin] + (moved / moments[order] if moments[order] else 0.0)
        runs.centres[runs.level_starts[level] + run] = centre
        for i in range(begin, end):
            u, powers[0] = (places[i] - centre) / runs.width, 1.0
            for k in range(1, order):
                powers[k] = powers[k - 1] * (u / k)
            for j in range(order if level else 1):
                moment = runs.moments[i, j] if level else runs.weights[i]
                for k in range(order - j):
                    moments[j + k] += moment * powers[k]


@inline
def _expand(kind: int, table: Any, r: float, moments: Any, order: int, sign: float) -> float:
    """Σₖ moments[k] signᵏ f⁽ᵏ⁾(r). Row k of `table` is a polynomial's derivative, in 1 - r."""
    if kind == POLYNOMIAL:
        total, s = 0.0, 1.0 - r
        for k in range(order - 1, -1, -1):
            derivative = 0.0
            for power in range(len(table) - 1 - k, -1, -1):
                derivative = derivative * s + table[k, power]
            total = derivative * moments[k] - sign * total
        return total
    if kind == EXPONENTIAL:
        total = 0.0
        for k in range(order - 1, -1, -1):
            total = moments[k] - sign * total
        return total * math.exp(-r) * table[0, 0]
    total = moments[0] * math.erfc(r / math.sqrt(2.0)) / 2
    if order > 1:
        earlier, hermite, turn = 0.0, math.exp(-r * r / 2) / math.sqrt(2 * math.pi), -sign
        for k in range(1, order):
            total += moments[k] * turn * hermite
            earlier, hermite, turn = hermite, r * hermite - (k - 1) * earlier, -sign * turn
    return total


@inline
def _converges(kind: int, near: float, far: float) -> bool:
    """Whether one series serves all distances from `near` to `far`."""
    if kind == POLYNOMIAL:
        return far * far < SUPPORT
    return (far - near) * (1.0 if kind == EXPONENTIAL else 1.5 + far) <= _SMOOTH_RADIUS


@inline
def _one_side(runs: Runs, kind: int, table: Any, q: float, at: int, step: int) -> float:
    """Sum from sample `at` outwards, in the direction `step`."""
    values, levels, total = runs.values, len(runs.level_starts) - 1, 0.0
    order, scale = runs.moments.shape[1] - 1, step * runs.width
    everything = runs.moments[-1, order:]
    level = 0
    while 0 <= at < len(values):
        near = (values[at] - q) / scale
        if kind == POLYNOMIAL:
            if not near * near < SUPPORT:
                break
        elif not (
            near < _NEVER_NEGLIGIBLE
            or _expand(kind, table, near, everything, 1, 1.0) > _NEGLIGIBLE * abs(total)
        ):
            break
        edge = at + (step < 0)  # Runs start or end here, depending on the direction.
        level = min(level + 1, levels - 1)
        while level >= 0:
            size = RUN << level
            if edge & (size - 1) == 0:
                far = (values[min(at + step * (size - 1), len(values) - 1)] - q) / scale
                if _converges(kind, near, far):
                    break
            level -= 1
        if level < 0:
            total += _expand(kind, table, near, runs.weights[at:], 1, 1.0)
            at += step
        else:
            run = runs.level_starts[level] + (at >> level) // RUN
            r = (runs.centres[run] - q) / scale
            total += _expand(kind, table, r, runs.moments[run], order, step)
            at += step * (RUN << level)
    return total


@kernel
def sum_sides(
    runs: Runs, kind: int, table: Any, queries: Any, places: Any, gap: int, sums: Any
) -> None:
    """Write the sums over samples before `places` and from `places + gap` on to `sums[i]`."""
    for i in range(len(queries)):
        sums[i, 0] = _one_side(runs, kind, table, queries[i], places[i] - 1, -1)
        sums[i, 1] = _one_side(runs, kind, table, queries[i], places[i] + gap, 1)
