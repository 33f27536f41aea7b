"""Rows whose columns are separate arrays, as in Arrow and Polars, for reading without a copy."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fastmlsp._checks import Indices
from fastmlsp._compute import pool

_COPIED_PER_TASK = 1 << 18


class ColumnSet(NDArrayOperatorsMixin):
    """Runs of rows and sets of columns are views. Other rows, and arithmetic, give arrays."""

    ndim = 2

    def __init__(self, columns: list[NDArray[Any]]) -> None:
        narrow = all(column.dtype == np.float32 for column in columns)
        self.dtype = np.dtype(np.float32 if narrow else np.float64)
        self.T = [
            x
            if x.dtype == self.dtype and x.flags.c_contiguous and x.flags.aligned
            else np.array(x, self.dtype)
            for x in columns
        ]
        self.shape, self.itemsize = (len(columns[0]), len(columns)), self.dtype.itemsize
        self.size = len(self) * len(columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(columns, int | np.integer):
            return self.T[columns][rows]
        chosen = self.T[columns] if isinstance(columns, slice) else [self.T[k] for k in columns]
        parts = [column[rows] for column in chosen]
        return ColumnSet(parts) if isinstance(rows, slice) else np.array(parts).T

    def astype(self, dtype: Any, *, copy: bool = True) -> NDArray[Any]:
        return np.asarray(self, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(whole, inputs), **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        out = np.empty(self.shape[::-1], dtype or self.dtype)

        def fill(span: tuple[int, int]) -> None:
            for k in range(*span):
                out[k] = self.T[k]

        pool.run(fill, pool.spans(len(out), _COPIED_PER_TASK // max(len(self), 1)))
        return out.T

    def overlaid(self) -> tuple[NDArray[Any], Indices]:
        """An array that has item (i, k) at `[i + shifts[k], k]`, and those shifts.

        Its columns all span the memory from the first column to the last. The gaps must not be read.
        """
        addresses = np.array([column.ctypes.data for column in self.T], np.int64)
        shifts = (addresses - addresses.min()) // self.itemsize
        shape = (int(shifts.max()) + len(self), self.shape[1])
        lowest = self.T[shifts.argmin()]
        return as_strided(lowest, shape, (self.itemsize, 0), writeable=False), shifts


def whole(rows: Any) -> Any:
    """A column set as one array; anything else as it is."""
    return np.asarray(rows) if isinstance(rows, ColumnSet) else rows
