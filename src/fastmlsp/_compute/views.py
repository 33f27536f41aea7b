"""Arrays in the forms and pieces that kernels take."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool

type Piece = tuple[Any, ...]


def as_block(rows: NDArray[Any]) -> Floats:
    """The one array type that kernels take rows in, so that each is compiled once."""
    block = np.ascontiguousarray(rows, dtype=np.float64).view()
    block.flags.writeable = False
    return block


def as_floats(rows: NDArray[Any]) -> NDArray[Any]:
    """A read-only view if kernels can read `rows` as they are, or else a converted copy."""
    readable = rows.dtype.char in "df" and rows.dtype.isnative and rows.flags.aligned
    block = rows.view() if readable else rows.astype(np.float64)
    block.flags.writeable = False
    return block


def pick(rows: NDArray[Any], which: Indices) -> NDArray[Any]:
    """`rows[which]`. `take` is several times faster, but first copies what is not contiguous."""
    return rows.take(which, axis=0) if rows.flags.c_contiguous else rows[which]


def places_in(order: Indices) -> Indices:
    """Where each row stands in `order`, a permutation."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def pieces(shape: tuple[int, ...], longest: int) -> list[Piece]:
    """Indices that cut an array, in C order, into parts of at most `longest` items."""
    inner = math.prod(shape[1:])
    if inner <= longest:
        return [(slice(*span),) for span in pool.spans(shape[0], longest // max(inner, 1))]
    within = pieces(shape[1:], longest)
    return [(i, *rest) for i in range(shape[0]) for rest in within]


def in_memory_order(arrays: list[Any]) -> list[Any]:
    """Views of arrays of one shape, with the axes in the order of the first one's strides."""
    order = np.argsort([-abs(stride) for stride in arrays[0].strides], kind="stable")
    return [array.transpose(order) for array in arrays]


def flattened(arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Views of arrays of one shape in the first one's memory order, flat if they all can be."""
    if arrays[0].ndim == 1:
        return arrays
    arrays = in_memory_order(arrays)
    return [x.reshape(-1) for x in arrays] if all(x.flags.c_contiguous for x in arrays) else arrays
