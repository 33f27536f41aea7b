"""Densities that are solved from moments."""

import math
from typing import Any

from fastmlsp._fitted import Settings
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.moments import ClassMoments, adopted
from fastmlsp.density._base import Density


class Parametric[Model](Density[ClassMoments, Model]):
    _summary_type = ClassMoments

    @property
    def n_parameters_(self) -> int:
        """The number of free parameters."""
        return self.n_features_in_

    def aic(self, X: Any) -> float:
        """Return Akaike's information criterion on the rows `X`; lower is better."""
        return 2 * self.n_parameters_ - 2 * self.score(X)

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion on the rows `X`; lower is better."""
        total, rows = self._log_likelihood(X)
        if not rows:
            raise ValueError("X has no rows.")
        return self.n_parameters_ * math.log(rows) - 2 * float(total)

    def _is_diagonal(self, settings: Settings) -> bool:
        return True

    def _summarise(self, chunk: Chunk, settings: Settings) -> ClassMoments:
        """A classifier passes labels too, and gets the moments of each class."""
        return ClassMoments.of(
            chunk.rows, chunk.weights, chunk.y, diagonal=self._is_diagonal(settings)
        )

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> ClassMoments:
        return adopted(summary, labelled=False).selected(diagonal=self._is_diagonal(settings))
