"""Histograms and extremes on the GPU."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmlsp._compute.binning import Filled
from fastmlsp._compute.cuda import memory
from fastmlsp._compute.cuda.arrays import DeviceArray
from fastmlsp._compute.cuda.card import card, launch
from fastmlsp._compute.views import in_memory_order, pieces
from fastmlsp._kernels import binning as fields
from fastmlsp._kernels.cuda import binning
from fastmlsp._kernels.cuda.runtime import cuda

_MOST_ROWS = 1 << 31  # Of one launch, so that counts and row numbers fit 32 bits.
_WARP = 32
_WIDE_BLOCK = 4  # A private histogram takes so much shared memory that it needs more threads.


def _vectors(arrays: list[Any], dtypes: list[tuple[Any, ...]]) -> Iterator[list[DeviceArray]]:
    """Yield matching parts of arrays of one shape, each flat, on the GPU and in one of its types."""
    arrays = in_memory_order([x if x.ndim else x.reshape(1) for x in arrays])
    pairs = zip(arrays, dtypes, strict=True)
    in_place = all(memory.is_readable(x, kinds) and x.as_vector() is not None for x, kinds in pairs)
    for piece in pieces(arrays[0].shape, _MOST_ROWS if in_place else card().chunk_bytes // 8):
        parts = (memory.readable(x[piece], kinds) for x, kinds in zip(arrays, dtypes, strict=True))
        yield [x.as_vector() or memory.gathered(x, x.dtype).reshape(-1) for x in parts]


def _grid(count: int) -> tuple[int, int]:
    gpu = card()
    threads = _WIDE_BLOCK * gpu.threads
    return min(-(-count // (binning.LOADS * threads)), gpu.blocks), threads


def extremes(array: DeviceArray) -> tuple[Any, Any]:
    """The least and greatest value, in the array's own type."""
    dtype: Any = np.dtype(np.float32) if array.dtype.char in "e?" else array.dtype
    found = []
    for (values,) in _vectors([array], [(dtype,)]):
        blocks, threads = _grid(len(values))
        out = cuda.device_array((blocks, 2), dtype)
        kernel = binning.extremes_kernel(dtype.type, threads)
        launch(kernel, blocks, threads, memory.strided(values), len(values), out)
        found.append(out.copy_to_host())
    ends = np.concatenate(found).astype(array.dtype)
    return ends[:, 0].min(), ends[:, 1].max()


def _axis(numbers: Any, edges: Any) -> binning.Axis:
    bins, start = int(numbers[fields.BINS]), int(numbers[fields.EDGES_AT])
    names = [fields.LOW, fields.HIGH, fields.ORIGIN, fields.SCALE, fields.BIAS, fields.TOP]
    low, high, origin, scale, bias, top = numbers[names].tolist()
    doubt = 1.0
    if numbers[fields.KIND] < fields.BY_VALUE:
        excess = (edges[start : start + bins] - origin) * scale - np.arange(bins)
        doubt = float(excess.max()) + bias + (bins + 1) * fields.SLACK
    return binning.Axis(low, high, origin, scale, bias, top, doubt, bins, start)


def fill(axes: fields.Axes, columns: list[Any], weights: Any, into: Filled) -> Filled:
    """Set `into` to the sums of arrays of one shape, each on the host or the GPU."""
    if not columns[0].size:
        return into
    cells = len(into.sums) - 1
    total: Any = into.sums.dtype
    weighted, squared = weights is not None, into.squares is not None
    slots = (cells + 2) * (1 + squared)
    own_size = np.dtype(binning.private_type(total, weighted=weighted)).itemsize
    fitting = binning.PRIVATE_BYTES // (slots * own_size)
    copies = min(_WARP, 1 << max(0, fitting.bit_length() - 1))
    even = bool((axes.numbers[:, fields.KIND] < fields.BY_VALUE).all())
    kernel = binning.fill_kernel(len(columns), even, total.type, weighted, squared, fitting > 0)

    narrow = all(x.dtype == np.float32 for x in columns)
    arrays, dtypes = [*columns], [(np.float32 if narrow else np.float64,)] * len(columns)
    if weighted:
        arrays.append(weights)
        dtypes.append((np.float32 if weights.dtype == np.float32 else total.type,))
    rules = tuple(_axis(numbers, axes.edges) for numbers in axes.numbers)
    edges, not_finite = memory.upload(axes.edges, np.float64), memory.upload([0], np.int32)
    sums = memory.upload(np.zeros(slots, total), total)
    for parts in _vectors(arrays, dtypes):
        count, views = len(parts[0]), tuple(map(memory.strided, parts))
        arguments = views[: len(columns)], views[-1], count, rules, edges, cells, copies
        launch(kernel, *_grid(count), *arguments, sums, not_finite)

    found = sums.copy_to_host().reshape(1 + squared, cells + 2)
    found[:, cells] += found[:, -1]
    into.sums[:] = found[0, :-1]
    if into.squares is not None:
        into.squares[:] = found[1, :-1]
    if into.audit is not None:
        into.audit[:] = found[0, -1], math.nan if not_finite.copy_to_host()[0] else 0.0
    return into
