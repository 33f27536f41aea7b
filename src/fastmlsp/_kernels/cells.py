"""A hash table of integer lattice cells, and grouping rows by a small integer.

A table has a power-of-two number of rows, each a cell's coordinates and then its number, which
is -1 in free rows. Keys come by column, as `keys[:, row]`. A tuple `axes` makes their number
of columns a compile-time constant.
"""

from typing import Any

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import prefetch

_MIXER = unsigned(0x9E3779B97F4A7C15)
_AHEAD = 24


@inline
def _home(table: Any, keys: Any, row: Any, columns: int) -> Any:
    mixed = unsigned(0)
    for k in range(columns):
        mixed = ((mixed >> unsigned(29)) ^ mixed ^ unsigned(int64(keys[k, row]))) * _MIXER
    return (mixed >> unsigned(33)) & unsigned(len(table) - 1)


@inline
def _fetch_ahead(table: Any, keys: Any, row: int, columns: int) -> None:
    prefetch(table, (_home(table, keys, min(row + _AHEAD, keys.shape[1] - 1), columns), 0))


@inline
def probe(table: Any, keys: Any, row: Any, columns: int) -> Any:
    """The table row that holds the key, or the free one where it belongs."""
    at, mask = _home(table, keys, row, columns), unsigned(len(table) - 1)
    while True:
        same = True
        for k in range(columns):
            same &= table[at, k] == int64(keys[k, row])
        if same or table[at, columns] < 0:
            return at
        at = (at + unsigned(1)) & mask


@kernel
def insert_cells(table: Any, keys: Any, axes: tuple[int, ...], numbers: Any, firsts: Any) -> int:
    """Number distinct keys as they appear, noting each one's first row; return their count."""
    columns, count = len(axes), 0
    for row in range(keys.shape[1]):
        _fetch_ahead(table, keys, row, columns)
        at = probe(table, keys, row, columns)
        if table[at, columns] < 0:
            for k in range(columns):
                table[at, k] = keys[k, row]
            table[at, columns], firsts[count] = count, row
            count += 1
        numbers[row] = table[at, columns]
    return count


@kernel
def find_cells(table: Any, keys: Any, axes: tuple[int, ...], numbers: Any) -> None:
    columns = len(axes)
    for row in range(keys.shape[1]):
        _fetch_ahead(table, keys, row, columns)
        numbers[row] = table[probe(table, keys, row, columns), columns]


@kernel
def count_groups(groups: Any, counts: Any) -> None:
    """Count each group g in `counts[g + 1]`, so that -1 is a group too."""
    for row in range(len(groups)):
        counts[unsigned(groups[row] + 1)] += 1


@kernel
def place_groups(groups: Any, first_row: int, cursors: Any, order: Any) -> None:
    """Write row numbers to `order`, each at its group's cursor, indexed as in `count_groups`."""
    for row in range(len(groups)):
        group = unsigned(groups[row] + 1)
        order[unsigned(cursors[group])] = first_row + row
        cursors[group] += 1
