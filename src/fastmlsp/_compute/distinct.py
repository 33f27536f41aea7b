"""Distinct rows, and the fill values that stand out among a column's distinct values."""

import math

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats

_REMOTE = 1e10  # In spans of all the other values.
_LEAST_SPAN = 1e-3  # Of their size: values that differ by rounding alone make nothing remote.
_FEW = 4
_LEAST_FILL = 1e14
_SURVEYED_ROWS = 255


def _largest_usual(column: Floats) -> float:
    """The size above which a few values lie beyond a vast gap; infinite if none do."""
    values = np.unique(column / 2)
    values = values[np.argsort(np.abs(values))]
    sizes = np.abs(values)
    spans = np.maximum.accumulate(values) - np.minimum.accumulate(values)
    is_gap = sizes[1:] / _REMOTE > np.maximum(spans, _LEAST_SPAN * sizes)[:-1]
    # Zero, a rounding residue and one are 0, 1 and a fill value in other units. Only size tells.
    is_gap[:_FEW] &= sizes[1 : _FEW + 1] > _LEAST_FILL
    first = max(1, len(is_gap) - max(_FEW, len(values) // 100))
    gaps = first + np.flatnonzero(is_gap[first:])
    return float(sizes[gaps[0] + 1]) if len(gaps) else math.inf


def fill_limits(points: Floats) -> Floats:
    """For each column, the size that only its fill values exceed."""
    return np.array([_largest_usual(column) for column in points.T])


def are_usual(points: Floats, limits: Floats) -> NDArray[np.bool_]:
    return np.asarray((np.abs(points) <= limits).all(axis=1))


def may_have_fills(points: Floats, extent: Floats) -> bool:
    """False if a few rows show that no column has room for such a gap."""
    for column, ends in zip(points[:: len(points) // _SURVEYED_ROWS + 1].T, extent.T, strict=True):
        sizes = np.unique(np.abs(column[column != 0]))
        if len(sizes) <= _FEW or np.abs(ends).max() / (_REMOTE * _LEAST_SPAN) > sizes[0]:
            return True
    return False


def distinct_rows(rows: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each once, with its total weight; sorted, so that the order of the rows does not matter."""
    order = np.argsort(rows[:, 0])
    if (np.diff(rows[order, 0]) == 0).any():
        order = np.lexsort(rows.T[::-1])
    rows, weights = rows[order], np.ones(len(rows)) if weights is None else weights[order]
    firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
    return rows[firsts], np.add.reduceat(weights, firsts)
