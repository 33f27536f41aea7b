"""Copy rows of any type and layout to float64, learning their extent while they are in cache."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.extents import empty_extent, joined_extent
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.extent import widen_extent

_BLOCK_VALUES = 1 << 16
_TASK_VALUES = 1 << 18


def assign(target: NDArray[Any], source: NDArray[Any]) -> None:
    """`target[...] = source`."""
    is_narrow = source.ndim == 2 and source.shape[1] <= 4
    if not is_narrow or (target.flags.c_contiguous and source.flags.c_contiguous):
        target[...] = source
        return
    for k in range(source.shape[1]):  # NumPy would spend its time between the short rows.
        target[:, k] = source[:, k]


def copy_rows(*parts: Any) -> tuple[Floats, Floats]:
    """Return one copy of the parts side by side, and its extent; or raise `NonFiniteError`."""
    parts = tuple(map(to_host, parts))
    ends = list(itertools.accumulate(part.shape[1] for part in parts))
    count, columns = len(parts[0]), ends[-1]
    copy = np.empty((count, columns))

    def copy_span(span: tuple[int, int]) -> Floats:
        extent = empty_extent(columns)
        step = _BLOCK_VALUES // columns + 1
        for start in range(*span, step):
            rows = slice(start, min(start + step, span[1]))
            for part, end in zip(parts, ends, strict=True):
                assign(copy[rows, end - part.shape[1] : end], np.asarray(part[rows]))
            if not widen_extent(as_block(copy[rows]).reshape(-1), extent):
                raise NonFiniteError
        return extent

    extents = pool.run(copy_span, pool.spans(count, _TASK_VALUES // columns) or [(0, 0)])
    return copy, functools.reduce(joined_extent, extents)
