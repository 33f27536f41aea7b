"""What every classifier offers, given a score for each class."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from fastmlsp._checks import Floats, Indices, as_priors, missing_labels
from fastmlsp._compute.scoring import from_scores
from fastmlsp._fitted import Summary
from fastmlsp._kernels.scoring import BEST, HIGHEST, LOG_POSTERIORS, POSTERIORS
from fastmlsp._queries import Queryable
from fastmlsp._sources.chunks import Chunk
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.labels import union
from fastmlsp._summaries.moments import ClassMoments


def as_labels(y: Any) -> NDArray[Any]:
    labels = y if np.ma.is_masked(y) else np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.ndim != 1 or labels.dtype.kind == "c":
        raise ValueError(
            f"y must be a 1d array of labels, but it is {labels.dtype} of shape {labels.shape}."
        )
    return labels


def priors_of(moments: ClassMoments, given: Any) -> Floats:
    weights = moments.groups.weight
    return weights / weights.sum() if given is None else as_priors(given, moments.classes)


def log_of(priors: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(priors)


class Classifier[S: Summary, Model](ClassifierMixin, Queryable[S, Model]):  # type: ignore[misc]
    def _class_moments(self) -> ClassMoments:
        raise NotImplementedError

    def _nearest_possible(self, points: Floats) -> Floats:
        """Move points to values that the columns can take."""
        return points

    def _scores(self, rows: NDArray[Any], mode: int) -> tuple[Floats, Indices]:
        """As a `Scorer` does, with a score for each class."""
        raise NotImplementedError

    def _as_y(self, y: Any) -> NDArray[Any]:
        return as_labels(self._required(y))

    def _check_classes(self, moments: ClassMoments) -> None:
        moments.check_finite()
        if len(moments.groups.weight) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes, but y has 1 class.")

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, classes: Any = None
    ) -> Self:
        """Add rows. Classes may first appear in any chunk, so `classes` is accepted but not needed."""
        return super().partial_fit(X, y, sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels seen, sorted."""
        return np.array(self._class_moments().classes)

    @property
    def priors_(self) -> Floats:
        """The prior of each class: as given, or its share of the weight."""
        return priors_of(self._class_moments(), getattr(self._state().settings, "priors", None))

    @over_chunks
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        return self.classes_.take(self._posteriors(X, BEST)[:, 0].astype(np.intp))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of rows predicted rightly; the arguments are as for `fit`."""
        sums = self._total(self._hits, X, y, sample_weight)
        if sums is None or not sums[1] > 0:
            raise ValueError("X has no rows, or none with a positive, finite weight.")
        return float(sums[0] / sums[1])

    def _hits(self, chunk: Chunk) -> Floats:
        assert chunk.y is not None
        if (missing := missing_labels(chunk.y)).any():
            raise ValueError(f"{chunk.describe_non_finite(int(missing.argmax()))}.")
        union(self.classes_, chunk.y[:1])  # Refuses text for numbers, and the reverse.
        hits = self.predict(chunk.rows) == chunk.y
        weights = np.ones(len(hits)) if chunk.weights is None else chunk.weights
        return np.array([weights[hits].sum(), weights.sum()])

    def _posteriors(self, X: Any, mode: int) -> Floats:
        rows = self._rows(X)
        out, suspects = self._scores(rows, mode)
        if len(suspects):
            broken = self._refuse_non_finite(rows, suspects, numeric=mode != BEST)
            out[suspects[broken]], suspects = math.nan, suspects[~broken]
            unsupported = suspects[~np.isfinite(self._scores(rows[suspects], HIGHEST)[0][:, 0])]
            if len(unsupported):
                out[unsupported] = from_scores(log_of(self.priors_)[None], mode)
                message = (
                    f"{len(unsupported)} row(s) have no density under any class and get the priors."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        return out


class PosteriorClassifier[S: Summary, Model](Classifier[S, Model]):
    """Its scores are log-posteriors, up to a term that the classes share."""

    @over_chunks
    def predict_proba(self, X: Any) -> Floats:
        """Return the posteriors, of shape (n_samples, n_classes)."""
        return self._posteriors(X, POSTERIORS)

    @over_chunks
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of the posteriors, which do not underflow."""
        return self._posteriors(X, LOG_POSTERIORS)
