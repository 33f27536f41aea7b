"""The decorators that compile every kernel, and their cache on disk."""

import contextlib
import gc
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
from numba.core import caching, compiler, serialize

# No fast-math: it makes isnan false and erases compensated sums. No runtime either, so kernels
# cannot allocate, and passing an array to a helper costs no atomic reference count.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _build_stamp() -> bytes:
    """Hash the CPU kernels' sources, since Numba's stamp misses edits to helpers in other files."""
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {sys.version}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()


_STAMP = _build_stamp()


class _FilePerSignature:
    """Compiled code, one atomically written file for each signature and CPU.

    Numba's store numbers its files through a shared index, so two cold processes that compile
    different signatures at once can leave one's code under the other's key.
    """

    def __init__(self, stem: Path) -> None:
        self._stem = stem

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}.nbc")

    def load(self, key: object) -> object:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        return pickle.loads(stored[len(_STAMP) :]) if stored.startswith(_STAMP) else None

    def save(self, key: object, compiled: object) -> None:
        draft = Path(f"{self._stem}.{uuid.uuid4().hex[:12]}.tmp")
        try:
            draft.write_bytes(_STAMP + serialize.dumps(compiled))
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerSignature(Path(self.cache_path, self._impl.filename_base))

    def load_overload(self, signature: object, context: object) -> object:
        """Numba would first import all that compiling needs, which takes longer than the rest."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):  # A full disk only costs the next process a compile.
            super().save_overload(signature, compiled)


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    """Leaves a helper to be optimised within its kernel, not once more for each level of calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)
        self.state.library._optimize_final_module = lambda: None
        return super().compile_extra(function)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that looking for cycles takes an eighth of its time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial function that Python calls, without the GIL and cached where possible."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    with contextlib.suppress(RuntimeError):  # Numba found no writable folder.
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that only kernels call, into each of its callers."""
    own = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
    return cast(Function, numba.njit(**own, **_OPTIONS)(function))
