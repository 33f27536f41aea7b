"""Arrays that start on a cache line, so that no vector load straddles two."""

import math

import numpy as np
from numpy.typing import NDArray

_LINE = 8  # doubles
_WORTH_ALIGNING = 1 << 10


def aligned(shape: tuple[int, ...], *, zeroed: bool = False) -> NDArray[np.float64]:
    allocate = np.zeros if zeroed else np.empty
    size = math.prod(shape)
    if size < _WORTH_ALIGNING:
        return allocate(shape)
    buffer = allocate(size + _LINE)
    start = -(buffer.ctypes.data // 8) % _LINE
    return buffer[start : start + size].reshape(shape)
