"""Arrays, data frames and iterators of them, as checked chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, as_numbers, as_rows, as_weights, missing_labels


class Columns(NamedTuple):
    count: int  # type: ignore[assignment]
    names: tuple[str, ...] | None = None

    def label(self, index: int) -> str:
        return repr(self.names[index]) if self.names else str(index)

    def indices(self, selection: Any, argument: str = "columns") -> list[int]:
        """The positions of one or several distinct columns, given by name or position."""
        places = []
        for column in [selection] if np.ndim(selection) == 0 else selection:
            if isinstance(column, str) and column in (self.names or ()):
                places.append((self.names or ()).index(column))
            elif isinstance(column, int | np.integer) and -self.count <= column < self.count:
                places.append(int(column) % self.count)
            else:
                known = list(self.names) if self.names else f"0 to {self.count - 1}"
                raise ValueError(f"{argument} has {column!r}, but the columns are {known}.")
        if not places or len(set(places)) < len(places):
            raise ValueError(
                f"{argument} must name one or more distinct columns, got {selection!r}."
            )
        return places

    def in_order(self, values: Any, argument: str) -> Any:
        """Turn a mapping from column names, or a mapping of such, into lists; leave others alone."""
        if not isinstance(values, Mapping):
            return values
        if set(values) != set(self.names or ()):
            known = f"the columns are {list(self.names)}" if self.names else "X has no names"
            raise ValueError(f"{argument} has the labels {list(values)}, but {known}.")
        return [self.in_order(values[name], argument) for name in self.names or ()]

    def subset(self, places: list[int]) -> Columns:
        return Columns(len(places), self.names and tuple(self.names[k] for k in places))


class Chunk(NamedTuple):
    """Rows of any real type and layout. They may be the caller's own memory."""

    rows: NDArray[Any]
    weights: Floats | None
    columns: Columns
    labels: NDArray[Any] | None = None

    def subset(self, keep: Any) -> Chunk:
        weights, labels = (None if x is None else x[keep] for x in (self.weights, self.labels))
        return Chunk(self.rows[keep], weights, self.columns, labels)

    def finite_rows(self) -> NDArray[np.bool_]:
        finite = np.asarray(np.isfinite(self.rows).all(axis=1))
        if self.labels is not None:
            finite &= ~missing_labels(self.labels)
        return finite if self.weights is None else finite & np.isfinite(self.weights)

    def describe_non_finite(self, row: int, rows_before: int) -> str:
        values, name, place = self.rows[row], "X", f"row {rows_before + row}"
        if self.labels is not None and missing_labels(self.labels[row : row + 1]):
            return f"y contains NaN, infinity or None in {place}"
        if np.isfinite(values).all() and self.weights is not None:
            value, name = self.weights[row], "sample_weight"
        else:
            column = int(np.isfinite(values).argmin())
            value, place = values[column], f"{place}, column {self.columns.label(column)}"
        return f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} in {place}"


def _column_names(table: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


class Reader(NamedTuple):
    """How one estimator reads its input."""

    owner: str
    takes_flat: bool
    """Whether a 1-D array is n samples of one variable."""
    as_labels: Callable[[Any], NDArray[Any] | None]

    def rows(self, X: Any, expected: Columns | None) -> tuple[NDArray[Any], Columns]:
        """Return `X` as rows with the `expected` columns, matched by name where both have names."""
        names = _column_names(X)
        if expected is not None and expected.names and names and names != expected.names:
            if sorted(names) != sorted(expected.names):
                raise ValueError(
                    f"X has the columns {list(names)}, but {self.owner} was fitted on "
                    f"{list(expected.names)}."
                )
            X = X[list(expected.names)]
        values = as_numbers(X, "X")
        rows, hint = (
            as_rows(values),
            " Reshape your data to (n_samples, n_features)." * (values.ndim < 2),
        )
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
        return rows, expected

    def queries(self, X: Any, expected: Columns) -> NDArray[Any]:
        """The fitted columns of `X`, which may have further named ones, such as the labels."""
        if expected.names and set(expected.names) < set(_column_names(X) or ()):
            X = X[list(expected.names)]
        return self.rows(X, expected)[0]

    def _chunk(self, X: Any, y: Any, sample_weight: Any, expected: Columns | None) -> Chunk:
        X, y = _split_off(X, y, "y")
        X, sample_weight = _split_off(X, sample_weight, "sample_weight")
        rows, columns = self.rows(X, expected)
        weights = None if sample_weight is None else as_weights(sample_weight, len(rows))
        labels = self.as_labels(y) if len(rows) else None
        if labels is not None and len(labels) != len(rows):
            raise ValueError(f"y has {len(labels)} rows, but X has {len(rows)}.")
        return Chunk(rows, weights, columns, labels)

    def chunks(
        self, X: Any, y: Any, sample_weight: Any, expected: Columns | None
    ) -> Iterator[Chunk]:
        """Yield the chunks of `X` that have rows, all with the same columns."""
        if is_stream(X) and not all(x is None or isinstance(x, str) for x in (y, sample_weight)):
            raise ValueError(
                "When X is an iterator, y and sample_weight must be column names. Or yield (X, y) "
                "pairs, or give each chunk to partial_fit."
            )
        for item in X if is_stream(X) else [X]:
            is_pair = item is not X and isinstance(item, tuple) and len(item) == 2
            data, labels = item if is_pair else (item, y)
            chunk = self._chunk(data, labels, sample_weight, expected)
            if len(chunk.rows):
                expected = chunk.columns
                yield chunk


def _split_off(X: Any, value: Any, argument: str) -> tuple[Any, Any]:
    """If `value` names a column, return `X` without it and that column."""
    if not isinstance(value, str):
        return X, value
    if value not in (names := _column_names(X) or ()):
        raise ValueError(f"{argument} names the column {value!r}, which X lacks.")
    return X[[name for name in names if name != value]], X[value]


def is_stream(X: Any) -> bool:
    return isinstance(X, Iterator)
