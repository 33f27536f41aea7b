"""Fisher's discriminant directions."""

from typing import Any

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.scoring import Linear
from fastmlsp._solvers.gaussians import shaped, tied_scores, within_classes
from fastmlsp._solvers.pca import peak_signs
from fastmlsp._solvers.rank import correlations
from fastmlsp._summaries.moments import ClassMoments

_TIE = 1e-7


def oracle_shrinkage(covariance: Floats, size: float) -> float:
    """Chen, Wiesel, Eldar and Hero's estimate (2010) for the correlations; it needs no rows."""
    correlation = correlations(covariance)
    squares, count = float(np.square(correlation).sum()), len(correlation)
    if squares <= count * (1 + 1e-12):
        return 1.0
    excess = (size + 1 - 2 / count) * (squares - count)
    return min(1.0, ((1 - 2 / count) * squares + count**2) / excess)


def _untied(scalings: Floats, values: Floats, deviations: Floats) -> Floats:
    """Turn directions of equal merit so that the shortest, with the widest margin, comes first.

    All tie on wide data, and rounding would otherwise choose among them.
    """
    groups = np.split(scalings, np.flatnonzero(values[1:] < (1 - _TIE) * values[:-1]) + 1, axis=1)
    for group in groups:
        if group.shape[1] > 1:
            group[:] = group @ np.linalg.svd(group * deviations, full_matrices=False).Vh[::-1].T
    return scalings


class Discriminants:
    def __init__(
        self, moments: ClassMoments, size: float, log_priors: Floats, settings: Any
    ) -> None:
        weights, _, scatters = moments.groups
        size, count = moments.effective(size), len(weights)
        freedom = weights.sum() * (max(size - count, 1) / size)
        pooled = moments.pooled()
        scatter, live = scatters.sum(axis=0), pooled.squares()[0] > 0
        if settings.shrinkage == "auto":
            self.shrinkage = oracle_shrinkage(scatter, max(size - count, 1))
            covariance = (
                scatter + self.shrinkage * (np.diag(scatter.diagonal()) - scatter)
            ) / freedom
        else:
            self.shrinkage = settings.shrinkage or 0.0
            covariance = shaped(scatter, freedom, "full", self.shrinkage, live)
        self.covariance = covariance
        within = within_classes(
            moments,
            covariance if settings.within_class else shaped(covariance, 1.0, "full", 1.0, live),
        )
        self.scorer = tied_scores(moments, within, log_priors)

        basis = within.matrix if settings.within_class else np.eye(len(live))
        spread = (
            np.sqrt(weights / (freedom if settings.within_class else 1.0))[:, None]
            * moments.offsets()
        )
        _, values, vectors = np.linalg.svd(spread @ basis, full_matrices=False)
        most = min(count - 1, len(values))
        wanted = most if settings.n_components is None else settings.n_components
        if wanted > most:
            raise ValueError(f"n_components={wanted}, but these classes and columns allow {most}.")
        self.eigenvalues = values[:wanted] ** 2
        self.ratios = self.eigenvalues / (np.sum(values[:most] ** 2) or 1.0)
        # Judging ties and signs in standard units keeps them independent of the columns' own.
        deviations = np.sqrt(pooled.squares()[0])[:, None]
        scalings = _untied(basis @ vectors[:most].T, values[:most], deviations)[:, :wanted]
        self.scalings = scalings * peak_signs(scalings * deviations)
        self.mean = pooled.groups.mean[0]
        self.projection = Linear(self.mean, self.scalings)
