"""What the classifiers with linear scores share."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._classifier import Classifier
from fastmlsp._compute.scoring import Linear
from fastmlsp._fitted import Summary
from fastmlsp._sources.lazy import over_chunks


class Planes:
    """Scores (x - mean) @ slopes + heights: one for each class, or one in all for two classes."""

    def __init__(self, mean: Floats, slopes: Floats, heights: Floats) -> None:
        self.mean, self.slopes, self.heights = mean, slopes, heights

    @functools.cached_property
    def decisions(self) -> Linear:
        return Linear(self.mean, self.slopes, self.heights)

    @functools.cached_property
    def scores(self) -> Linear:
        if len(self.heights) > 1:
            return self.decisions
        return Linear(self.mean, np.pad(self.slopes, [(0, 0), (1, 0)]), np.append(0, self.heights))


class LinearClassifier[S: Summary](Classifier[S, Planes]):
    @property
    def coef_(self) -> Floats:
        """Of shape (n_classes, n_features), or (1, n_features) for two classes."""
        return self._model().slopes.T.copy()

    @property
    def intercept_(self) -> Floats:
        """Of shape (n_classes,), or (1,) for two classes."""
        planes = self._model()
        return planes.heights - (planes.mean @ planes.slopes).sum(axis=0)

    @over_chunks
    def decision_function(self, X: Any) -> Any:
        """Return each class's score; for two classes one score, positive for `classes_[1]`."""
        scores = self._mapped(self._model().decisions, self._rows(X))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _scores(self, rows: NDArray[Any], mode: int) -> tuple[Floats, Indices]:
        return self._model().scores(rows, mode)
