"""The one module that imports CUDA, and the decorators that compile for it."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastmlsp._extras import require


@contextlib.contextmanager
def _lending_row_stack() -> Iterator[None]:
    """numba-cuda 0.30 overloads `np.row_stack` on import, and NumPy 2.5 has removed it."""
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        yield
    finally:
        del vars(np)["row_stack"]


require("numba_cuda", "cuda13")
with _lending_row_stack():
    cuda: Any = importlib.import_module("numba.cuda")
    SIMULATED = bool(importlib.import_module("numba.cuda.core.config").ENABLE_CUDASIM)
    if not SIMULATED:
        importlib.import_module("numba.cuda.np.arrayobj")  # Otherwise left to the first compile.

libdevice: Any = importlib.import_module("numba.cuda.libdevice")
PerformanceWarning = importlib.import_module("numba.cuda.core.errors").NumbaPerformanceWarning
StridedMemoryView = importlib.import_module("cuda.core.utils").StridedMemoryView


def kernel(
    *, fastmath: bool = False, bounds: tuple[int, int] | None = None
) -> Callable[[Callable[..., None]], Any]:
    """Fast math flushes subnormal singles, which makes `exp2` one instruction.

    `bounds` has the threads of a block, and how many blocks must fit a multiprocessor's registers.
    """
    return cuda.jit if SIMULATED else cuda.jit(fastmath=fastmath, launch_bounds=bounds)


def device(function: Callable[..., Any]) -> Any:
    """Compile a helper of kernels, always without fast math. The simulator calls it as it is."""
    return function if SIMULATED else cuda.jit(device=True)(function)
