"""Arrays, data frames and iterators of them, as checked chunks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, as_rows, as_weights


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

    def subset(self, places: list[int]) -> Columns:
        return Columns(len(places), self.names and tuple(self.names[k] for k in places))


class Chunk(NamedTuple):
    """Rows of any real type and layout. They may be the caller's own memory."""

    rows: NDArray[Any]
    weights: Floats | None
    columns: Columns

    def subset(self, keep: NDArray[np.bool_]) -> Chunk:
        weights = None if self.weights is None else self.weights[keep]
        return Chunk(self.rows[keep], weights, self.columns)

    def finite_rows(self) -> NDArray[np.bool_]:
        finite = np.asarray(np.isfinite(self.rows).all(axis=1))
        return finite if self.weights is None else finite & np.isfinite(self.weights)

    def describe_non_finite(self, row: int, rows_before: int) -> str:
        values, name, place = self.rows[row], "X", f"row {rows_before + row}"
        if np.isfinite(values).all() and self.weights is not None:
            value, name = self.weights[row], "sample_weight"
        else:
            column = int(np.isfinite(values).argmin())
            value, place = values[column], f"{place}, column {self.columns.label(column)}"
        return f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} in {place}"


def _column_names(table: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def read_rows(X: Any, expected: Columns | None, owner: str) -> tuple[NDArray[Any], Columns]:
    """Return `X` as rows with the `expected` columns, matched by name where both have names."""
    names = _column_names(X)
    if expected is not None and expected.names and names and names != expected.names:
        if sorted(names) != sorted(expected.names):
            raise ValueError(
                f"X has the columns {list(names)}, but {owner} was fitted on "
                f"{list(expected.names)}."
            )
        X = X[list(expected.names)]
    rows = as_rows(X)
    if expected is None:
        return rows, Columns(rows.shape[1], names)
    if len(rows) == 0:
        return rows.reshape(0, expected.count), expected
    if rows.shape[1] != expected.count:
        hint = " Reshape your data: one row has shape (1, n_features)." if np.ndim(X) < 2 else ""
        raise ValueError(
            f"X has {rows.shape[1]} features, but {owner} is expecting {expected.count} "
            f"features as input.{hint}"
        )
    return rows, expected


def _read_chunk(X: Any, sample_weight: Any, expected: Columns | None, owner: str) -> Chunk:
    if isinstance(sample_weight, str):
        names = _column_names(X) or ()
        if sample_weight not in names:
            raise ValueError(f"sample_weight names the column {sample_weight!r}, which X lacks.")
        X, sample_weight = X[[name for name in names if name != sample_weight]], X[sample_weight]
    rows, columns = read_rows(X, expected, owner)
    weights = None if sample_weight is None else as_weights(sample_weight, len(rows))
    return Chunk(rows, weights, columns)


def is_stream(X: Any) -> bool:
    return isinstance(X, Iterator)


def read_chunks(
    X: Any, sample_weight: Any, expected: Columns | None, owner: str
) -> Iterator[Chunk]:
    """Yield the chunks of `X` that have rows, all with the same columns."""
    if is_stream(X) and not (sample_weight is None or isinstance(sample_weight, str)):
        raise ValueError(
            "sample_weight must be a column name when X is an iterator; "
            "or give each chunk's weights to partial_fit."
        )
    for item in X if is_stream(X) else [X]:
        is_pair = item is not X and isinstance(item, tuple) and len(item) == 2
        chunk = _read_chunk(item[0] if is_pair else item, sample_weight, expected, owner)
        if len(chunk.rows):
            expected = chunk.columns
            yield chunk
