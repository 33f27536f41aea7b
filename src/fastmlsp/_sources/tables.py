"""Columns with names: pandas, Polars and Arrow tables through Narwhals, and pieces of files."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import as_numbers
from fastmlsp._compute import pool
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._compute.cuda.arrays import is_on_device, to_host
from fastmlsp._sources.chunks import Place

CHUNK_VALUES = 1 << 22
"""About how many values of a table or a file are converted at once."""

_LEAST_ROWS_APART = 1 << 10


def rows_per_chunk(columns: int) -> int:
    """Enough, even for wide rows, to outweigh merging their moments."""
    return max(CHUNK_VALUES // max(columns, 1), 1 << 10)


def _narwhals() -> Any:
    import narwhals.stable.v2 as narwhals  # Arrays alone should not pay for this import.

    return narwhals


def _values(series: Any) -> NDArray[Any]:
    """Missing integers are masked, and other missing values become NaN or None."""
    nw, dtype = _narwhals(), series.dtype
    if dtype == nw.Decimal or dtype == nw.Int128 or (dtype == nw.Boolean and series.null_count()):
        series = series.cast(nw.Float64)
    elif dtype.is_integer() and series.null_count():  # As floats, long labels would run together.
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    elif (dtype == nw.Categorical or dtype == nw.Enum) and series.null_count():
        return np.array(series.to_list(), dtype=object)
    return series.to_numpy()


@dataclass(frozen=True)
class Table:
    data: Any
    """A Narwhals frame, or an array."""
    names: tuple[str, ...]
    is_named: bool = True
    """False if `names` only stand for positions."""
    place: Place | None = None
    """For a piece of a file; so is the next field."""
    file_number: int = 0

    def __len__(self) -> int:
        return len(self.data)

    def column(self, name: str) -> NDArray[Any]:
        if isinstance(self.data, np.ndarray):
            return self.data[:, self.names.index(name)]
        if self.data.implementation.is_pyarrow():
            column = self.data.to_native().column(name)
            if sys.modules["pyarrow"].types.is_floating(column.type):  # Ten times as fast.
                return column.to_numpy()
        return _values(self.data.get_column(name))

    def numbers(self, names: Sequence[str], argument: str = "X", *, apart: bool = False) -> Any:
        """Those columns: a view if they lie side by side; or else a copy, or `apart` as they lie."""
        if (view := self._view(names)) is not None:
            return view
        where = f" of {self.place.within}" if self.place else ""
        columns = [
            as_numbers(self.column(name), f"{argument}, in column {name!r}{where},")
            for name in names
        ]
        if not columns:
            return np.empty((len(self), 0))
        rows = ColumnSet(columns)
        return rows if apart and len(self) >= _LEAST_ROWS_APART else np.asarray(rows)

    def _view(self, names: Sequence[str]) -> NDArray[Any] | None:
        if isinstance(self.data, np.ndarray):
            first = self.names.index(names[0]) if names else 0
            run = slice(first, first + len(names))
            return self.data[:, run] if self.names[run] == tuple(names) else None
        if not names or not self.data.implementation.is_pandas():
            return None
        frame = self.data.to_native()
        frame = frame if tuple(names) == self.names else frame[list(names)]
        head = frame.iloc[:2]
        sample = head.to_numpy()
        is_view = sample.dtype.kind in "fiub" and np.may_share_memory(sample, head.to_numpy())
        return frame.to_numpy() if is_view else None

    def pieces(self, names: Sequence[str]) -> Iterator[Table]:
        """Cut up, if `numbers` would otherwise copy a large table whole."""
        longest = rows_per_chunk(len(names))
        if len(self) <= longest or self.place or self._view(names) is not None:
            yield self
            return
        for start, stop in pool.spans(len(self), longest):
            yield replace(self, data=self.data[start:stop])


def frame_of(X: Any) -> Any:
    """`X` as a Narwhals frame, or None."""
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(X, arrow.RecordBatch):
        X = arrow.Table.from_batches([X])
    nw = _narwhals()
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"X is a lazy {type(X).__name__}: collect it, or use scan for files.")
    return frame if isinstance(frame, nw.DataFrame) else None


def as_table(X: Any) -> Table | None:
    """None for anything but a table."""
    if isinstance(X, Table):
        return X
    if isinstance(X, np.ndarray) or not hasattr(type(X), "columns"):
        return None
    if (frame := frame_of(X)) is None:
        return None
    names = tuple(frame.columns)
    if all(isinstance(name, str) for name in names):
        return Table(frame, names)
    is_named = not all(isinstance(name, int | np.integer) for name in names)
    texts = tuple(map(str, names if is_named else range(len(names))))
    renamed = X.set_axis(texts, axis=1)  # Only pandas has such labels.
    return Table(frame_of(renamed), texts, is_named)


def plain(values: Any) -> Any:
    """A series of any library, or an array on a GPU, as a NumPy array; anything else as it is."""
    if values is None or isinstance(values, np.ndarray | list | tuple | float | int):
        return values
    if is_on_device(values):
        return to_host(values)
    series = _narwhals().from_native(values, series_only=True, pass_through=True)
    return values if series is values else _values(series)
