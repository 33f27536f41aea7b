"""The moments of rows of any type and layout, on the pool."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cells import sort_by_group
from fastmlsp._compute.column_set import ColumnSet, whole
from fastmlsp._compute.cuda.arrays import to_host, wants_gpu
from fastmlsp._compute.views import as_block, as_floats
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.scatter import (
    SPARE_LINES,
    TILE_ROWS,
    Groups,
    Workspace,
    columns_to_rows,
    merge_groups,
    summarise_groups,
)

_BUFFER_VALUES = 1 << 11
_LEAST_LINES = 64
_TASK_VALUES = 1 << 20
_BLAS_FROM_COLUMNS = 1500 if TILE_ROWS == 8 else 700  # Where BLAS catches up with each tile.


def no_rows(groups: int, columns: int, *, diagonal: bool) -> Groups:
    scatter = np.zeros((groups, 1 if diagonal else columns, columns))
    return Groups(np.zeros(groups), np.zeros((groups, 2, columns)), scatter)


_recent = threading.local()


def _workspace(columns: int, *, weighted: bool, diagonal: bool) -> Workspace:
    """Each thread keeps its last one, which takes as long to allocate as a small chunk to sum."""
    if getattr(_recent, "key", None) != (key := (columns, weighted, diagonal)):
        _recent.work, _recent.key = _new_workspace(*key), key
    return _recent.work


def _new_workspace(columns: int, weighted: bool, diagonal: bool) -> Workspace:
    fold = max(1, TILE_ROWS // columns)
    padded = -(-columns // TILE_ROWS) * TILE_ROWS
    # An odd number of cache lines per row spreads the rows over all sets of the cache.
    stride = fold * columns if fold > 1 else padded if padded < 64 else padded | 8
    lines = (
        max(_LEAST_LINES if columns <= _BLAS_FROM_COLUMNS else 8, _BUFFER_VALUES // stride // 8 * 8)
        + SPARE_LINES
    )
    centred = aligned((lines, stride), zeroed=True)
    return Workspace(
        centred,
        aligned((lines, stride), zeroed=True) if weighted else centred,
        aligned((1 if diagonal else padded, padded)),
        np.zeros((2, padded + LANES)),
        np.empty((LANES, LANES)),
        fold,
    )


def _by_rows(block: NDArray[Any]) -> NDArray[Any]:
    """Picking each group's rows from columns would read every cache line once for each group."""
    count, columns = block.shape
    out = aligned((-(-count // LANES) * LANES, -(-columns // LANES) * LANES))
    columns_to_rows(block, np.zeros((LANES, LANES)), out)
    return as_floats(out[:count, :columns])


def _by_blas(block: NDArray[Any], weights: Floats | None, into: Groups, group: int) -> None:
    """For rows so wide that one product dwarfs a second read."""
    (total,), (mean,), _ = moments(block, weights, diagonal=True)
    centred = np.subtract(block, mean[0], dtype=np.float64)
    if weights is not None:
        centred *= np.sqrt(weights)[:, None]
    into.weight[group], into.mean[group] = total, mean
    np.matmul(centred.T, centred, out=into.scatter[group])
    if np.any(total * mean[1] ** 2 > 2.0**-53 * into.scatter[group].diagonal()):
        into.scatter[group] -= total * np.outer(mean[1], mean[1])


class Labels(NamedTuple):
    """Row i is in group `codes[i] - first`, which is below `count`."""

    codes: NDArray[Any]
    first: int
    count: int  # type: ignore[assignment]


def moments(
    rows: Any,
    weights: Floats | None,
    labels: Labels | None = None,
    *,
    diagonal: bool = False,
    targets: NDArray[Any] | None = None,
) -> Groups:
    """Summarise each group of `rows`, or all as one; raise `NonFiniteError` unless they are finite.

    `targets` are further columns, which need not be copied beside the others.
    """
    if wants_gpu(rows, weights):
        from fastmlsp._compute.cuda import scatter as on_gpu

        joint = rows if targets is None else np.hstack([to_host(rows), targets])
        return on_gpu.moments(whole(joint), weights, labels, diagonal=diagonal)
    count, groups = len(rows), 1 if labels is None else labels.count
    columns = rows.shape[1] + (0 if targets is None else targets.shape[1])
    if not count:
        return no_rows(groups, columns, diagonal=diagonal)
    wide = columns > _BLAS_FROM_COLUMNS and not diagonal

    def summarise(span: tuple[int, int]) -> Groups:
        own, part = rows[span[0] : span[1]], no_rows(groups, columns, diagonal=diagonal)
        in_place = isinstance(own, ColumnSet) and labels is None and not wide
        block, shifts = own.overlaid() if in_place else (as_floats(np.asarray(own)), None)
        shares = None if weights is None else as_floats(weights[span[0] : span[1]])
        more = None if targets is None else as_block(targets[span[0] : span[1]])
        order, starts = None, np.array((0, len(own)))
        if labels is not None:
            codes = np.subtract(
                labels.codes[span[0] : span[1]], labels.first, dtype=np.int64, casting="unsafe"
            )
            if columns >= LANES and block.strides[0] == block.itemsize:
                block = _by_rows(block)
            order, starts = sort_by_group(codes, groups, threads=False)
        if wide:
            block = block if more is None else np.hstack([block, more])
            for group in np.flatnonzero(np.diff(starts)).tolist():
                at = slice(None) if order is None else order[starts[group] : starts[group + 1]]
                _by_blas(block[at], None if shares is None else shares[at], part, group)
            return part
        work = _workspace(columns, weighted=weights is not None, diagonal=diagonal)
        in_order = order is None and block.flags.c_contiguous
        flat = (
            work.centred.ravel(),
            work.weighted.ravel(),
            (block if in_order else block[:0]).reshape(-1),
        )
        if not summarise_groups(block, shifts, more, shares, order, starts, work, flat, part):
            raise NonFiniteError
        return part

    # A task must outweigh clearing and merging its own scatter matrices.
    least = (8 if diagonal else 8 * columns if wide else min(32 * columns, 5000)) * math.ceil(
        groups / 4
    )
    spans = pool.spans(count, max(_TASK_VALUES // columns, least))
    if len(spans) == 1:
        return summarise(spans[0])
    total = no_rows(groups, columns, diagonal=diagonal)
    parts = pool.run_in_waves(summarise, spans, total.scatter.nbytes)
    for part in map(summarise, spans) if wide else parts:  # BLAS has its own threads.
        merge_groups(total, np.arange(groups), part, 1.0)
    return total
