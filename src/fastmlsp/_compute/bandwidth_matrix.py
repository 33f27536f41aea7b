"""A bandwidth matrix H, factored so that no unit of measure can overflow it."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.scoring import Linear
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.triangular import cholesky, substitute


def powers_of_two(values: Floats) -> Floats:
    """Units near `values` that divide without rounding."""
    return np.ldexp(0.5, np.frexp(values)[1])


def is_resolved(values: Floats, widths: Any) -> NDArray[np.bool_]:
    """Whether floats of that size lie closer together than a bandwidth, as fill values do not."""
    return np.abs(values) * 2.0**-52 < widths


@dataclass(frozen=True)
class Bandwidth:
    """H = F Fᵀ."""

    widths: Floats
    """√diag H."""
    factor: Floats | None = None
    """The lower triangular F; None where H is diagonal."""

    @classmethod
    def from_correlation(cls, widths: Floats, correlation: Floats) -> Bandwidth:
        """Raises `LinAlgError` unless `correlation` is positive definite."""
        lower = np.array(correlation, order="C")
        if cholesky(lower) < len(lower):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        diagonal = np.count_nonzero(lower) == len(lower)
        return cls(widths, None if diagonal else lower * widths[:, None])

    def scaled(self, by: float) -> Bandwidth:
        return Bandwidth(self.widths * by, None if self.factor is None else self.factor * by)

    def marginal(self, columns: list[int]) -> Floats:
        """The bandwidth argument that gives those columns their part of H."""
        return (
            self.widths[columns] if self.factor is None else self.matrix()[np.ix_(columns, columns)]
        )

    def correlation(self) -> Floats:
        if self.factor is None:
            return np.eye(len(self.widths))
        lower = self.factor / self.widths[:, None]
        return lower @ lower.T

    def matrix(self) -> Floats:
        return np.diag(self.widths**2) if self.factor is None else self.factor @ self.factor.T

    def log_volume(self) -> float:
        """log det F."""
        diagonal = self.widths if self.factor is None else self.factor.diagonal()
        return math.fsum(map(math.log, diagonal.tolist()))

    @functools.cached_property
    def inverse(self) -> Floats:
        """F⁻¹."""
        return np.ascontiguousarray(self.whiten(np.eye(len(self.widths))).T)

    def whiten(self, rows: Floats) -> Floats:
        """Map rows from data units to bandwidth units."""
        if self.factor is None:
            return rows / self.widths
        substitute(as_block(self.factor), columns := np.array(rows.T, np.float64, order="C"))
        return columns.T

    def colour(self, whitened: Floats) -> Floats:
        """Map rows from bandwidth units to data units."""
        return whitened * self.widths if self.factor is None else self._colouring(whitened)[0]

    @functools.cached_property
    def _colouring(self) -> Linear:
        assert self.factor is not None
        return Linear(np.zeros((2, len(self.widths))), self.factor.T)
