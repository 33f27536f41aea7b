"""Means, scatter and covariance, overall and by class, in one pass."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, check_real
from fastmlsp._classifier import as_labels
from fastmlsp._estimator import Estimator
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.fading import check_halflife
from fastmlsp._summaries.moments import ClassMoments


class Moments(Estimator[ClassMoments, ClassMoments]):
    """The centred first and second moments, from which the linear and Gaussian models are solved.

    Parameters
    ----------
    halflife : float, optional
        A row's weight halves for each so many later rows. `a.merge(b)` takes b's rows as the later.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = ClassMoments
    _summary_settings = ("halflife",)
    _takes_flat = True
    _buffers_rows = True

    def __init__(
        self, halflife: float | None = None, *, nan_policy: str = "raise", weight_kind: str = "auto"
    ) -> None:
        self.halflife = halflife
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def n_effective_(self) -> float:
        """The sum of counts, or Kish's effective sample size for relative or fading weights."""
        return self._state().summary.effective(self._state().n_effective)

    @property
    def mean_(self) -> Floats:
        """Of shape (n_features,)."""
        return self._model().groups.mean[0, 0].copy()

    @property
    def scatter_(self) -> Floats:
        """Σ w (x - m)(x - m)ᵀ."""
        return self._model().groups.scatter[0].copy()

    def covariance(self, ddof: float = 1) -> Floats:
        """Return the covariance matrix, with `n_effective_ - ddof` degrees of freedom."""
        size = self.n_effective_
        if not size > check_real(ddof, "ddof", 0, math.inf):
            raise ValueError(f"ddof={ddof} needs more than that many rows, but there are {size:g}.")
        return self.scatter_ / (self._model().groups.weight[0] * ((size - ddof) / size))

    def correlation(self) -> Floats:
        """Return the correlation matrix; NaN for a constant column."""
        scatter = self.scatter_
        roots = np.sqrt(scatter.diagonal())
        with np.errstate(invalid="ignore"):
            return np.clip(scatter / np.outer(roots, roots), -1, 1)

    def second_moment(self) -> Floats:
        """Return the autocorrelation matrix E[xxᵀ]."""
        return self.covariance(ddof=0) + np.outer(self.mean_, self.mean_)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels seen, sorted."""
        return np.array(self._by_class().classes)

    @property
    def class_counts_(self) -> Floats:
        """The weight of each class."""
        return self._by_class().groups.weight.copy()

    @property
    def class_means_(self) -> Floats:
        """Of shape (n_classes, n_features); NaN for a class whose weight has faded to nothing."""
        summary = self._by_class()
        faded = (summary.groups.weight[:, None] < 1e-300) & (summary.halflife is not None)
        return np.where(faded, math.nan, summary.groups.mean[:, 0])

    @property
    def class_scatters_(self) -> Floats:
        """Each class's scatter about its own mean."""
        return self._by_class().groups.scatter.copy()

    @property
    def within_scatter_(self) -> Floats:
        """S_w, the sum of `class_scatters_`."""
        return self._by_class().groups.scatter.sum(axis=0)

    @property
    def between_scatter_(self) -> Floats:
        """S_b = Σ N_k (m_k - m)(m_k - m)ᵀ."""
        spread = self._by_class().offsets() * np.sqrt(self.class_counts_)[:, None]
        return spread.T @ spread

    def _by_class(self) -> ClassMoments:
        if self._state().summary.classes is None:
            raise AttributeError("Moments by class need labels: fit with y.")
        return self._state().summary

    def _as_y(self, y: Any) -> NDArray[Any] | None:
        return None if y is None else as_labels(y)

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        check_halflife(settings.halflife)

    def _summarise(self, chunk: Chunk, settings: Settings) -> ClassMoments:
        return ClassMoments.of(chunk.rows, chunk.weights, chunk.y, halflife=settings.halflife)

    def _solve(self, fitted: Fitted[ClassMoments, ClassMoments]) -> ClassMoments:
        pooled = fitted.summary.pooled()
        pooled.check_finite()
        return pooled
