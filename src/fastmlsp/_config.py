"""Settings that affect how work is run, never what it means."""

import contextlib
import contextvars
import numbers
import os
from collections.abc import Iterator
from typing import Any


def _default_threads() -> int:
    usable = os.process_cpu_count() or 1
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(name, "").split(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            return min(int(outermost), usable)
    return usable


_permanent: dict[str, Any] = {"threads": _default_threads(), "progress": "auto", "device": "cpu"}
_temporary: contextvars.ContextVar[dict[str, Any]] = contextvars.ContextVar("fastmlsp.config")


def _checked(threads: Any, progress: Any, device: Any) -> dict[str, Any]:
    if threads is not None:
        if not isinstance(threads, numbers.Integral) or isinstance(threads, bool) or threads < 1:
            raise ValueError(f"threads must be a positive integer, got {threads!r}.")
        threads = int(threads)
    if progress not in (None, True, False, "auto"):
        raise ValueError(f'progress must be True, False or "auto", got {progress!r}.')
    if device not in (None, "cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", got {device!r}.')
    given = {"threads": threads, "progress": progress, "device": device}
    return {name: value for name, value in given.items() if value is not None}


def get_config() -> dict[str, Any]:
    """Return the settings in force in this thread."""
    return _permanent | _temporary.get({})


def setting(name: str) -> Any:
    """One of them, at less cost."""
    temporary = _temporary.get(_permanent)
    return temporary[name] if name in temporary else _permanent[name]


def set_config(
    *, threads: int | None = None, progress: bool | str | None = None, device: str | None = None
) -> None:
    """Change settings for the whole process. None leaves a setting as it is.

    Parameters
    ----------
    threads : int, optional
        The most threads that one call uses. The default is the number of CPUs that the process
        may use, or `NUMBA_NUM_THREADS` or `OMP_NUM_THREADS` as they stood at import.
    progress : bool or "auto", optional
        Whether long calls show a progress bar. The default, "auto", shows one on a terminal or in
        a notebook, if tqdm is installed.
    device : str, optional
        "cuda" sends host data to the GPU; the default is "cpu". Data that is on a GPU stays there.
    """
    _permanent.update(_checked(threads, progress, device))


@contextlib.contextmanager
def config(
    *, threads: int | None = None, progress: bool | str | None = None, device: str | None = None
) -> Iterator[None]:
    """Change the settings of `set_config` within a `with` block, for this thread only."""
    token = _temporary.set(_temporary.get({}) | _checked(threads, progress, device))
    try:
        yield
    finally:
        _temporary.reset(token)
