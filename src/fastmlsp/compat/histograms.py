"""NumPy's histogram functions, with its counts and edges."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import histogram as numpy_histogram
from numpy import histogramdd as numpy_histogramdd
from numpy.lib.array_utils import normalize_axis_tuple

from fastmlsp._compute.binning import Binner, check_cells
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.extents import extremes
from fastmlsp.compat.devices import as_array, takes_device_arrays
from fastmlsp.compat.edges import Array, as_values, edges_for, even_edges, is_ordinary, outer_edges


def _can_bin(edges: Array) -> bool:
    """Whether comparing as doubles is comparing as NumPy does."""
    if len(edges) < 2 or not is_ordinary(edges):
        return False
    if edges.dtype.kind == "f":
        return not np.isnan(edges).any()
    return int(edges[0]) > -(2**53) and int(edges[-1]) < 2**53


def _fill(
    columns: list[Array], edges: list[Array], weights: Array | None, dtype: Any, ends: Any = None
) -> Array:
    binner = Binner(edges, columns[0].size, ends)
    return binner.fill(columns, weights, dtype=dtype).sums[:-1].reshape(binner.shape)


def _sums(
    columns: list[Array], edges: list[Array], weights: Array | None, ends: Any = None
) -> Array:
    """Whole weights add up in int64, unless a bin would overflow it."""
    if weights is None or weights.dtype.kind == "f":
        return _fill(columns, edges, weights, np.float64, ends)
    if weights.size and max(abs(int(x)) for x in extremes(weights)) * weights.size >= 2**63:
        rounded = _fill(columns, edges, weights, np.float64)
        if np.abs(rounded).max() > 2.0**63 * (1 - 1e-6):
            return rounded
    return _fill(columns, edges, weights, np.int64, ends)


@takes_device_arrays
def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
    *,
    axis: int | Sequence[int] | None = None,
) -> tuple[Array, Array]:
    """Return `(counts, edges)`, as `numpy.histogram` does.

    Weights are summed for each bin, in float64 or int64. With `axis`, each slice along that axis
    or those axes gets a histogram, on shared edges; bins are then the last axis of `counts`.
    """
    a, weights = as_values(a, weights)
    ordinary = is_ordinary(a) and (weights is None or is_ordinary(weights))
    edges = edges_for(a, bins, range, weights) if ordinary else None
    if edges is None or not ((type(bins) is int and edges.itemsize <= 8) or _can_bin(edges)):
        if axis is not None:
            raise TypeError("axis needs real values, weights and edges that doubles can hold.")
        return numpy_histogram(a, bins, range, density, weights)
    is_cut = range is not None and a.dtype.kind in "iu" and np.ndim(bins) == 0
    if is_cut and max(-edges[0], edges[-1]) >= 2**53:
        a = to_host(a)  # NumPy holds integers to the range before it rounds them.
        a = np.where((a >= range[0]) & (a <= range[1]), a, math.nan)
    if axis is None:
        counts = _sums([a], [edges], weights, range if type(bins) is int else None)
    else:
        summed = normalize_axis_tuple(axis, a.ndim)
        shape = [1 if k in summed else length for k, length in enumerate(a.shape)]
        check_cells([groups := math.prod(shape), len(edges) - 1])
        labels = np.broadcast_to(np.arange(0.5, groups).reshape(shape), a.shape)
        counts = _sums([labels, a], [np.arange(max(groups, 1) + 1), edges], weights)[:groups]
        counts = counts.reshape(*np.delete(a.shape, summed), len(edges) - 1)
    if density:
        return counts / np.diff(edges).astype(float) / counts.sum(axis=-1, keepdims=True), edges
    return counts, edges


def _columns(sample: Any) -> list[Array]:
    """The variables of `sample`, in the common type that NumPy would stack them to."""
    if len(getattr(sample, "shape", ())) == 2:
        return list(as_array(sample).T)
    if getattr(sample, "ndim", 0) == 1:
        return [as_array(sample)]
    flat = isinstance(sample, list | tuple) and all(getattr(x, "ndim", 0) == 1 for x in sample)
    if flat and len({len(x) for x in sample}) == 1:
        return [as_array(x) for x in sample]
    return list(np.atleast_2d(sample))


def _axis_edges(column: Array, common: Any, bins: Any, given_range: Any, k: int) -> Array:
    if np.ndim(bins) == 1:
        edges = np.asarray(bins)
        if np.any(edges[:-1] > edges[1:]):
            raise ValueError(f"`bins[{k}]` must be monotonically increasing, when an array")
        return edges
    if given_range is None and column.size:
        column = np.array(extremes(column), common)
    return even_edges(*outer_edges(column, given_range), operator.index(bins))


def _count_of(bins: Any, k: int) -> int:
    if np.ndim(bins) > 1:
        raise ValueError(f"`bins[{k}]` must be a scalar or 1d array")
    if np.ndim(bins) == 1:
        return len(bins) - 1
    if bins < 1:
        raise ValueError(f"`bins[{k}]` must be positive, when an integer")
    try:
        return operator.index(bins)
    except TypeError as error:
        raise TypeError(f"`bins[{k}]` must be an integer, when a scalar") from error


@takes_device_arrays
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Any]:
    """Return `(counts, edges)` of an (n, d) array or d sequences, as `numpy.histogramdd` does."""
    columns = _columns(sample)
    weights = None if weights is None else as_array(weights)
    arrays = columns if weights is None else [*columns, weights]
    is_plain = columns and not isinstance(sample, np.ma.MaskedArray)
    if not (is_plain and all(is_ordinary(x) and x.shape == (len(columns[0]),) for x in arrays)):
        return numpy_histogramdd(sample, bins, range, density, weights)
    each = list(bins) if np.iterable(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if len(each) != len(columns):
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    if len(ranges) != len(columns):
        raise ValueError("range argument must have one entry per dimension")
    check_cells([_count_of(x, k) for k, x in enumerate(each)])
    common = np.result_type(*(x.dtype for x in columns))
    edges = [_axis_edges(x, common, each[k], ranges[k], k) for k, x in enumerate(columns)]
    if not all(map(_can_bin, edges)):
        return numpy_histogramdd(sample, bins, range, density, weights)
    counts = _fill(columns, edges, weights, np.float64).astype(np.float64, copy=False)
    if density:
        total = counts.sum()
        for widths in np.ix_(*map(np.diff, edges)):
            counts = counts / widths
        counts /= total
    return counts, edges


@takes_device_arrays
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    """Return `(counts, x_edges, y_edges)`, as `numpy.histogram2d` does."""
    if len(x) != len(y):
        raise ValueError("x and y must have the same length.")
    if np.iterable(bins) and len(list(bins)) not in (1, 2):
        bins = [np.asarray(bins)] * 2
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, edges[0], edges[1]
