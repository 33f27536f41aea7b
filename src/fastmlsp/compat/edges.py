"""NumPy's bin edges, to the last bit, with a limit on their number."""

import contextlib
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import histogram_bin_edges as numpy_edges
from numpy.typing import NDArray

from fastmlsp._checks import NonFiniteError
from fastmlsp._compute.binning import Binner, check_cells
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.extents import extremes, plain_quantiles
from fastmlsp._compute.scatter import moments
from fastmlsp.compat.devices import as_array, takes_device_arrays

type Array = NDArray[Any]

_WORTH_A_KERNEL = 1 << 16


def is_ordinary(array: Array) -> bool:
    """Whether the type is a real one that fits a double's place; the others are left to NumPy."""
    return array.dtype.kind in "fiub" and array.itemsize <= 8


def as_values(a: Any, weights: Any) -> tuple[Array, Array | None]:
    a = as_array(a)
    if a.dtype.kind == "b":
        warnings.warn("Converting input from bool to uint8.", RuntimeWarning, stacklevel=4)
        a = to_host(a).view(np.uint8)
    if weights is not None and (weights := as_array(weights)).shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    return a, weights


def outer_edges(a: Array, given: Any, own: Any = None) -> tuple[Any, Any]:
    """`own` has the extremes of `a`, if they are known."""
    low, high = given if given is not None else own or (extremes(a) if a.size else (0, 1))
    if low > high:
        raise ValueError("max must be larger than min in range parameter.")
    if not (math.isfinite(low) and math.isfinite(high)):
        source = "autodetected" if given is None else "supplied"
        raise ValueError(f"{source} range of [{low}, {high}] is not finite")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def even_edges(low: Any, high: Any, bins: int) -> Array:
    """`np.linspace(low, high, bins + 1)`, without its overhead in the usual cases."""
    kind = type(low) if type(low) is type(high) else None
    if kind not in (float, int, np.float64, np.float32):
        return np.linspace(low, high, bins + 1)
    start, stop = (low, high) if kind is np.float32 else (float(low), float(high))
    step = (stop - start) / bins
    if not 0 < step < math.inf:
        return np.linspace(low, high, bins + 1)
    edges = np.arange(bins + 1, dtype=type(start))
    edges *= step
    edges += start
    edges[-1] = stop
    return edges


def _distance(low: Any, high: Any) -> Any:
    """`high - low` in their common type, which for integers cannot overflow."""
    common = np.result_type(low, high)
    if common.kind in "iu":
        return np.dtype(f"u{common.itemsize}").type(int(high) - int(low))
    return np.subtract(high, low, dtype=common)


def _freedman_diaconis(x: Array) -> Any:
    upper, lower = plain_quantiles(x, [0.75, 0.25])
    return 2.0 * (upper - lower) * x.size ** (-1.0 / 3.0)


def _deviation(x: Array) -> Any:
    """NumPy sums narrow floats in their own type, and its rounding then decides the count."""
    if x.size >= _WORTH_A_KERNEL and (x.dtype.kind != "f" or x.itemsize == 8):
        with contextlib.suppress(NonFiniteError):
            if math.isfinite(squares := moments(x[:, None], None).scatter.item()):
                return np.sqrt(squares / x.size)
    return np.std(x)


def _doane(x: Array, span: Any, _: Any) -> Any:
    n, deviation = x.size, _deviation(x)
    if n <= 2 or not deviation > 0:
        return 0.0
    skew = np.mean(np.power((x - np.mean(x)) / deviation, 3))
    usual = np.sqrt(6.0 * (n - 2) / ((n + 1.0) * (n + 3)))
    return span / (1.0 + np.log2(n) + np.log2(1.0 + np.abs(skew) / usual))


def _stone(x: Array, span: Any, ends: tuple[Any, Any]) -> Any:
    if x.size <= 1 or span == 0:
        return 0

    def risk(bins: int) -> Any:
        counts = Binner([edges_for(x, bins, ends, None)], x.size).fill([x], None).sums[:-1]
        shares = counts / x.size
        return (2 - (x.size + 1) * shares.dot(shares)) / (span / bins)

    most = max(100, math.isqrt(x.size))
    if (best := min(range(1, most + 1), key=risk)) == most:
        warnings.warn(
            "The number of bins estimated may be suboptimal.", RuntimeWarning, stacklevel=6
        )
    return span / best


_WIDTHS: dict[str, Callable[[Array, Any, Any], Any]] = {
    "sqrt": lambda x, span, _: span / np.sqrt(x.size),
    "sturges": lambda x, span, _: span / (np.log2(x.size) + 1.0),
    "rice": lambda x, span, _: span / (2.0 * x.size ** (1.0 / 3)),
    "scott": lambda x, *_: (24.0 * np.pi**0.5 / x.size) ** (1.0 / 3.0) * _deviation(x),
    "fd": lambda x, *_: _freedman_diaconis(x),
    "auto": lambda x, *rest: min(
        max(_freedman_diaconis(x), _WIDTHS["sqrt"](x, *rest) / 2), _WIDTHS["sturges"](x, *rest)
    ),
    "doane": _doane,
    "stone": _stone,
}
"""Each rule's bin width from the values, their span and the outer edges."""


def _count_by_rule(a: Array, rule: str, ends: tuple[Any, Any], own: Any) -> int:
    """`own` has the extremes of the flat `a`, if the ends are theirs."""
    x = a if own else a[(a >= ends[0]) & (a <= ends[1])]
    if not x.size or not (width := _WIDTHS[rule](x, _distance(*own or extremes(x)), ends)):
        return 1
    with np.errstate(over="ignore"):
        count = np.ceil(_distance(*ends) / (1 if x.dtype.kind in "iu" and width < 1 else width))
    return int(min(float(count), 1e300))


def edges_for(a: Array, bins: Any, given_range: Any, weights: Array | None) -> Array:
    if isinstance(bins, str):
        if bins not in _WIDTHS:
            raise ValueError(f"{bins!r} is not a valid estimator for `bins`")
        if weights is not None:
            raise TypeError(f"bins={bins!r} cannot estimate the number of bins for weighted data.")
        values = to_host(a).reshape(-1)
        own = extremes(values) if given_range is None and a.size else None
        ends = outer_edges(values, given_range, own)
        count = _count_by_rule(values, bins, ends, own)
    elif type(bins) is int or np.ndim(bins) == 0:
        try:
            count = operator.index(bins)
        except TypeError as error:
            raise TypeError("`bins` must be an integer, a string, or an array") from error
        if count < 1:
            raise ValueError("`bins` must be positive, when an integer")
        check_cells([count])
        ends = outer_edges(a, given_range)
    else:
        return numpy_edges((), bins)
    check_cells([count])
    dtype = np.result_type(*ends, a.dtype)
    edges = even_edges(*ends, count).astype(dtype if dtype.kind == "f" else np.float64, copy=False)
    if np.count_nonzero(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


@takes_device_arrays
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    """Return the edges that `histogram` would use; the arguments are `numpy.histogram`'s."""
    a, weights = as_values(a, weights)
    return (edges_for if is_ordinary(a) else numpy_edges)(a, bins, range, weights)
