"""From any input to checked chunks, and from the chunks to one result."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import as_numbers, as_weights, shaped_as_rows
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._compute.cuda.arrays import is_on_device, on_device_of, wrap
from fastmlsp._progress import Progress
from fastmlsp._sources import partitions
from fastmlsp._sources.batching import batched
from fastmlsp._sources.chunks import Chunk, Columns, Place
from fastmlsp._sources.kinds import is_chunked, is_dask
from fastmlsp._sources.scan import Scan
from fastmlsp._sources.tables import Table, as_table, plain

_START = Place()


def _add_after(add: Callable[[Any, Any], Any], earlier: Any, later: Any) -> Any:
    return later if earlier is None else add(earlier, later)


class Reader(NamedTuple):
    """How one estimator reads its input."""

    owner: str
    takes_flat: bool
    """Whether a 1-D array is n samples of one variable."""
    as_y: Callable[[Any], NDArray[Any] | None]
    takes_numeric_y: bool
    is_query: bool
    """Whether a table may have further columns than the expected ones."""

    def total(
        self, X: Any, y: Any, weights: Any, expected: Columns | None, function: Any, add: Any
    ) -> Any:
        """Add up `function` of each chunk; None if there are no rows."""
        return self.fold(
            X, y, weights, expected, function, functools.partial(_add_after, add), None
        )

    def fold(
        self, X: Any, y: Any, weights: Any, expected: Columns | None,
        function: Callable[[Chunk], Any], join: Callable[[Any, Any], Any], so_far: Any,
        place: Place | None = None,
    ) -> Any:  # fmt: skip
        """Join `function` of each chunk, in order, to `so_far`. `join` takes None for no rows."""
        if type(X) is not np.ndarray and is_dask(X):
            of_part = functools.partial(
                self.fold, expected=expected, function=function, join=join, so_far=None
            )
            whole = partitions.reduced(X, y, weights, self.named_by, of_part, join)
            return so_far if whole is None else join(so_far, whole)
        for chunk in self.chunks(X, y, weights, expected, place or _START):
            with on_device_of(chunk.rows):
                so_far = join(so_far, function(chunk))
        return so_far

    def chunks(
        self, X: Any, y: Any, weights: Any, expected: Columns | None, place: Place
    ) -> Iterator[Chunk]:
        """The chunks of `X` that have rows, all with the same columns."""
        if type(X) is np.ndarray or not is_chunked(X):
            return self._chunks_of(X, y, weights, expected, place)
        return batched(self._streamed(X, y, weights, expected, place))

    def _streamed(
        self, X: Any, y: Any, weights: Any, expected: Columns | None, place: Place
    ) -> Iterator[Chunk]:
        with Progress("rows", at_once=True) as progress:
            for item in self.items(X, y, weights, expected):
                data, own_y = item if isinstance(item, tuple) and len(item) == 2 else (item, y)
                for chunk in self._chunks_of(data, own_y, weights, expected, place):
                    expected, place = chunk.columns, Place(place.row + len(chunk.rows))
                    yield chunk
                    progress.reach(place.row)

    def items(
        self,
        X: Any,
        y: Any,
        weights: Any,
        expected: Columns | None,
        start: tuple[int, int] = (0, 0),
    ) -> Iterator[Any]:
        """What an iterator yields, or a scan from `start` on."""
        if any(value is not None and not self.named_by(value) for value in (y, weights)):
            raise ValueError(
                "When X is an iterator or a scan, y and sample_weight must be column names. Or "
                "yield (X, y) pairs, or give each chunk to partial_fit."
            )
        if not isinstance(X, Scan):
            return iter(X)
        labels = () if self.takes_numeric_y else self.named_by(y)
        beside = (*self.named_by(y), *self.named_by(weights))
        return X.tables(
            expected and expected.names, beside, labels, only=self.is_query, start=start
        )

    def named_by(self, value: Any) -> tuple[str, ...]:
        """The columns that an argument names, if it is not data."""
        if value is None or isinstance(value, str):
            return () if value is None else (value,)
        is_list = self.takes_numeric_y and isinstance(value, list | tuple)
        return tuple(value) if is_list and all(isinstance(x, str) for x in value) else ()

    def rows(self, X: Any, expected: Columns | None) -> tuple[NDArray[Any], Columns]:
        """Return `X` as rows with the `expected` columns, matched by name where both have names."""
        if type(X) is np.ndarray or (table := as_table(X)) is None:
            return self._rows_of_array(X, expected)
        return self._rows_of(table, self._features(table, (), expected), expected)

    def _rows_of_array(self, X: Any, expected: Columns | None) -> tuple[NDArray[Any], Columns]:
        if isinstance(X, ColumnSet):
            return self._shaped(X, None, expected)
        values = wrap(X) if is_on_device(X) else as_numbers(plain(X), "X")
        return self._shaped(values, None, expected)

    def _rows_of(
        self, table: Table, names: tuple[str, ...], expected: Columns | None
    ) -> tuple[NDArray[Any], Columns]:
        values = table.numbers(names, apart=True)
        return self._shaped(values, names if table.is_named else None, expected)

    def _features(
        self, table: Table, beside: tuple[str, ...], expected: Columns | None
    ) -> tuple[str, ...]:
        names = tuple(name for name in table.names if name not in beside)
        if not (expected and expected.names and table.is_named):
            return names
        if set(expected.names) - set(names) or (len(names) > expected.count and not self.is_query):
            raise ValueError(
                f"X has the columns {list(names)}, but {self.owner} was fitted on "
                f"{list(expected.names)}."
            )
        return expected.names

    def _shaped(
        self, values: Any, names: tuple[str, ...] | None, expected: Columns | None
    ) -> tuple[NDArray[Any], Columns]:
        rows = shaped_as_rows(values)
        hint = " Reshape your data to (n_samples, n_features)." * (values.ndim < 2)
        if hint and len(rows) and not self.takes_flat:
            raise ValueError(f"X has shape {values.shape}.{hint}")
        if expected is None:
            return rows, Columns(rows.shape[1], names)
        if len(rows) == 0:
            return rows.reshape(0, expected.count), expected
        if rows.shape[1] != expected.count:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {self.owner} is expecting {expected.count} "
                f"features as input.{hint}"
            )
        return rows, expected._replace(names=names) if names and not expected.names else expected

    def _chunks_of(
        self, X: Any, y: Any, weights: Any, expected: Columns | None, place: Place
    ) -> Iterator[Chunk]:
        table = None if type(X) is np.ndarray else as_table(X)
        y_names, weight_names = self.named_by(y), self.named_by(weights)[:1]
        for argument, names in (("y", y_names), ("sample_weight", weight_names)):
            for name in names:
                if table is None or name not in table.names:
                    raise ValueError(f"{argument} names the column {name!r}, which X lacks.")
        if table is None:
            rows, columns = self._rows_of_array(X, expected)
            if len(rows):
                y, weights, names = self._beside(len(rows), y, weights)
                yield Chunk(rows, weights, columns, y, names, place)
            return
        if not len(table):
            return
        features, start = self._features(table, (*y_names, *weight_names), expected), 0
        if weight_names:
            weights = table.numbers(weight_names, "sample_weight")[:, 0]
        if y_names and self.takes_numeric_y:
            y = table.numbers(y_names, "y")[:, 0 if isinstance(y, str) else slice(None)]
        elif y_names:
            y = table.column(y)
        y, weights, names = self._beside(len(table), y, weights)
        place = table.place or place
        for piece in table.pieces(features):
            rows, columns = self._rows_of(piece, features, expected)
            own_y, own_weights = (
                x if x is None else x[start : start + len(rows)] for x in (y, weights)
            )
            at = place._replace(row=place.row + start)
            yield Chunk(rows, own_weights, columns, own_y, y_names or names, at)
            start += len(rows)

    def _beside(self, rows: int, y: Any, weights: Any) -> tuple[Any, Any, Any]:
        """Check y and the weights; return them, and the names of y's columns if it is a table."""
        names = None
        if self.takes_numeric_y and (table := as_table(y)) is not None:
            y, names = table.numbers(table.names, "y"), table.names if table.is_named else None
        weights = None if weights is None else as_weights(plain(weights), rows)
        if (y := self.as_y(plain(y))) is not None and len(y) != rows:
            raise ValueError(f"y has {len(y)} rows, but X has {rows}.")
        return y, weights, names
