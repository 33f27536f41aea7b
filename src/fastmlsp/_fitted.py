"""What fitting leaves on an estimator, and whether two such states can be joined."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator

from fastmlsp._checks import by_label
from fastmlsp._sources.chunks import Columns
from fastmlsp._sources.row_buffer import RowBuffer
from fastmlsp._summaries.tally import Tally

Settings = SimpleNamespace


class Summary(Protocol):
    def merged(self, other: Any) -> Self:
        """The summary of these rows followed by the other's."""

    def content(self) -> dict[str, Any]:
        """What `from_content` needs, as arrays and plain Python values."""

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self: ...


@dataclass
class Fitted[S: Summary, Model]:
    settings: Settings
    columns: Columns
    tally: Tally
    summary: S
    model: Model | None = field(default=None, repr=False)
    waiting: RowBuffer | None = field(default=None, repr=False)
    """Rows that have been accepted, but are not in the tally or the summary yet."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}  # It is laid out for this CPU; the summary is not.

    def check_has_rows(self) -> None:
        if not self.tally.rows:
            raise ValueError(
                f"No rows are left to fit: in all {self.tally.omitted}, sample_weight is zero or a "
                "value is NaN or infinite."
            )

    def settings_by_name(self, given: dict[str, Any]) -> dict[str, Any]:
        """Fitting lists by position what was `given` by column name; undo that."""
        settings = dict(vars(self.settings))
        for name, value in given.items():
            with contextlib.suppress(ValueError):
                if isinstance(value := by_label(value), Mapping) and _same(
                    self.columns.in_order(value, name), settings[name]
                ):
                    settings[name] = value
        return settings

    @property
    def n_effective(self) -> float:
        return self.tally.effective(self.settings.weight_kind)


def check_same_columns(first: Fitted[Any, Any] | None, second: Fitted[Any, Any]) -> None:
    if first is not None and first.columns != second.columns:
        shown = [list(x.names) if x.names else x.count for x in (first.columns, second.columns)]
        raise ValueError(
            f"Cannot merge estimators whose columns differ: {shown[0]} and {shown[1]}."
        )


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, BaseEstimator) and type(first) is type(second):
        return _same(*(list(x.get_params(deep=False).values()) for x in (first, second)))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second, strict=True))
    return first is second or bool(np.array_equal(first, second))


def differences(first: Settings, second: Settings, names: Any) -> str:
    pairs = {name: (getattr(first, name), getattr(second, name)) for name in names}
    return ", ".join(
        f"{name} ({a!r} and {b!r})" for name, (a, b) in pairs.items() if not _same(a, b)
    )
