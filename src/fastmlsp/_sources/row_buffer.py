"""Small chunks that wait to be summarised together, so that a row costs about a microsecond."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._kernels.append import append_if_valid
from fastmlsp._sources.chunks import Chunk, Columns

_VALUES = 1 << 16
_LEAST_ROWS = 256


def _capacity(X: NDArray[Any]) -> int:
    return max(_LEAST_ROWS, _VALUES // X.shape[1])


def _as_array(values: Any) -> Any:
    return np.array(values) if type(values) is list and len(values) == 1 else values


def _is_readable(array: Any, rows: int) -> bool:
    is_array = type(array) is np.ndarray and array.shape[:1] == (rows,)
    return is_array and array.dtype.char in "dfilq" and array.dtype.isnative


def _form(X: Any, y: Any, weights: Any) -> Any:
    """Raises `AttributeError` for most that is no array."""
    return (
        type(X), X.dtype, X.shape[1:],
        y is None or (type(y), y.dtype, y.shape[1:], y.shape[:1] == X.shape[:1]),
        weights is None or (type(weights), weights.dtype, weights.shape == X.shape[:1]),
    )  # fmt: skip


class RowBuffer:
    """Takes only what is just like a chunk that the estimator has checked and accepted."""

    def __init__(
        self, X: NDArray[Any], y: Any, weights: Any, owner: Any, settings_of: Callable[[Any], Any]
    ) -> None:
        self.count, self._capacity, self._settings_of = 0, _capacity(X), settings_of
        self._rows = np.empty((self._capacity, X.shape[1]), X.dtype)
        self._y, self._weights = (
            None if x is None else np.empty((self._capacity, *x.shape[1:])) for x in (y, weights)
        )
        self._flat = [
            None if x is None else x.reshape(-1) for x in (self._rows, self._y, self._weights)
        ]
        self._form, self._settings = _form(X, y, weights), settings_of(owner)

    @classmethod
    def for_more_like(
        cls, X: Any, y: Any, weights: Any, owner: Any, settings_of: Callable[[Any], Any]
    ) -> RowBuffer | None:
        if type(X) is not np.ndarray or X.ndim != 2 or not 0 < len(X) <= _capacity(X) // 2:
            return None
        y, weights = _as_array(y), _as_array(weights)
        is_readable = all(x is None or _is_readable(x, len(X)) for x in (X, y, weights))
        return cls(X, y, weights, owner, settings_of) if is_readable else None

    def add(self, owner: Any, X: Any, y: Any, weights: Any) -> bool:
        """Say whether the rows were taken."""
        if type(y) is list or type(weights) is list:
            y, weights = _as_array(y), _as_array(weights)
        try:
            if _form(X, y, weights) != self._form:
                return False
        except AttributeError:
            return False
        # 1 and 1.0 are equal, but as `n_components` they differ.
        is_unchanged = all(map(operator.is_, self._settings_of(owner), self._settings, strict=True))
        if not (is_unchanged and 0 < (count := len(X)) <= self._capacity - self.count):
            return False
        if taken := append_if_valid(X, y, weights, self.count, *self._flat):
            self.count += count
        return taken

    def chunk(self, columns: Columns) -> Chunk:
        y, weights = (None if x is None else x[: self.count] for x in (self._y, self._weights))
        return Chunk(self._rows[: self.count], weights, columns, y)
