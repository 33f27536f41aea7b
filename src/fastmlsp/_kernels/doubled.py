"""Double-double arithmetic: a number is a pair `(high, low)` with about 31 digits.

Arrays of such numbers have the two parts along axis 0.
"""

import math
from typing import Any

from numba import types

from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.jit import inline
from fastmlsp._kernels.register import F64, call_llvm
from fastmlsp._kernels.tile import intrinsic

type Doubled = tuple[float, float]


@intrinsic
def _fused(a: Any, b: Any, c: Any) -> Any:
    """a * b + c with one rounding, in software where the CPU cannot."""
    return types.float64, lambda _, builder, *abc: call_llvm(builder, "llvm.fma.f64", F64, [*abc])


@inline
def add(a: Doubled, b: Doubled) -> Doubled:
    high, error = two_sum(a[0], b[0])
    return two_sum(high, error + (a[1] + b[1]))


@inline
def negative(a: Doubled) -> Doubled:
    return -a[0], -a[1]


@inline
def multiply(a: Doubled, b: Doubled) -> Doubled:
    high = a[0] * b[0]
    return high, _fused(a[0], b[0], -high) + (a[0] * b[1] + a[1] * b[0])


@inline
def divide(a: Doubled, b: Doubled) -> Doubled:
    guess = a[0] / b[0]
    return two_sum(guess, add(a, multiply(b, (-guess, 0.0)))[0] / b[0])


@inline
def square_root(a: Doubled) -> Doubled:
    guess = math.sqrt(a[0])
    return two_sum(guess, (_fused(-guess, guess, a[0]) + a[1]) / (2 * guess))


@inline
def entry(matrix: Any, i: int, j: int) -> Doubled:
    return matrix[0, i, j], matrix[1, i, j]


@inline
def row(matrix: Any, i: int, first: int) -> Any:
    """Row i from column `first` on, as a pair of contiguous vectors."""
    return matrix[0, i, first:], matrix[1, i, first:]


@inline
def add_multiple(target: Any, factor: Doubled, source: Any) -> None:
    """target += factor * source, for rows."""
    (high, low), (source_high, source_low) = target, source
    for k in range(len(high)):
        high[k], low[k] = add((high[k], low[k]), multiply(factor, (source_high[k], source_low[k])))


@inline
def divide_row(target: Any, divisor: Doubled) -> None:
    high, low = target
    for k in range(len(high)):
        high[k], low[k] = divide((high[k], low[k]), divisor)
