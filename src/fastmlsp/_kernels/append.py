"""Accept a few rows faster than NumPy could check them."""

from typing import Any

from fastmlsp._kernels.jit import inline, kernel

# Sums of larger values might overflow, and that must fail the call that brought them.
_LARGE = 1e100


@inline
def _append(values: Any, buffer: Any, start: int, least: float) -> bool:
    if values is None:
        return True
    valid = True
    for k, value in enumerate(values.flat):
        buffer[start + k] = value
        valid &= least < value < _LARGE
    return valid


@kernel
def append_if_valid(
    rows: Any, y: Any, weights: Any, at: int, row_buffer: Any, y_buffer: Any, weight_buffer: Any
) -> bool:
    """Copy to the flat buffers from row `at` on; say if all values are fit to wait there."""
    targets = 0 if y is None else y.size // len(y)
    return (
        _append(rows, row_buffer, at * rows.shape[1], -_LARGE)
        and _append(y, y_buffer, at * targets, -_LARGE)
        and _append(weights, weight_buffer, at, 0.0)
    )
