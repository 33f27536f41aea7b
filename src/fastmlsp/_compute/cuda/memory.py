"""Moving arrays to, from and within GPU memory."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.cuda.arrays import DLPACK_GPU, DeviceArray, c_steps
from fastmlsp._compute.cuda.card import card, launch_over
from fastmlsp._compute.views import pieces
from fastmlsp._kernels.cuda import moves
from fastmlsp._kernels.cuda.runtime import StridedMemoryView, cuda

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

_LEGACY_STREAM = 1  # In DLPack's numbering.


def adopt(array: Any) -> DeviceArray:
    """View another library's array, after whatever that library has queued for it."""
    number, has_dlpack = card().number, hasattr(array, "__dlpack__")
    if has_dlpack and (place := array.__dlpack_device__())[0] == DLPACK_GPU and place[1] != number:
        raise ValueError(f"The array is on GPU {place[1]}, but GPU {number} is the current one.")
    description = getattr(array, "__cuda_array_interface__", {})
    if has_dlpack and "stream" not in description:
        # PyTorch names no stream, but a DLPack exporter makes ours wait for its own.
        owner = StridedMemoryView.from_dlpack(array, stream_ptr=_LEGACY_STREAM)
        address, dtype, shape, steps = owner.ptr, np.dtype(owner.dtype), owner.shape, owner.strides
        description = {"version": 3}
    else:
        owner, address, dtype = array, description["data"][0], np.dtype(description["typestr"])
        shape, strides = description["shape"], description.get("strides")
        steps = strides and [stride // dtype.itemsize for stride in strides]
    if dtype.kind not in "fiub":
        raise ValueError(f"The array on the GPU has dtype {dtype}; convert it to real numbers.")
    shape = tuple(map(int, shape))
    steps = tuple(map(int, steps)) if steps else c_steps(shape)
    if not math.prod(shape):
        return DeviceArray(None, dtype, shape, steps)
    reaches = [(length - 1) * step for length, step in zip(shape, steps, strict=True)]
    offset = -sum(min(reach, 0) for reach in reaches)
    flat = {
        "data": (address - offset * dtype.itemsize, False),
        "shape": (sum(map(abs, reaches)) + 1,),
        "strides": None,
        "typestr": dtype.str,
    }
    # This waits for the stream that the description names.
    memory = cuda.from_cuda_array_interface(description | flat, owner=owner)
    return DeviceArray(memory, dtype, shape, steps, offset)


def upload(array: Any, dtype: Any) -> Any:
    """A plain device copy of a host array. None gives a stand-in, as kernels cannot take None."""
    return cuda.to_device(np.zeros(1, dtype) if array is None else _own(array, dtype))


def _own(array: Any, dtype: Any) -> NDArray[Any]:
    """Reshaping gives axes of length one the strides that the copy is checked against."""
    return np.ascontiguousarray(array, dtype).reshape(-1).reshape(np.shape(array))


def gathered(array: DeviceArray, dtype: Any, rows: Indices | None = None) -> DeviceArray:
    """A contiguous copy, of all rows or some."""
    shape = array.shape if rows is None else (len(rows), *array.shape[1:])
    out = cuda.device_array(math.prod(shape), dtype)
    layout, picked = upload([shape, array.steps], np.int64), upload(rows, np.int64)
    launch_over(
        moves.gather, out.size, array.memory, array.offset, layout, picked, rows is not None, out
    )
    return DeviceArray(out, np.dtype(dtype), shape, c_steps(shape))


def download(array: DeviceArray) -> NDArray[Any]:
    if not array.size:
        return np.empty(array.shape, array.dtype)
    for view in (array, array.T):
        if (flat := view.as_vector()) is not None and flat.steps == (1,):
            host = flat.memory[flat.offset : flat.offset + flat.size].copy_to_host()
            return host.reshape(view.shape) if view is array else host.reshape(view.shape).T
    host = np.empty(array.shape, array.dtype)
    for piece in pieces(array.shape, card().chunk_bytes // array.itemsize):
        host[piece] = download(gathered(array[piece], array.dtype))
    return host


def is_readable(array: Any, dtypes: Collection[Any] = FLOATS) -> bool:
    """Whether kernels can take `array` where it is."""
    return isinstance(array, DeviceArray) and array.dtype in dtypes


def readable(array: Any, dtypes: tuple[Any, ...] = FLOATS) -> DeviceArray:
    """`array` on the GPU in one of `dtypes`, the first if it must change; in place if it can be."""
    if is_readable(array, dtypes):
        return array
    dtype = np.dtype(array.dtype if array.dtype in dtypes else dtypes[0])
    if isinstance(array, DeviceArray):
        return gathered(array, dtype)
    if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
        # Transposing on the host would take longer than sending.
        return readable(array.T, dtypes).T
    memory = upload(np.ascontiguousarray(array, dtype).reshape(-1), dtype)
    return DeviceArray(memory, dtype, array.shape, c_steps(array.shape))


def taken(array: Any, rows: Indices) -> DeviceArray:
    """`array[rows]` on the GPU, as floats."""
    if not isinstance(array, DeviceArray):
        return readable(array[rows])
    return gathered(array, array.dtype if is_readable(array) else np.float64, rows)


def strided(array: DeviceArray) -> moves.Strided:
    """A matrix, or a vector as its one column."""
    row_step, column_step = (*array.steps, 0)[:2]
    return moves.Strided(array.memory, int(array.offset), int(row_step), int(column_step))


def summed(parts: Any, starts: Any) -> Floats:
    """The sums of `parts[starts[g]:starts[g + 1]]` over the first axis, on the host."""
    width = math.prod(parts.shape[1:])
    out = cuda.device_array((len(starts) - 1, width), np.float64)
    flat = parts.reshape(parts.shape[0], width)
    launch_over(moves.add_parts, out.size, flat, upload(starts, np.int64), out)
    return out.copy_to_host().reshape(-1, *parts.shape[1:])
