"""Elementary functions of registers. The C library's would stay scalar calls."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from fastmlsp._kernels.host import HAS_AVX512, LANES
from fastmlsp._kernels.register import F64, I32, I64, Register
from fastmlsp._kernels.tile import lanewise

EXP2_LIMIT = 1000.0
"""`exp2` is accurate within this distance of zero; below, it would crawl through subnormals."""

_ALL_LANES = ir.IntType(8)(-1)
_USUAL_ROUNDING = I32(4)
_ROUND_DOWN = I32(9)
_BELOW_SIXTEENTHS = I32(4 << 4 | 9)  # Keep four binary places, rounding down.


def economise(series: Callable[[int], float], low: float, high: float, degree: int) -> list[float]:
    """Near-minimax coefficients on [low, high] for the power series with the given terms."""
    taylor = Polynomial([series(power) for power in range(degree + 12)])
    excess = taylor.convert(kind=Chebyshev, domain=[low, high])
    excess.coef[: degree + 1] = 0.0
    # Subtracting the small excess leaves the leading coefficients correctly rounded.
    return list(map(float, (taylor - excess.convert(kind=Polynomial)).coef[: degree + 1]))


def polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Horner's rule; the constant comes first."""
    result = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = result.mul_add(x, coefficient)
    return result


@functools.cache
def _exp2_coefficients(low: float, high: float, degree: int) -> list[float]:
    return economise(lambda k: math.log(2) ** k / math.factorial(k), low, high, degree)


def exp2(x: Register) -> tuple[Register, Register]:
    """Two factors of 2**x, so that the caller can fuse their product into a sum.

    The relative error is under 5e-15. Below -EXP2_LIMIT, and for NaN, the result is
    2**-EXP2_LIMIT; above EXP2_LIMIT it is at least 2**EXP2_LIMIT.
    """
    x = x.at_least(-EXP2_LIMIT)
    if not HAS_AVX512:
        x = x.at_most(EXP2_LIMIT)
        rounder = 1.5 * 2.0**52 + 1023  # Adding it leaves the biased exponent in the low bits.
        shifted = x + rounder
        power = (shifted.reinterpret(I64) << 52).reinterpret(F64)
        return polynomial(x - (shifted - rounder), _exp2_coefficients(-0.5, 0.5, 10)), power
    # Adding 1.5 * 2**48 leaves the count of whole sixteenths in the low bits.
    sixteenths = x.instruction("llvm.x86.avx512.add.pd.512", x.like(1.5 * 2.0**48), _ROUND_DOWN)
    rest = x.instruction(
        "llvm.x86.avx512.mask.reduce.pd.512", _BELOW_SIXTEENTHS, x, _ALL_LANES, _USUAL_ROUNDING
    )
    table = np.exp2(np.arange(16) / 16).tolist()
    fraction = x.constant(table[:LANES]).instruction(
        "llvm.x86.avx512.vpermi2var.pd.512", sixteenths.reinterpret(I64), x.constant(table[LANES:])
    )
    power = fraction.instruction(
        "llvm.x86.avx512.mask.scalef.pd.512", x, fraction, _ALL_LANES, _USUAL_ROUNDING
    )
    return polynomial(rest, _exp2_coefficients(0.0, 1 / 16, 5)), power


@lanewise
def exp(x: Register) -> Register:
    x = x * math.log2(math.e)
    factor, power = exp2(x)
    return (factor * power).where(x > -EXP2_LIMIT, 0.0)


def log1p(x: Register) -> Register:
    """log(1 + x) to a few ulps, for a finite x that is not negative."""
    # 1 + x is a power of two times a number within √2 of one, whose logarithm is an atanh.
    bits = ((x + 1.0) * math.sqrt(2)).reinterpret(I64) & 0x7FF << 52
    power, exponent = bits.reinterpret(F64), bits.convert(F64) * 2.0**-52 - 1023.0
    ratio = (x + (1.0 - power)) / (x + (1.0 + power))
    series = polynomial(ratio * ratio, economise(lambda k: 2 / (2 * k + 1), 0.0, 0.03, 7))
    return exponent.mul_add(math.log(2), ratio * series)


def sqrt_without_divider(x: Register) -> Register:
    """The root of a positive, finite x to two ulps, on the multipliers where they are faster."""
    if not HAS_AVX512:
        return x.sqrt()
    inverse = x.instruction("llvm.x86.avx512.rsqrt14.pd.512", x, _ALL_LANES)
    guess = x * inverse
    error = (-guess).mul_add(inverse, 1.0)
    return (guess * error).mul_add(polynomial(error, [1 / 2, 3 / 8, 5 / 16]), guess)
