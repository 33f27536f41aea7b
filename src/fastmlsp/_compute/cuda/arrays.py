"""Arrays on a GPU, for code that must also run where there is none. Importing this is free."""

import itertools
import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._config import config, setting

DLPACK_GPU, _DLPACK_MANAGED = 2, 13
_HOST_TYPES = frozenset({np.ndarray, ColumnSet, type(None), bool, int, float, str, list, tuple})
_AS_IT_IS = nullcontext()


def _memory() -> Any:
    from fastmlsp._compute.cuda import memory

    return memory


@dataclass(frozen=True, eq=False)
class DeviceArray(NDArrayOperatorsMixin):
    """A read-only view of GPU memory.

    Slices, integers and transposes give views. Any other index, arithmetic and NumPy's functions
    copy to the host, so code with no GPU path still gets the right answer.
    """

    memory: Any
    """Flat, from the lowest address in use to the highest."""
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    """The strides, in items."""
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(step * self.itemsize for step in self.steps)

    @property
    def T(self) -> DeviceArray:
        return self.transpose(range(self.ndim)[::-1])

    def transpose(self, axes: Any) -> DeviceArray:
        shape, steps = (tuple(x[axis] for axis in axes) for x in (self.shape, self.steps))
        return replace(self, shape=shape, steps=steps)

    def as_vector(self) -> DeviceArray | None:
        """A view of all items in C order, if they are evenly spaced."""
        axes = [axis for axis in zip(self.shape, self.steps, strict=True) if axis[0] != 1]
        for (_, outer), (length, inner) in itertools.pairwise(axes):
            if outer != length * inner:
                return None
        return replace(self, shape=(self.size,), steps=(axes[-1][1] if axes else 1,))

    def reshape(self, *shape: int) -> Any:
        if (flat := self.as_vector()) is None:
            return to_host(self).reshape(shape)
        shape = np.broadcast_to(0, self.size).reshape(shape).shape
        steps = tuple(flat.steps[0] * step for step in c_steps(shape))
        return replace(self, shape=shape, steps=steps)

    def astype(self, dtype: Any, *, copy: bool = True) -> NDArray[Any]:
        return to_host(self).astype(dtype, copy=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(_memory().download(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(is_on_device, options.get("out", ()))):
            return NotImplemented
        return getattr(ufunc, method)(*map(to_host, inputs), **options)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if not all(x is None or isinstance(x, int | np.integer | slice) for x in items):
            return to_host(self)[key]
        axes, kept, offset = list(zip(self.shape, self.steps, strict=True)), [], self.offset
        for item in items:
            length, step = (1, 0) if item is None else axes.pop(0)
            chosen = range(length)[slice(None) if item is None else item]
            if isinstance(chosen, range):
                kept.append((len(chosen), chosen.step * step))
            offset += step * (chosen.start if isinstance(chosen, range) else chosen)
        shape, steps = (tuple(axis[k] for axis in kept + axes) for k in (0, 1))
        view = replace(self, shape=shape, steps=steps, offset=offset)
        return view if shape else to_host(view)[()]


def c_steps(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_on_device(x: Any) -> bool:
    """Whether `x` is an array in the memory of a CUDA GPU."""
    if type(x) in _HOST_TYPES:
        return False
    if isinstance(x, DeviceArray):
        return True
    try:
        return x.__dlpack_device__()[0] in (DLPACK_GPU, _DLPACK_MANAGED)
    except AttributeError, TypeError, BufferError:  # Arrow refuses columns with nulls.
        return hasattr(x, "__cuda_array_interface__")


def on_device_of(x: Any) -> AbstractContextManager[None]:
    """Within this block, host arrays that are derived from `x` go to the GPU if `x` is there."""
    return config(device="cuda") if is_on_device(x) else _AS_IT_IS


def wants_gpu(*arrays: Any) -> bool:
    """Whether the settings or any of `arrays` call for a GPU; raise if they do and there is none."""
    wanted = setting("device") == "cuda"
    for array in arrays:
        wanted = wanted or (type(array) not in _HOST_TYPES and is_on_device(array))
    if wanted:
        _memory().card()
    return wanted


def wrap(x: Any) -> Any:
    """An array on a GPU as a `DeviceArray` of the same memory; anything else as it is."""
    is_ready = type(x) is np.ndarray or isinstance(x, DeviceArray) or not is_on_device(x)
    return x if is_ready else _memory().adopt(x)


def to_host(x: Any) -> Any:
    """A NumPy copy of an array on a GPU; anything else as it is."""
    return np.asarray(wrap(x)) if type(x) is not np.ndarray and is_on_device(x) else x


def like(result: Any, original: Any) -> Any:
    """If the caller's `original` is on a GPU, move numeric results there, in the same library."""
    if not is_on_device(original) or isinstance(original, DeviceArray):
        return result
    if type(result) in (list, tuple):
        return type(result)(like(part, original) for part in result)
    if np.asarray(result).dtype.kind not in "fiub":
        return result
    host = np.array(result, order="C")
    libraries = {kind.__module__.partition(".")[0] for kind in type(original).__mro__}
    if "torch" in libraries:
        return sys.modules["torch"].as_tensor(host, device=original.device)
    if "cupy" in libraries:
        return sys.modules["cupy"].asarray(host)
    if hasattr(original, "__array_namespace__"):
        return original.__array_namespace__().asarray(host, device=original.device)
    return _memory().cuda.to_device(host)
