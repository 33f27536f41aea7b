"""The Cholesky factor, and solving with it.

LAPACK would do, but it wakes the BLAS threads, to solve at any size and to factor from about 64
columns. They then spin for tens of milliseconds on the cores that the next kernel needs.
"""

import math
from typing import Any

from fastmlsp._kernels.jit import inline, kernel


@inline
def _subtract_multiple(row: Any, factor: float, other: Any) -> None:
    for k in range(len(row)):
        row[k] -= factor * other[k]


@kernel
def cholesky(matrix: Any) -> int:
    """Replace `matrix` by its lower factor; return how many leading columns were positive.

    Further columns, right of the square, are multiplied by the factor's inverse.
    """
    for i in range(len(matrix)):
        row = matrix[i, i:]  # The upper triangle holds the transposed factor meanwhile.
        for k in range(i):
            _subtract_multiple(row, matrix[k, i], matrix[k, i:])
        if not row[0] > 0.0:
            return i
        root = math.sqrt(row[0])
        for j in range(len(row)):
            row[j] /= root
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j], matrix[j, i] = matrix[j, i], 0.0
    return len(matrix)


@kernel
def substitute(lower: Any, columns: Any) -> None:
    """Multiply `columns` by the inverse of `lower`."""
    for i in range(len(lower)):
        row, pivot = columns[i], lower[i, i]
        for k in range(i):
            _subtract_multiple(row, lower[i, k], columns[k])
        for j in range(len(row)):
            row[j] /= pivot
