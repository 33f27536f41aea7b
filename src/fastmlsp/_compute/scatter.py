"""The moments of rows of any type and layout, on the pool."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.scatter import TILE_ROWS, Groups, Workspace, merge_groups, summarise_groups

_BUFFER_VALUES = 1 << 11
_LEAST_LINES = 64
_TASK_VALUES = 1 << 19
_WAVE = 64


def no_rows(groups: int, columns: int, *, diagonal: bool) -> Groups:
    scatter = np.zeros((groups, 1 if diagonal else columns, columns))
    return Groups(np.zeros(groups), np.zeros((groups, 2, columns)), scatter)


def _workspace(rows: int, columns: int, *, weighted: bool, diagonal: bool) -> Workspace:
    fold = max(1, TILE_ROWS // columns)
    padded = -(-columns // TILE_ROWS) * TILE_ROWS
    # An odd number of cache lines per row spreads the rows over all sets of the cache.
    stride = fold * columns if fold > 1 else padded if padded < 64 else padded | 8
    lines = min(max(_LEAST_LINES, _BUFFER_VALUES // stride), -(-rows // fold)) + 2 * LANES
    centred = aligned((lines, stride), zeroed=True)
    return Workspace(
        centred,
        aligned((lines, stride), zeroed=True) if weighted else centred,
        aligned((1 if diagonal else padded, padded)),
        np.zeros((2, padded + LANES)),
        fold,
    )


def as_floats(rows: NDArray[Any]) -> NDArray[Any]:
    """A read-only view if kernels can read `rows` as they are, or else a converted copy."""
    readable = rows.dtype in (np.float64, np.float32) and rows.flags.aligned
    block = rows.view() if readable else rows.astype(np.float64)
    block.flags.writeable = False
    return block


def moments(rows: NDArray[Any], weights: Floats | None, *, diagonal: bool = False) -> Groups:
    """Summarise `rows` as one group, or raise `NonFiniteError`."""
    count, columns = rows.shape

    def summarise(span: tuple[int, int]) -> Groups:
        block = as_floats(rows[slice(*span)])
        part = no_rows(1, columns, diagonal=diagonal)
        work = _workspace(len(block), columns, weighted=weights is not None, diagonal=diagonal)
        flat = work.centred.reshape(-1), work.weighted.reshape(-1)
        shares = None if weights is None else as_floats(weights[slice(*span)])
        summarise_groups(block, shares, None, np.array([0, len(block)]), work, flat, part)
        if not np.isfinite(part.mean).all():
            raise NonFiniteError
        return part

    spans = pool.spans(count, max(_TASK_VALUES // columns, 0 if diagonal else 32 * columns, 1))
    if len(spans) == 1:
        return summarise(spans[0])
    whole = no_rows(1, columns, diagonal=diagonal)
    for first in range(0, len(spans), _WAVE):
        for part in pool.run(summarise, spans[first : first + _WAVE]):
            merge_groups(whole, np.arange(1), part, 1.0)
    return whole
