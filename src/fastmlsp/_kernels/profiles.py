"""The shapes of the density kernels, as formulas on registers that the GPU runs on scalars.

A profile is an empty named tuple: passing one selects its compiled variant by type. For each
pair of points, a sum starts at `start`, takes a `step` per column and ends as the pair's `energy`.

Unbounded kernels work on logarithms: a weight w comes as -log2(w), and a pair's term is
2**(shift - energy). For compact kernels the energy is the term itself.
"""

import math
from typing import Any, NamedTuple

from fastmlsp._kernels.elementary import economise, exp2, polynomial, sqrt_without_divider
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.register import Register, like, mul_add, where
from fastmlsp._kernels.tile import lanewise

SUPPORT = 1.0 - 2.0**-50
"""Squared radius of the compact kernels. Rounding must not let in a point exactly on the edge."""

TINY = 1e-300  # Keeps a squared distance above zero, where the reciprocal root is infinite.


class _NoFields(NamedTuple):
    pass


class Profile(_NoFields):
    is_compact = False
    scale = 1.0
    """The factor on whitened coordinates that makes the formulas below the kernel."""

    @staticmethod
    def start(weight: Register) -> Register:
        return like(weight, TINY)

    @staticmethod
    def step(total: Register, x: Register, q: Register, low_difference: Any) -> Register:
        difference = x - q if low_difference is None else (x - q) + low_difference
        return mul_add(difference, difference, total)

    @staticmethod
    def energy(total: Register, weight: Register, lane: Register) -> Register:
        raise NotImplementedError

    @staticmethod
    def far_log_height(distance: float) -> float:
        """log k at an unscaled distance so great that its square may overflow."""
        return -math.inf


class Gaussian(Profile):
    scale = math.sqrt(math.log2(math.e) / 2)

    @staticmethod
    def start(weight: Register) -> Register:
        return weight

    @staticmethod
    def energy(total: Register, weight: Register, lane: Register) -> Register:
        return total

    @staticmethod
    def far_log_height(distance: float) -> float:
        return -distance * (distance / 2)


class ExpandedGaussian(Gaussian):
    """|x - q|² as |x|² - 2 x·q + |q|²: half the work, but it cancels far from the centre.

    The caller adds |x|² to the weights, multiplies q by -2 and accounts for |q|².
    """

    @staticmethod
    def step(total: Register, x: Register, q: Register, low_difference: Any) -> Register:
        return mul_add(x, q, total)


class Exponential(Profile):
    scale = math.log2(math.e)

    @staticmethod
    def energy(total: Register, weight: Register, lane: Register) -> Register:
        return root(total, lane) + weight

    @staticmethod
    def far_log_height(distance: float) -> float:
        return -distance


class _Compact(Profile):
    is_compact = True

    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        raise NotImplementedError

    @classmethod
    def energy(cls, total: Register, weight: Register, lane: Register) -> Register:
        return compact_term(cls.height(total, lane), weight, total)


class Tophat(_Compact):
    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        return like(squared, 1.0)


class Epanechnikov(_Compact):
    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        return 1.0 - squared


class Biweight(_Compact):
    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        gap = 1.0 - squared
        return gap * gap


class Linear(_Compact):
    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        return 1.0 - root(squared, lane)


class Cosine(_Compact):
    @staticmethod
    def height(squared: Register, lane: Register) -> Register:
        # With its zero factored out, the cosine keeps its relative accuracy up to the edge.
        return (1.0 - squared) * cosine_quotient(squared)


def cosine_coefficients() -> list[float]:
    """Of cos(πr / 2) / (1 - r²), in powers of r²."""

    def series(power: int) -> float:
        return -math.fsum(
            (-(math.pi**2) / 4) ** k / math.factorial(2 * k) for k in range(power + 1, power + 15)
        )

    return economise(series, 0.0, 1.0, 7)


def cosine_quotient(squared: Register) -> Register:
    return polynomial(squared, cosine_coefficients())


def compact_term(height: Register, weight: Register, squared: Register) -> Register:
    return where(squared < SUPPORT, height * weight, 0.0)


def root(x: Register, lane: Register) -> Register:
    """Half of a panel goes to the divider and half to the multipliers, which work side by side."""
    return x.sqrt().where(lane < LANES, sqrt_without_divider(x))


PROFILES: dict[str, Profile] = {
    "gaussian": Gaussian(),
    "epanechnikov": Epanechnikov(),
    "tophat": Tophat(),
    "linear": Linear(),
    "cosine": Cosine(),
    "exponential": Exponential(),
    "biweight": Biweight(),
}


@lanewise
def start(profile: Any, weight: Register, shape: Register) -> Any:
    """The empty sum, broadcast to the tile `shape`."""
    return profile.start(weight)


@lanewise
def step(profile: Any, total: Register, x: Register, q: Register, x_low: Any, q_low: Any) -> Any:
    return profile.step(total, x, q, None if x_low is None else x_low - q_low)


@lanewise
def finish(profile: Any, total: Register, weight: Register, lane: Register, skip: Any) -> Any:
    """The pair's energy, or that of no term at all in the lane of the panel that `skip` names."""
    energy = profile.energy(total, weight, lane)
    if skip is None:
        return energy
    return energy.like(0.0 if profile.is_compact else math.inf).where(lane.equals(skip), energy)


@lanewise
def add_exp2(total: Register, exponent: Register) -> Register:
    factor, power = exp2(exponent)
    return factor.mul_add(power, total)
