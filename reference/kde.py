"""Kernel density estimates by brute force."""

import itertools
import math

import numpy as np
from scipy import integrate, special

COMPACT = {
    "epanechnikov": lambda r: (1 - r) * (1 + r),
    "tophat": lambda r: 1 + 0 * r,
    "linear": lambda r: 1 - r,
    "cosine": lambda r: np.sin(np.pi / 2 * (1 - r)),
    "biweight": lambda r: ((1 - r) * (1 + r)) ** 2,
}
KERNELS = ("gaussian", "exponential", *COMPACT)


def log_height(kernel, r):
    if kernel == "gaussian":
        return -r * (r / 2)
    if kernel == "exponential":
        return -r
    with np.errstate(divide="ignore"):
        return np.log(np.where(r < 1, COMPACT[kernel](np.minimum(r, 1)), 0))


def log_integral(kernel, d):
    if kernel == "gaussian":
        return d / 2 * math.log(2 * math.pi)
    log_sphere = math.log(2) + d / 2 * math.log(math.pi) - math.lgamma(d / 2)
    if kernel == "exponential":
        return log_sphere + math.lgamma(d)
    radial = integrate.quad(
        lambda r: COMPACT[kernel](r) * r ** (d - 1), 0, 1, epsabs=0, epsrel=1e-13
    )
    return log_sphere + math.log(radial[0])


def as_rows(values, dtype=np.float64):
    values = np.asarray(values, dtype)
    return values[:, None] if values.ndim == 1 else values


def bandwidth_factor(bandwidth, d):
    bandwidth = np.asarray(bandwidth, float)
    return np.linalg.cholesky(bandwidth) if bandwidth.ndim == 2 else np.diag(np.full(d, bandwidth))


def logpdf(samples, queries, bandwidth, kernel="gaussian", weights=None, dtype=np.longdouble):
    """A log-sum-exp of differences taken in data units, by default in extended precision."""
    samples, queries = as_rows(samples, dtype), as_rows(queries, dtype)
    n, d = samples.shape
    factor = bandwidth_factor(bandwidth, d)
    weights = np.ones(n, dtype) if weights is None else np.asarray(weights, dtype)
    out = np.empty(len(queries))
    step = max(1, 2**16 // (n * d))
    with np.errstate(divide="ignore", over="ignore"):
        log_shares = np.log(weights / weights.sum())
        for start in range(0, len(queries), step):
            z = queries[start : start + step].T[:, :, None] - samples.T[:, None, :]
            for k in range(d):
                for j in np.flatnonzero(factor[k, :k]):
                    z[k] -= factor[k, j] * z[j]
                z[k] /= factor[k, k]
            terms = log_height(kernel, np.sqrt((z * z).sum(axis=0))) + log_shares
            top = np.nan_to_num(terms.max(axis=1), neginf=0)
            out[start : start + step] = np.log(np.exp(terms - top[:, None]).sum(axis=1)) + top
    return out - log_integral(kernel, d) - np.log(factor.diagonal()).sum()


def loo_logpdf(samples, bandwidth, kernel="gaussian", weights=None, counts=True):
    samples = as_rows(samples)
    weights = np.ones(len(samples)) if weights is None else np.asarray(weights, float)
    out = np.empty(len(samples))
    for row in range(len(samples)):
        rest = weights.copy()
        rest[row] = max(rest[row] - 1, 0) if counts else 0
        out[row] = logpdf(samples, samples[row : row + 1], bandwidth, kernel, rest)[0]
    return out


def gaussian_pdf_by_products(samples, queries, bandwidth, block=32):
    """The fast way in NumPy: a matrix product, then `exp`, on blocks that stay in cache."""
    n, d = samples.shape
    factor, centre = bandwidth_factor(bandwidth, d), samples.mean(axis=0)
    whitener = np.linalg.inv(factor).T
    x, q = (samples - centre) @ whitener, (queries - centre) @ whitener
    x = np.vstack([x.T, -0.5 * np.einsum("ij,ij->i", x, x), np.ones(n)])
    q = np.column_stack([q, np.ones(len(q)), -0.5 * np.einsum("ij,ij->i", q, q)])
    out, work = np.empty(len(q)), np.empty((block, n))
    for start in range(0, len(q), block):
        rows = q[start : start + block]
        terms = np.matmul(rows, x, out=work[: len(rows)])
        out[start : start + block] = np.exp(terms, out=terms).sum(axis=1)
    return out / (n * (2 * np.pi) ** (d / 2) * factor.diagonal().prod())


def reflected_logpdf(samples, queries, bandwidth, bounds, kernel="gaussian", weights=None, tiles=6):
    """Sum over the mirror images of each query. `bounds` has a pair for each column."""
    queries, per_column = as_rows(queries), []
    for x, (low, high) in zip(queries.T, bounds, strict=True):
        if low is None or high is None:
            per_column.append([x] + [2 * wall - x for wall in (low, high) if wall is not None])
        else:
            shifts = 2 * (high - low) * np.arange(-tiles, tiles + 1)
            per_column.append([y + shift for y in (x, 2 * low - x) for shift in shifts])
    images = (np.column_stack(columns) for columns in itertools.product(*per_column))
    return np.logaddexp.reduce([logpdf(samples, q, bandwidth, kernel, weights) for q in images])


def cdf(samples, queries, bandwidth, kernel="gaussian", weights=None):
    def tail(r):
        if kernel == "gaussian":
            return special.ndtr(-r)
        if kernel == "exponential":
            return np.exp(-r) / 2
        nodes, shares = np.polynomial.legendre.leggauss(12)
        half = np.maximum(1 - r, 0) / 2
        area = COMPACT[kernel](1 - half[:, None] * (1 + nodes)) @ shares * half
        return area / math.exp(log_integral(kernel, 1))

    distances = ((q - np.asarray(samples)) / bandwidth for q in queries)
    masses = (np.where(r < 0, tail(abs(r)), 1 - tail(abs(r))) for r in distances)
    return np.array([np.average(mass, weights=weights) for mass in masses])
