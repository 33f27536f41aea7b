"""Distinct rows, and the fences that the distinct values of each column give."""

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats

REMOTE = 1e13
"""In interquartile ranges. Beside such a value, often a fill value, the rest is lost in rounding."""


def _quartiles(column: Floats) -> Floats:
    values = np.unique(column)
    if len(values) == 3:  # Its quartiles would be its ends.
        return (
            values[:2]
            if values[1] / 2 - values[0] / 2 < values[2] / 2 - values[1] / 2
            else values[1:]
        )
    return values[[len(values) // 4, -1 - len(values) // 4]]


def are_near(points: Floats, usual: Floats, ranges: float = REMOTE) -> NDArray[np.bool_]:
    """Whether rows lie within so many interquartile ranges of the distinct values of `usual`."""
    low, high = np.array([_quartiles(column) for column in usual.T]).T
    with np.errstate(over="ignore"):
        margins = ranges * (high - low)
        return np.asarray(((low - margins <= points) & (points <= high + margins)).all(axis=1))


def distinct_rows(rows: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each once, with its total weight; sorted, so that the order of the rows does not matter."""
    order = np.argsort(rows[:, 0])
    if (np.diff(rows[order, 0]) == 0).any():
        order = np.lexsort(rows.T[::-1])
    rows, weights = rows[order], np.ones(len(rows)) if weights is None else weights[order]
    firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    return rows[firsts], np.add.reduceat(weights, firsts)
