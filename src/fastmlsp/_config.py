"""Settings that affect how work is run, never its result."""

import contextlib
import contextvars
import numbers
import os
from collections.abc import Iterator


def _default_threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(name, "").split(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            return min(int(outermost), usable or 1)
    return usable or 1


_permanent: dict[str, int] = {"threads": _default_threads()}
_temporary: contextvars.ContextVar[dict[str, int]] = contextvars.ContextVar("fastmlsp.config")


def _checked(threads: int | None) -> dict[str, int]:
    if threads is None:
        return {}
    if not isinstance(threads, numbers.Integral) or isinstance(threads, bool) or threads < 1:
        raise ValueError(f"threads must be a positive integer, got {threads!r}.")
    return {"threads": int(threads)}


def get_config() -> dict[str, int]:
    """Return the settings in force in this thread."""
    return _permanent | _temporary.get({})


def set_config(*, threads: int | None = None) -> None:
    """Change settings for the whole process. None leaves a setting as it is.

    Parameters
    ----------
    threads : int, optional
        The most threads that one call uses. The default is the number of CPUs that the process
        may use, or `NUMBA_NUM_THREADS` or `OMP_NUM_THREADS` as they stood at import.
    """
    _permanent.update(_checked(threads))


@contextlib.contextmanager
def config(*, threads: int | None = None) -> Iterator[None]:
    """Change the settings of `set_config` within a `with` block, for this thread only."""
    token = _temporary.set(_temporary.get({}) | _checked(threads))
    try:
        yield
    finally:
        _temporary.reset(token)
