"""Histograms of arrays of any real type, shape and layout, on the pool."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cuda.arrays import wants_gpu, wrap
from fastmlsp._compute.views import Piece, flattened, pieces
from fastmlsp._config import setting
from fastmlsp._kernels import binning
from fastmlsp._kernels.host import LANES

MOST_CELLS = 1 << 30

_PIECE = 1 << 16
_TASK_VALUES = 1 << 20
_MOST_TASK_VALUES = 1 << 25
_WAVE_BYTES = 1 << 28
_COPIED_SLOTS = 1 << 12
_NO_LOOKUP = np.zeros((1, 2))
_READABLE = (np.dtype(np.float32), np.dtype(np.float64))


def check_cells(counts: Sequence[int]) -> None:
    if (cells := math.prod(counts)) > MOST_CELLS:
        raise ValueError(f"bins asks for {cells} cells, and the limit is 2**30. Use fewer bins.")


def _block(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    block = np.ascontiguousarray(array, dtype).reshape(-1)
    block = block if block.flags.aligned else block.copy()
    block.flags.writeable = False
    return block


def _lookup(edges: Floats, axis: Floats, values: int) -> Floats:
    """Describe uneven edges by a table over their values or their logarithms, whichever is finer."""
    size = max(len(edges), min(16 * len(edges), values // 4, 1 << 22))
    finite, trials = edges[np.isfinite(edges)], []
    for kind in (binning.BY_VALUE, binning.BY_BITS):
        keys = finite[finite > 0].view(np.int64) if kind == binning.BY_BITS else finite
        span = float(keys[-1]) - float(keys[0]) if len(keys) else 0.0
        trial, table = axis.copy(), np.empty((size, 2))
        trial[[binning.KIND, binning.BIAS, binning.TOP]] = kind, 0.0, size - 1
        trial[binning.ORIGIN] = keys[0] if len(keys) else 0.0
        trial[binning.SCALE] = size / span if 1e-290 < span < math.inf else 1.0
        trials.append((binning.fill_lookup(edges, trial, table), kind, trial, table))
        if not trials[-1][0]:
            break
    _, _, axis[:], table = min(trials)
    return table


class Filled(NamedTuple):
    """Flat arrays of the cells in C order, and last what lies outside them."""

    sums: NDArray[Any]
    squares: Floats | None
    audit: Floats | None
    """The weight below the first axis, and a number that is NaN unless all values were finite."""

    @classmethod
    def empty(cls, size: int, dtype: Any, *, squares: bool, audit: bool) -> Filled:
        return cls(
            np.zeros(size, dtype),
            np.zeros(size) if squares else None,
            np.zeros(2) if audit else None,
        )

    def add(self, other: Filled) -> None:
        """`other` may have several copies of each sum."""
        for ours, theirs in zip(self, other, strict=True):
            if ours is not None and theirs is not None:
                for copy in theirs.reshape(len(ours), -1).T:
                    ours += copy


class Binner:
    """Bins by edges that do not decrease; the last bin of each axis includes its upper edge."""

    def __init__(self, edges: Sequence[NDArray[Any]], values: int, ends: Any = None) -> None:
        """`values` is about how many will be binned, which limits what is worth preparing.

        `ends` is the range that the edges of a single axis were spaced over, before rounding.
        """
        self.shape = tuple(len(x) - 1 for x in edges)
        self.cells = math.prod(self.shape)
        joined = edges[0] if len(edges) == 1 else np.concatenate(edges, dtype=np.float64)
        if joined.dtype != np.float64 or not joined.flags.carray:
            joined = joined.astype(np.float64)
        numbers = np.zeros((len(edges), binning.FIELDS))
        lookup, start = _NO_LOOKUP, 0
        for k, bins in enumerate(self.shape):
            own, axis = joined[start : start + bins + 1], numbers[k]
            spaced = ends is not None and binning.describe_even(
                own, axis, float(ends[0]), float(ends[1])
            )
            if not spaced and not binning.describe_even(own, axis, own[0], own[-1]):
                table = _lookup(own, axis, values)
                axis[binning.LOOKUP_AT] = len(lookup)
                lookup = np.concatenate([lookup, table])
            axis[binning.EDGES_AT] = start
            start += bins + 1
        self._axes = binning.Axes(numbers, joined, lookup)

    @staticmethod
    def _blocks(columns: Sequence[NDArray[Any]], piece: Piece) -> tuple[NDArray[Any], ...]:
        dtype = np.float32 if all(x.dtype == np.float32 for x in columns) else np.float64
        return tuple(_block(x[piece], dtype) for x in columns)

    def slots(self, columns: Sequence[NDArray[Any]]) -> NDArray[np.int32]:
        """The place in a `Filled` of each of a few rows."""
        slots = np.empty(len(columns[0]) + LANES, np.int32)
        binning.find_slots(
            self._blocks(columns, ()), self._axes, aligned((4, binning.BLOCK)), slots
        )
        return slots[:-LANES]

    def fill(
        self, columns: list[NDArray[Any]], weights: NDArray[Any] | None, *, dtype: Any = np.float64,
        squares: bool = False, audit: bool = False,
    ) -> Filled:  # fmt: skip
        """Sum the weights as `dtype`, or count in int64. All arrays have one shape."""
        slots = self.cells + 1
        total = Filled.empty(
            slots, np.int64 if weights is None else dtype, squares=squares, audit=audit
        )
        if wants_gpu(*columns, weights):
            from fastmlsp._compute.cuda import binning as on_gpu

            return on_gpu.fill(self._axes, list(map(wrap, columns)), wrap(weights), total)
        count = columns[0].size
        arrays = flattened(columns if weights is None else [*columns, weights])
        longest = (
            count if count <= _PIECE else self._rows_per_task(count, weighted=weights is not None)
        )
        if longest >= count:
            return self._add(arrays, total, 1)
        if longest > _MOST_TASK_VALUES:  # Too many cells for private copies.
            for piece in pieces(arrays[0].shape, _TASK_VALUES):
                self._add([array[piece] for array in arrays], total, 1)
            return total
        copies = min(LANES, 1 << max(0, (_COPIED_SLOTS // self.cells).bit_length() - 1))

        def add(task: Piece) -> Filled:
            own_type = np.uint32 if weights is None else dtype
            own = Filled.empty(copies * slots, own_type, squares=squares, audit=audit)
            return self._add([array[task] for array in arrays], own, copies)

        tasks = pieces(arrays[0].shape, longest)
        for first, last in pool.spans(
            len(tasks), max(2, min(128, _WAVE_BYTES // total.sums.nbytes))
        ):
            for part in pool.run(add, tasks[first:last]):
                total.add(part)
        return total

    def _rows_per_task(self, count: int, *, weighted: bool) -> int:
        """Enough to pay for a private histogram. Only counts, being exact, may follow the threads."""
        shares = 4 if weighted else setting("threads")
        ample = min(max(_TASK_VALUES, 64 * self.cells), _MOST_TASK_VALUES)
        return max(_PIECE, 2 * self.cells, min(ample, -(-count // shares)))

    def _add(self, arrays: list[NDArray[Any]], into: Filled, copies: int) -> Filled:
        axes, small = len(self.shape), arrays[0].size <= _PIECE
        work = np.empty((2, binning.BLOCK)) if small else aligned((4, binning.BLOCK))
        slots = np.empty(binning.BLOCK, np.int32)
        in_place = small or all(
            x.flags.c_contiguous and x.dtype == arrays[0].dtype and x.dtype in _READABLE
            for x in arrays
        )
        for piece in [()] if in_place else pieces(arrays[0].shape, _PIECE):
            weights = None
            if len(arrays) > axes:
                narrow = arrays[-1].dtype == np.float32
                weights = _block(arrays[-1][piece], np.float32 if narrow else into.sums.dtype)
            columns = self._blocks(arrays[:axes], piece)
            binning.fill(columns, weights, self._axes, copies, work, slots, *into)
        return into
