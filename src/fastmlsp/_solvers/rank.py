"""The directions in which data varies by more than the rounding of its input."""

from typing import Any, NamedTuple

import numpy as np

from fastmlsp._checks import Floats


def quotient_or_zero(top: Any, bottom: Floats) -> Floats:
    """Zero where `bottom` is, for what a direction or a class without any spread or weight gives."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def rounding_variances(sizes: Floats, deviations: Floats, epsilon: float) -> Floats:
    """The share of each column's variance that rounding, of its input or of the sums, can make."""
    return (epsilon * sizes / deviations) ** 2 / 4 + 16 * len(sizes) * 2.0**-53


def correlations(covariance: Floats) -> Floats:
    """Of the columns that vary."""
    live = np.flatnonzero(deviations := np.sqrt(covariance.diagonal()))
    return covariance[np.ix_(live, live)] / deviations[live] / deviations[live, None]


class Directions(NamedTuple):
    """covariance ≈ S V diag(variances) Vᵀ S, with S = diag(deviations) and orthonormal V."""

    deviations: Floats
    variances: Floats
    vectors: Floats

    @classmethod
    def of(cls, covariance: Floats, mean: Floats, epsilon: float) -> Directions:
        """Rank is judged on the correlations, so units do not matter."""
        variances, vectors = np.linalg.eigh(correlations(covariance))
        return cls.above_noise(np.sqrt(covariance.diagonal()), variances, vectors, mean, epsilon)

    @classmethod
    def above_noise(
        cls, deviations: Floats, variances: Floats, vectors: Floats, mean: Floats, epsilon: float
    ) -> Directions:
        """Keep the real ones among the eigenpairs of the correlations of the varying columns."""
        live = deviations > 0
        noise = rounding_variances(np.hypot(mean, deviations)[live], deviations[live], epsilon)
        # A column whose values differ in their last bits alone still differs.
        real = variances > np.minimum(noise, 0.5) @ vectors**2
        embedded = np.zeros((len(deviations), real.sum()))
        embedded[live] = vectors[:, real]
        return cls(deviations, variances[real], embedded)

    @property
    def rank(self) -> int:
        return len(self.variances)

    def inverse_deviations(self) -> Floats:
        return quotient_or_zero(1, self.deviations)

    def whitener(self) -> Floats:
        """(columns, rank): rows times this have the identity for covariance."""
        return self.inverse_deviations()[:, None] * self.vectors / np.sqrt(self.variances)

    def root(self) -> Floats:
        """(columns, rank): times its transpose, the covariance."""
        return self.deviations[:, None] * self.vectors * np.sqrt(self.variances)

    def log_volume(self) -> float:
        """Half the log-determinant, over the real directions."""
        return float(
            np.log(self.deviations[self.deviations > 0]).sum() + np.log(self.variances).sum() / 2
        )

    def redundant_columns(self) -> list[int]:
        """Those that are constant or take part in a linear relation."""
        return np.flatnonzero(1 - (self.vectors**2).sum(axis=1) > 1e-6).tolist()
