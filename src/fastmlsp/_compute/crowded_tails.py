"""A Gaussian mixture's tails at crowded queries, interpolated in cells of up to one bandwidth.

By Cramér's bound on Hermite functions, the interpolant errs by under 1e-21 of the whole weight.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.cells import CellSet

type Masses = Callable[[Floats], tuple[Floats, Floats]]

_DEGREE = 19
# Cells are a power of two wide, so nodes of 11 binary places are exact at any origin within reach.
_NODES = np.round(chebyshev.chebpts1(_DEGREE + 1) * 2**10) / 2**10
_FARTHEST_CELL = 2**41
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_LEAST_SHARE = 1e-6
_MOST_RISE = 30  # Within a cell. Rounding is relative to its largest value.
_CROWD = 2 * len(_NODES)
_QUERIES_PER_TASK = 1 << 13


def masses_at(
    queries: Floats, floors: Floats | float, exact: Masses, width: float, weight: float
) -> tuple[Floats, Floats]:
    """What `exact` gives, the masses below and above, to the rounding of those plus `floors`.

    `weight` is the sum of the absolute weights.
    """
    if len(queries) < 4 * _CROWD:
        return exact(queries)
    side = math.ldexp(0.5, math.frexp(width)[1])
    with np.errstate(over="ignore"):
        places = np.fmax(np.fmin(queries / side, _FARTHEST_CELL), -_FARTHEST_CELL)
    cells = CellSet(np.floor(places)[None])
    is_crowded = (np.bincount(cells.numbers) >= _CROWD) & (np.abs(cells.keys[0]) < _FARTHEST_CELL)
    centres = cells.keys[0, is_crowded] + 0.5
    below, above = np.reshape(
        exact((centres + _NODES[:, None] / 2).ravel() * side), (2, len(_NODES), -1)
    )
    is_upper, totals = above[-1] < below[0], below[0] + above[0]
    lesser = np.where(is_upper, above, below)
    series = _TO_SERIES @ lesser
    lack = np.maximum(_LEAST_SHARE * weight, lesser.max(axis=0) / _MOST_RISE) - lesser.min(axis=0)
    slots = np.where(is_crowded, np.cumsum(is_crowded) - 1, -1).take(cells.numbers)
    is_sure, out = np.append(lack, math.inf).take(slots) < floors, np.empty((2, len(queries)))

    def interpolate(span: tuple[int, int]) -> None:
        rows = span[0] + np.flatnonzero(is_sure[slice(*span)])
        own = slots.take(rows)
        along = 2 * (places.take(rows) - centres.take(own))
        mass = chebyshev.chebval(along, series.take(own, axis=1), tensor=False)
        rest = totals.take(own) - mass
        out[:, rows] = np.where(is_upper.take(own), [rest, mass], [mass, rest])

    pool.run(interpolate, pool.spans(len(queries), _QUERIES_PER_TASK))
    others = np.flatnonzero(~is_sure)
    out[:, others] = exact(queries[others])
    return out[0], out[1]
