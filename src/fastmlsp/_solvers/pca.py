"""Principal components that keep their accuracy when columns differ widely in scale."""

import functools
import numbers
from typing import Any

import numpy as np
from scipy.linalg import lapack, qr

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._compute.normal_equations import is_conditioned
from fastmlsp._compute.scoring import Linear, Quadratic
from fastmlsp._solvers.rank import Directions, quotient_or_zero, rounding_variances
from fastmlsp._summaries.samples import Samples
from fastmlsp._summaries.wide import RowsOrMoments

_GRADED = 1e3
_FUSED_COLUMNS = 128  # Up to here, one square matrix in one read beats two thin ones.


def peak_signs(vectors: Floats) -> Floats:
    """For each column, the sign of its largest entry; the first of those that tie to rounding."""
    sizes = np.abs(vectors)
    rows = (sizes >= (1 - 1e-9) * sizes.max(axis=0)).argmax(axis=0)
    return np.where(vectors[rows, np.arange(vectors.shape[1])] < 0, -1.0, 1.0)


def left_singular(matrix: Floats) -> tuple[Floats, Floats]:
    """The left vectors and singular values of a tall matrix whose rows may differ in scale."""
    sizes = np.abs(matrix).max(axis=1, initial=0.0)
    if sizes.max() <= _GRADED * sizes[sizes > 0].min(initial=np.inf):
        return np.linalg.svd(matrix, full_matrices=False)[:2]
    # Pivoted QR of sorted rows, then Jacobi's method, keeps every entry to its own row's scale.
    order = np.argsort(-sizes)
    basis, triangle, _ = qr(matrix[order], mode="economic", pivoting=True)
    values, _, vectors, work, _, failed = lapack.dgejsv(triangle.T, joba=0, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge.")
    return (basis @ vectors)[np.argsort(order)], values * (work[0] / work[1])


def _completed(vectors: Floats, count: int) -> Floats:
    """Add orthonormal columns until there are `count`."""
    if count <= vectors.shape[1]:
        return vectors[:, :count]
    basis = np.linalg.qr(np.hstack([vectors, np.eye(len(vectors), count - vectors.shape[1])]))[0]
    return np.hstack([vectors, basis[:, vectors.shape[1] :]])


def _is_benign(covariance: Floats, mean: Floats, epsilon: float, standardize: Any) -> bool:
    """Whether the rank is clearly full, and one eigendecomposition keeps every component's digits."""
    deviations = np.sqrt(covariance.diagonal())
    if not deviations.min() > (0 if standardize else deviations.max() / 10):
        return False
    noise = rounding_variances(np.hypot(mean, deviations), deviations, epsilon).max()
    return is_conditioned(covariance, len(mean), max(2 * noise, 1e-4), 0.0)


class Components:
    def __init__(self, summary: RowsOrMoments, size: float, settings: Any) -> None:
        moments = summary.moments(diagonal=True)
        moments.check_finite()
        (weight,), (self.mean,), (scatter,) = moments.groups
        self.size = size = moments.effective(size)
        if size <= 1:
            raise ValueError("PCA needs at least two rows, but X amounts to 1 sample.")
        unbias = size / (size - 1) / weight
        deviations, found = np.sqrt(moments.squares()[0] * unbias), None
        self.scale = np.where(bool(settings.standardize) & (deviations > 0), deviations, 1.0)
        if isinstance(summary.held, Samples):
            batch = summary.held.whole()
            rows = (batch.points - self.mean[0] - self.mean[1]) * np.sqrt(
                batch.weights_or_ones() * unbias
            )[:, None]
            _, values, vectors = np.linalg.svd(
                rows[:, deviations > 0] / deviations[deviations > 0], full_matrices=False
            )
            found = Directions.above_noise(
                deviations, values**2, vectors.T, self.mean[0], moments.epsilon
            )
        elif not _is_benign(scatter * unbias, self.mean[0], moments.epsilon, settings.standardize):
            found = Directions.of(scatter * unbias, self.mean[0], moments.epsilon)
        if found is None:
            values, vectors = np.linalg.eigh(scatter * unbias / self.scale / self.scale[:, None])
            vectors, values = vectors[:, ::-1], np.sqrt(values[::-1])
        else:
            vectors, values = left_singular(found.root() / self.scale[:, None])
        self.total = float(np.sum((deviations / self.scale) ** 2))
        count = self._count(settings.n_components, values**2)
        vectors = _completed(vectors, count)
        self.vectors = vectors * peak_signs(vectors)
        self.variances = np.append(values**2, np.zeros(count))[:count]
        spare = min(len(self.scale), size) - count
        self.noise = float(np.sum(values[count:] ** 2) / spare) if spare > 0 else 0.0
        self.gains = np.sqrt(self.variances) if settings.whiten else np.ones(count)
        self.is_zca = isinstance(settings.whiten, str)

    def _count(self, wanted: Any, variances: Floats) -> int:
        if not isinstance(wanted, numbers.Integral):
            if not len(variances):
                raise ValueError("PCA needs data that varies, but every column of X is constant.")
            share = 1.0 if wanted is None else wanted
            reached = int(np.searchsorted(np.cumsum(variances), share * self.total, side="right"))
            return len(variances) if share == 1 else min(reached + 1, len(variances))
        return int(wanted)

    @functools.cached_property
    def forward(self) -> list[Linear]:
        """The maps that `transform` applies in turn. A direction of no variance whitens to zero."""
        inverse = quotient_or_zero(1, self.gains)
        matrix = self.vectors / self.scale[:, None] * inverse
        if not self.is_zca:
            return [Linear(self.mean, matrix)]
        if 2 * len(self.gains) > len(self.scale) and self.size > len(self.scale):
            return [Linear(self.mean, matrix @ self.vectors.T)]
        return [Linear(self.mean, matrix), Linear(np.zeros((2, len(self.gains))), self.vectors.T)]

    @functools.cached_property
    def backward(self) -> list[Linear]:
        maps = [
            Linear(
                np.zeros((2, len(self.gains))),
                (self.vectors * self.gains).T * self.scale,
                self.mean[0],
            )
        ]
        return (
            [Linear(np.zeros((2, len(self.scale))), self.vectors), *maps] if self.is_zca else maps
        )

    @functools.cached_property
    def _half_errors(self) -> Quadratic:
        scaled = np.diag(1 / self.scale)
        residuals = (scaled - scaled @ self.vectors @ self.vectors.T) * self.scale
        return Quadratic(self.mean[None], [residuals], np.zeros(1))

    @functools.cached_property
    def _there_and_back(self) -> tuple[Linear, Linear]:
        """Their product reconstructs a row, less the first part of the mean."""
        there = Linear(self.mean, self.vectors / self.scale[:, None])
        back = Linear(np.zeros((2, len(self.gains))), self.vectors.T * self.scale, self.mean[1])
        return there, back

    def errors(self, rows: Any) -> Floats:
        """Squared distances, in data units, from rows to their reconstructions."""
        if len(self.scale) <= _FUSED_COLUMNS:
            halves = self._half_errors(rows)[0][:, 0]
            return np.abs(np.multiply(halves, 2, out=halves), out=halves)
        (there, back), out = self._there_and_back, np.empty(len(rows))

        def fill(span: tuple[int, int]) -> None:
            part = rows[slice(*span)]
            residuals = back(there(part)[0])[0]
            with np.errstate(invalid="ignore"):
                residuals -= part - self.mean[0]
                out[slice(*span)] = np.einsum("ij,ij->i", residuals, residuals)

        pool.run(fill, pool.spans(len(rows), (1 << 16) // rows.shape[1] + 64))
        return out
