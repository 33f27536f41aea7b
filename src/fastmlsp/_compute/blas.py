"""Keeping the BLAS threads asleep through a solve that they would not make faster.

Once woken, they spin for a tenth of a second on the cores that the next kernel needs.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

_COLUMNS = range(24, 384)  # Fewer wake no thread, and more gain from them.
_limiting = threading.Lock()


@functools.cache
def _libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    # The limit is for the whole process, so two that overlapped could restore each other's.
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _libraries().limit(limits=1):
            yield
    finally:
        _limiting.release()


def for_solve(columns: int) -> contextlib.AbstractContextManager[None]:
    return _one_thread() if columns in _COLUMNS else contextlib.nullcontext()
