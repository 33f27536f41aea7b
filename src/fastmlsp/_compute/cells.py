"""Sets of lattice cells, and sorting rows by the cell or class that they fall in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Indices
from fastmlsp._compute import pool
from fastmlsp._kernels.cells import count_groups, find_cells, insert_cells, place_groups

_ROWS_PER_TASK = 1 << 18
_SMALL_TABLE = 1 << 12


class CellSet:
    """The distinct columns of `keys`, of shape (axes, n), numbered in order of appearance."""

    def __init__(self, keys: NDArray[Any]) -> None:
        keys = np.ascontiguousarray(keys, dtype=np.int64)
        axes, count = keys.shape
        # Collisions cost mispredicted branches, so small tables are kept nearly empty.
        capacity = max(2 * count, min(16 * count, _SMALL_TABLE), 2)
        self.table = np.full((1 << (capacity - 1).bit_length(), axes + 1), -1)
        self.numbers = np.empty(count, np.int64)
        """The number of each given key."""
        firsts = np.empty(count, np.int64)
        self.keys = keys.take(
            firsts[: insert_cells(self.table, keys, (0,) * axes, self.numbers, firsts)], axis=1
        )

    def __len__(self) -> int:
        return int(self.keys.shape[1])

    def find(self, keys: NDArray[Any]) -> Indices:
        """The number of each key, or -1."""
        numbers = np.empty(keys.shape[1], np.int64)
        find_cells(
            self.table, np.ascontiguousarray(keys, dtype=np.int64), (0,) * len(keys), numbers
        )
        return numbers


def sort_by_group(
    groups: NDArray[Any], count: int, *, threads: bool = True
) -> tuple[Indices, Indices]:
    """A stable order of rows by group, and where groups 0 to `count` start. Group -1 is first."""
    longest = max(_ROWS_PER_TASK, 16 * count) if threads else len(groups)
    spans = pool.spans(len(groups), longest) or [(0, 0)]
    counts = np.zeros((len(spans), count + 9), np.int64)  # Spare columns keep threads apart.
    pool.run(lambda k: count_groups(groups[slice(*spans[k])], counts[k]), range(len(spans)))
    cursors = np.ascontiguousarray(counts.T.cumsum().reshape(-1, len(spans)).T) - counts
    starts, order = cursors[0, 1 : count + 2].copy(), np.empty(len(groups), np.int64)
    pool.run(
        lambda k: place_groups(groups[slice(*spans[k])], spans[k][0], cursors[k], order),
        range(len(spans)),
    )
    return order, starts
