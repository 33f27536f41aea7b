"""Checked rows, as estimators receive them from any source."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, finite_rows, missing_labels
from fastmlsp._compute.views import pick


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


class Place(NamedTuple):
    """Where a chunk starts, for messages."""

    row: int = 0
    within: str = ""

    def of_row(self, row: int) -> str:
        return f"row {self.row + row}{self.within and ' of '}{self.within}"


class Chunk(NamedTuple):
    """Rows of any real type and layout. They may be the caller's own memory."""

    rows: NDArray[Any]
    weights: Floats | None
    columns: Columns
    y: NDArray[Any] | None = None
    y_names: tuple[str, ...] | None = None
    place: Place = Place()

    def subset(self, which: Indices) -> Chunk:
        rows = pick(self.rows, which) if type(self.rows) is np.ndarray else self.rows[which]
        weights, y = (None if x is None else x[which] for x in (self.weights, self.y))
        return self._replace(rows=rows, weights=weights, y=y)

    def finite_rows(self) -> NDArray[np.bool_]:
        finite = finite_rows(self.rows)
        if self.y is not None:
            finite &= ~missing_labels(self.y)
        return finite if self.weights is None else finite & np.isfinite(self.weights)

    def weighty_rows(self) -> Any:
        return True if self.weights is None else self.weights > 0

    def describe_non_finite(self, row: int) -> str:
        values, name, place = self.rows[row], "X", self.place.of_row(row)
        if self.y is not None and missing_labels(self.y[row : row + 1]):
            return f"y contains NaN, infinity or None in {place}"
        if np.isfinite(values).all() and self.weights is not None:
            value, name = self.weights[row], "sample_weight"
        else:
            column = int(np.isfinite(values).argmin())
            value, place = values[column], f"{place}, column {self.columns.label(column)}"
        return f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} in {place}"
