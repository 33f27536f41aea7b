"""Integrals of the radial kernels k(r), with k(0) = 1, and drawing from them."""

import functools
import math

import numpy as np

from fastmlsp._checks import Floats


def _log_moment(kernel: str, power: int) -> float:
    """log ∫ k(r) r^(power - 1) dr."""
    match kernel:
        case "gaussian":
            return (power / 2 - 1) * math.log(2) + math.lgamma(power / 2)
        case "exponential":
            return math.lgamma(power)
        case "tophat":
            return -math.log(power)
        case "linear":
            return -math.log(power * (power + 1))
        case "epanechnikov":
            return math.log(2 / (power * (power + 2)))
        case "biweight":
            return math.log(8 / (power * (power + 2) * (power + 4)))
    # The cosine, expanded about the edge, where its terms fall in any dimension.
    terms = [math.pi / 2 / (power * (power + 1))]
    for order in range(2, 30, 2):
        terms.append(-terms[-1] * (math.pi / 2) ** 2 / ((power + order) * (power + order + 1)))
    return math.log(math.fsum(terms))


@functools.cache
def log_integral(kernel: str, columns: int) -> float:
    """log ∫ k(|z|) dz."""
    log_sphere = math.log(2) + columns / 2 * math.log(math.pi) - math.lgamma(columns / 2)
    return log_sphere + _log_moment(kernel, columns)


def deviation(kernel: str, columns: int) -> float:
    """The standard deviation of one coordinate."""
    if kernel == "gaussian":
        return 1.0
    ratio = math.exp(_log_moment(kernel, columns + 2) - _log_moment(kernel, columns))
    return math.sqrt(ratio / columns)


def reach(kernel: str, fall: Floats) -> Floats:
    """The radius beyond which k is below exp(-fall); zero where no finite one is needed."""
    if kernel not in ("gaussian", "exponential"):
        return np.ones_like(fall)
    fall = np.where(np.isfinite(fall), np.maximum(fall, 0.0), 0.0)
    return np.sqrt(2 * fall) if kernel == "gaussian" else fall


def marginal(kernel: str, columns_dropped: int) -> str:
    """The kernel that remains when columns are integrated out."""
    if kernel == "gaussian" or not columns_dropped:
        return kernel
    powers = ["tophat", "epanechnikov", "biweight"]  # Of 1 - r²: each column dropped adds a half.
    if kernel in powers and (power := powers.index(kernel) + columns_dropped / 2) in (1, 2):
        return powers[int(power)]
    raise ValueError(
        f"The {kernel} kernel without {columns_dropped} of its columns is none of the kernels, so "
        'there is no exact marginal. Use kernel="gaussian", or fit those columns alone.'
    )


def _radii(kernel: str, count: int, columns: int, rng: np.random.Generator) -> Floats:
    match kernel:
        case "exponential":
            return rng.gamma(columns, size=count)
        case "tophat" | "linear":
            return rng.beta(columns, 1 if kernel == "tophat" else 2, size=count)
        case "epanechnikov" | "biweight":
            return np.sqrt(rng.beta(columns / 2, 2 if kernel == "epanechnikov" else 3, size=count))
    # The cosine lies between π/4 and 1 times the Epanechnikov kernel.
    radii = _radii("epanechnikov", count, columns, rng)
    rejected = rng.random(count) * (1 - radii**2) > np.cos(np.pi / 2 * radii)
    if rejected.any():
        radii[rejected] = _radii(kernel, int(rejected.sum()), columns, rng)
    return radii


def draw(kernel: str, count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Points of shape (count, columns) whose density is proportional to k(|z|)."""
    points = rng.standard_normal((count, columns))
    if kernel != "gaussian":
        points *= (_radii(kernel, count, columns, rng) / np.linalg.norm(points, axis=1))[:, None]
    return points
