"""The least and greatest values of arrays, and the values of given ranks."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.cuda.arrays import is_on_device, wrap
from fastmlsp._compute.views import Piece, as_block, flattened, pieces
from fastmlsp._kernels.extent import widen_extent

_CACHED_VALUES = 1 << 16
_TASK_BYTES = 1 << 22
_CACHE_LINE = 64
_MOST_SELECTIONS = 6  # Sorting takes about as long as so many.


def empty_extent(columns: int) -> Floats:
    """Rows 0 and 1 of an extent hold each column's least and greatest value."""
    extent = np.empty((2, columns))
    extent[0], extent[1] = math.inf, -math.inf
    return extent


def joined_extent(first: Floats, second: Floats) -> Floats:
    return np.stack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def _extremes_in_cache(array: NDArray[Any]) -> tuple[Any, Any]:
    values = array.ravel("K")  # A copy of spaced values is faster than reducing them twice.
    return np.minimum.reduce(values), np.maximum.reduce(values)


def extremes(array: NDArray[Any]) -> tuple[Any, Any]:
    """The least and greatest value, in the array's own type, in one read of memory."""
    if is_on_device(array):
        from fastmlsp._compute.cuda import binning as on_gpu

        return on_gpu.extremes(wrap(array))
    if array.size <= _CACHED_VALUES:
        return _extremes_in_cache(array)
    (array,) = flattened([array])

    def of_task(task: Piece) -> list[tuple[Any, Any]]:
        part = array[task]
        return [_extremes_in_cache(part[piece]) for piece in pieces(part.shape, _CACHED_VALUES)]

    spacing = min(max(abs(array.strides[-1]), 1), _CACHE_LINE)
    found = np.concatenate(pool.run(of_task, pieces(array.shape, _TASK_BYTES // spacing)))
    return found[:, 0].min(), found[:, 1].max()


def extent_of(rows: Floats) -> Floats:
    """Of contiguous doubles, all columns in one read. Raises `NonFiniteError`."""

    def of_span(span: tuple[int, int]) -> Floats:
        extent = empty_extent(rows.shape[1])
        for start, stop in pool.spans(span[1] - span[0], _CACHED_VALUES // rows.shape[1]):
            if not widen_extent(as_block(rows[span[0] + start : span[0] + stop]).ravel(), extent):
                raise NonFiniteError
        return extent

    spans = pool.spans(len(rows), _TASK_BYTES // rows[:1].nbytes)
    return functools.reduce(joined_extent, pool.run(of_span, spans))


def plain_quantiles(values: NDArray[Any], shares: Any) -> Floats:
    """`np.quantile` of flat values with no NaN. NumPy vectorises selection only for one rank."""
    places = (len(values) - 1) * np.asarray(shares, np.float64)
    below = np.fmax(places, 0.0).astype(np.intp)
    above = np.minimum(below + 1, len(values) - 1)
    ordered, ranks = np.array(values), np.union1d(below, above).tolist()
    if len(ranks) > _MOST_SELECTIONS:
        ordered.sort()
    else:
        for start, rank in zip([0, *(rank + 1 for rank in ranks)], ranks, strict=False):
            ordered[start:].partition(rank - start)
    low, high, along = ordered[below], ordered[above], places - below
    return np.where(along < 0.5, low + (high - low) * along, high - (high - low) * (1 - along))
