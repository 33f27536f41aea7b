"""Classification by Bayes' rule over any density."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, check_flag
from fastmlsp._classifier import PosteriorClassifier, log_of, priors_of
from fastmlsp._compute.scoring import mark_non_finite
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._kernels.scoring import SCORES
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.moments import ClassMoments, adopted
from fastmlsp._summaries.per_class import Parts
from fastmlsp.classification._factors import Factor, Scores, Solved, summed
from fastmlsp.density._base import Density
from fastmlsp.density._parametric import Parametric
from fastmlsp.density.gaussian import Gaussian


def _factors(settings: Settings, columns: Columns) -> list[Factor]:
    density = Gaussian() if settings.density is None else settings.density
    factors, taken = [], set[int]()
    for pair in density if isinstance(density, list | tuple) else [(density, None)]:
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], Density)):
            raise ValueError(
                f"density must be a fastmlsp density or a list of (density, columns), got {density!r}."
            )
        places = (
            list(range(columns.count))
            if pair[1] is None
            else columns.indices(pair[1], "density's columns")
        )
        if taken & set(places):
            raise ValueError(
                f"density uses column {columns.label(min(taken & set(places)))} in two groups."
            )
        taken |= set(places)
        own = pair[0]._settings()
        own.weight_kind = settings.weight_kind
        pair[0]._check_settings(own, columns.subset(places))
        factors.append(
            Factor(pair[0], own, slice(None) if pair[1] is None else places, columns.subset(places))
        )
    if unused := sorted(set(range(columns.count)) - taken):
        raise ValueError(f"density has no group for column {columns.label(unused[0])}.")
    return factors


class _Product:
    """The independent factors of each class's density."""

    def __init__(self, solved: list[tuple[Solved, Any]], log_priors: Floats) -> None:
        self._solved, self._log_priors = solved, log_priors

    def _scores(self, log_priors: Floats, *, normalised: bool) -> Scores:
        if len(self._solved) == 1 and isinstance(self._solved[0][1], slice):
            return self._solved[0][0](log_priors, normalised)
        terms = [
            (solve(np.zeros(len(log_priors)), normalised), places) for solve, places in self._solved
        ]

        def total(rows: NDArray[Any]) -> Floats:
            logs = (term(rows[:, places], SCORES)[0] for term, places in terms)
            return functools.reduce(operator.iadd, logs) + log_priors

        return summed(total)

    @functools.cached_property
    def posteriors(self) -> Scores:
        return self._scores(self._log_priors, normalised=False)

    @functools.cached_property
    def densities(self) -> Scores:
        return self._scores(np.zeros(len(self._log_priors)), normalised=True)


class BayesClassifier(PosteriorClassifier[Parts, _Product]):
    """Fit one copy of a density to each class, and classify by Bayes' rule.

    Columns that are constant over all classes are ignored. Where a class has no spread of its own,
    it gets a tenth of the standard deviation within classes, as a deviation or as a bandwidth.

    Parameters
    ----------
    density : a density of this package, or a list of (density, columns)
        A full `Gaussian` by default. The groups in a list are independent and cover all columns.
    priors : array of shape (n_classes,) or mapping from labels, optional
        By default, the classes' shares of the weight.
    tied : bool
        Whether Gaussian classes share one covariance.
    nan_policy, weight_kind : str
        As for `KernelDensity`. They replace those of `density`.
    """

    _summary_type = Parts
    _summary_settings = ("density",)

    def __init__(
        self,
        density: Any = None,
        priors: Any = None,
        tied: bool = False,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.density = density
        self.priors = priors
        self.tied = tied
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @over_chunks
    def class_logpdf(self, X: Any) -> Floats:
        """Return log p(x | class), of shape (n_samples, n_classes)."""
        rows = self._rows(X)
        logs, suspects = self._model().densities(rows, SCORES)
        mark_non_finite(logs, rows, suspects)
        return logs

    def _class_moments(self) -> ClassMoments:
        return self._state().summary.moments[0]

    def _nearest_possible(self, points: Floats) -> Floats:
        fitted, points = self._state(), points.copy()
        for density, _, places, _ in _factors(fitted.settings, fitted.columns):
            if density._is_discrete:
                points[:, places] = np.clip(np.rint(points[:, places]), 0, density._greatest)
        return points

    def _scores(self, rows: NDArray[Any], mode: int) -> tuple[Floats, Indices]:
        return self._model().posteriors(rows, mode)

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        factors = _factors(settings, columns)
        check_flag(settings.tied, "tied")
        if settings.tied and not any(isinstance(factor.density, Gaussian) for factor in factors):
            raise ValueError("tied=True pools a covariance, so it needs a Gaussian density.")

    def _summarise(self, chunk: Chunk, settings: Settings) -> Parts:
        moments, others = zip(
            *(x.summarise(chunk) for x in _factors(settings, chunk.columns)), strict=True
        )
        return Parts(moments, others)

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> Parts:
        moments, factors = adopted(summary, labelled=True), _factors(settings, columns)
        if not all(isinstance(factor.density, Parametric) for factor in factors):
            raise TypeError(
                "Only Gaussian, Bernoulli and Poisson classes can be fitted from Moments."
            )
        parts = (
            moments.selected(x.places, diagonal=x.density._is_diagonal(x.settings)) for x in factors
        )
        return Parts(tuple(parts), (None,) * len(factors))

    def _within_budget(self, summary: Parts, settings: Settings, columns: Columns) -> Parts:
        if not any(summary.others):
            return summary
        return Parts(
            summary.moments,
            tuple(
                map(Factor.within_budget, _factors(settings, columns), summary.others, strict=True)
            ),
        )

    def _solve(self, fitted: Fitted[Parts, _Product]) -> _Product:
        # Whether weights are counts is a property of all rows, not of one class's.
        counts = fitted.tally.has_counts(fitted.settings.weight_kind)
        settings = Settings(
            **vars(fitted.settings) | {"weight_kind": "frequency" if counts else "importance"}
        )
        parts = fitted.summary
        solved = [
            (factor.solve(moments, classes, fitted.n_effective, tied=settings.tied), factor.places)
            for factor, moments, classes in zip(
                _factors(settings, fitted.columns), parts.moments, parts.others, strict=True
            )
        ]
        return _Product(solved, log_of(priors_of(parts.moments[0], settings.priors)))
