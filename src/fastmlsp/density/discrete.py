"""Independent Bernoulli or Poisson columns."""

import math
from typing import ClassVar

from fastmlsp._checks import Floats, check_real
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers.discrete import Discrete, check_domain
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp.density._parametric import Parametric


class DiscreteDensity(Parametric[Discrete]):
    _is_discrete = True
    _family: ClassVar[str]
    _greatest: ClassVar[float] = math.inf

    def __init__(
        self, alpha: float = 0.0, *, nan_policy: str = "raise", weight_kind: str = "auto"
    ) -> None:
        self.alpha = alpha
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        check_real(settings.alpha, "alpha", 0, math.inf)

    def _summarise(self, chunk: Chunk, settings: Settings) -> ClassMoments:
        check_domain(chunk.rows, self._family, chunk.columns.label)
        return super()._summarise(chunk, settings)

    def _solve(self, fitted: Fitted[ClassMoments, Discrete]) -> Discrete:
        return Discrete(
            fitted.summary,
            fitted.n_effective,
            self._family,
            fitted.settings.alpha,
            fitted.columns.label,
        )


class Bernoulli(DiscreteDensity):
    """Columns of zeros and ones, with p = (ones + alpha) / (n + 2 alpha). `pdf` is the mass."""

    _family = "Bernoulli"
    _greatest = 1.0

    @property
    def p_(self) -> Floats:
        """The probability of a one in each column."""
        return self._model().means[0].copy()


class Poisson(DiscreteDensity):
    """Columns of counts, with rate = (their sum + alpha) / n. `pdf` is the mass."""

    _family = "Poisson"

    @property
    def rate_(self) -> Floats:
        """The mean count of each column."""
        return self._model().means[0].copy()
