"""Gaussian densities from moments, alone or one for each class."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import lapack

from fastmlsp._checks import Floats
from fastmlsp._compute.blockwise import mapped
from fastmlsp._compute.scoring import Linear, Quadratic, Scorer
from fastmlsp._solvers.rank import Directions, quotient_or_zero, rounding_variances
from fastmlsp._summaries.moments import ClassMoments

WITHIN_FLOOR = 1e-9
"""The least variance within classes, as a share of the variance of all rows."""

CLASS_FLOOR = 1e-2
"""The variance of a class where it has none, as a share of the variance within classes."""

_MOST_LINEAR_SQUARE = 1e10  # Linear scores err by ulps of a class's squared distance from the mean.
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def shaped(scatter: Floats, weight: float, form: str, shrinkage: float, live: Any = True) -> Floats:
    """A covariance matrix, or its diagonal unless `form` is "full", shrunk towards a sphere."""
    covariance = scatter / weight if form == "full" else (scatter / weight)[0]
    variances = covariance.diagonal() if form == "full" else covariance
    if form == "spherical":
        shrinkage = 1.0
    if not shrinkage:
        return covariance
    sphere = np.broadcast_to(live, variances.shape) * 1.0
    sphere *= variances.sum() / max(sphere.sum(), 1)
    return (1 - shrinkage) * covariance + shrinkage * (
        np.diag(sphere) if form == "full" else sphere
    )


class Whitening(NamedTuple):
    matrix: Floats
    """(columns, rank), or the diagonal of one."""
    log_volume: float

    @classmethod
    def of_variances(cls, variances: Floats) -> Whitening:
        """Columns of no variance are ignored."""
        live = variances > 0
        matrix = quotient_or_zero(1, np.sqrt(variances))
        return cls(matrix, float(np.log(variances[live]).sum() / 2))

    @classmethod
    def if_clearly_regular(
        cls, covariance: Floats, mean: Floats, epsilon: float
    ) -> Whitening | None:
        """By a Cholesky factor, which is several times cheaper than judging each direction."""
        if not (deviations := np.sqrt(covariance.diagonal())).all():
            return None
        correlation = covariance / deviations / deviations[:, None]
        noise = rounding_variances(np.hypot(mean, deviations), deviations, epsilon).max()
        if lapack.dpotrf(correlation - 2 * noise * np.eye(len(mean)))[1]:
            return None
        root = lapack.dpotrf(correlation)[0]
        log_volume = float(np.log(deviations).sum() + np.log(root.diagonal()).sum())
        return cls(lapack.dtrtri(root)[0] / deviations[:, None], log_volume)

    @property
    def log_constant(self) -> float:
        rank = self.matrix.shape[1] if self.matrix.ndim == 2 else np.count_nonzero(self.matrix)
        return -self.log_volume - int(rank) * _LOG_ROOT_TWO_PI

    def refined(self, covariance: Floats, mean: Floats, epsilon: float, floor: float) -> Whitening:
        """Whiten `covariance` within these directions; where it has no variance, it gets `floor`."""
        if self.matrix.ndim == 1:
            ours = np.divide(
                floor, self.matrix**2, out=np.zeros(len(covariance)), where=self.matrix > 0
            )
            return Whitening.of_variances(np.where((covariance > 0) & (ours > 0), covariance, ours))
        is_square = self.matrix.shape[1] == len(covariance)
        if is_square and (regular := self.if_clearly_regular(covariance, mean, epsilon)):
            return regular
        own = Directions.of(covariance, mean, epsilon)
        if is_square and own.rank == len(covariance):
            return Whitening(own.whitener(), own.log_volume())
        vectors, values, _ = np.linalg.svd(self.matrix.T @ own.root())
        deviations = np.append(values, np.zeros(len(vectors) - len(values)))
        deviations[deviations <= 1e-14 * deviations.max(initial=0)] = math.sqrt(floor)
        return Whitening(
            self.matrix @ vectors / deviations, self.log_volume + float(np.log(deviations).sum())
        )


def within_classes(moments: ClassMoments, covariance: Floats) -> Whitening:
    """Whiten a pooled covariance, ignoring directions in which no row differs from another."""
    weights, offsets = moments.groups.weight, moments.offsets()
    shares, size = (
        offsets.T * (weights / weights.sum()),
        np.abs(moments.groups.mean[:, 0]).max(axis=0),
    )
    if covariance.ndim == 1:
        overall = Whitening.of_variances(covariance + (shares * offsets.T).sum(axis=1))
    elif regular := Whitening.if_clearly_regular(covariance, size, moments.epsilon):
        return regular  # A far class could hide its directions in the rounding of the total.
    else:
        found = Directions.of(covariance + shares @ offsets, size, moments.epsilon)
        overall = Whitening(found.whitener(), found.log_volume())
    return overall.refined(covariance, size, moments.epsilon, WITHIN_FLOOR)


def tied_scores(moments: ClassMoments, within: Whitening, log_priors: Floats) -> Scorer:
    """Log-posteriors, up to a term that all classes share, under one covariance for all."""
    if within.matrix.ndim == 1:
        places = moments.offsets() * within.matrix
        matrix = (places * within.matrix).T
    else:
        places = moments.offsets() @ within.matrix
        matrix = within.matrix @ places.T
    if (squares := (places**2).sum(axis=1)).max() > _MOST_LINEAR_SQUARE:
        return Quadratic(moments.groups.mean, [within.matrix] * len(places), log_priors)
    return Linear(moments.pooled().groups.mean[0], matrix, log_priors - squares / 2)


class GaussianClasses:
    def __init__(self, moments: ClassMoments, form: str, shrinkage: float, *, tied: bool) -> None:
        weights, self._means, scatters = moments.groups
        live = moments.pooled().squares()[0] > 0
        pooled = shaped(scatters.sum(axis=0), weights.sum(), form, shrinkage, live)
        self._moments, self._within, self._tied = moments, within_classes(moments, pooled), tied
        self._whitenings = [self._within] * len(weights)
        if tied:
            return
        classes = {
            k: (
                shaped(scatters[k], weights[k], form, shrinkage, live),
                self._means[k, 0],
                moments.epsilon,
            )
            for k in np.flatnonzero(weights).tolist()
        }
        if form == "full" and self._within.matrix.shape[1] < moments.columns:
            # A wild row in one class can hide, in rounding, directions that another class has.
            regular = (Whitening.if_clearly_regular(*own) for own in classes.values())
            self._within = next(filter(None, regular), self._within)
            self._whitenings = [self._within] * len(weights)
        for k, own in classes.items():
            self._whitenings[k] = self._within.refined(*own, CLASS_FLOOR)

    def scorer(self, log_priors: Floats, *, normalised: bool) -> Scorer:
        if self._tied and not normalised:
            return tied_scores(self._moments, self._within, log_priors)
        constants = np.array([x.log_constant for x in self._whitenings]) + log_priors
        return Quadratic(self._means, [x.matrix for x in self._whitenings], constants)


class Normal:
    """One Gaussian. `covariance` is the diagonal alone unless the form is "full"."""

    def __init__(
        self, moments: ClassMoments, form: str, shrinkage: float, label: Callable[[int], str]
    ) -> None:
        moments.check_finite()
        (weight,), (self.mean,), (scatter,) = moments.groups
        self.covariance = shaped(scatter, weight, form, shrinkage)
        if form == "full":
            found = Directions.of(self.covariance, self.mean[0], moments.epsilon)
            singular = found.redundant_columns() if found.rank < moments.columns else []
            self.whitening, self._root = (
                Whitening(found.whitener(), found.log_volume()),
                found.root(),
            )
        else:
            singular = np.flatnonzero(self.covariance == 0).tolist()
            self.whitening, self._root = (
                Whitening.of_variances(self.covariance),
                np.sqrt(self.covariance),
            )
        if singular:
            raise ValueError(
                f"The covariance of {moments.rows} sample(s) is singular: the columns "
                f"{', '.join(map(label, singular))} are constant or linear functions of each other. "
                "Drop such columns, add rows, or set shrinkage above zero."
            )

    @functools.cached_property
    def _scorer(self) -> Quadratic:
        return Quadratic(self.mean[None], [self.whitening.matrix], np.zeros(1))

    def half_squares(self, queries: NDArray[Any]) -> Floats:
        """Minus half the squared Mahalanobis distance."""
        scores, suspects = self._scorer(queries)
        suspects = suspects[~np.isfinite(scores[suspects, 0])]
        scores[suspects, 0] = np.where(np.isnan(queries[suspects]).any(axis=1), math.nan, -math.inf)
        return scores[:, 0]

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        logs = self.half_squares(queries)
        logs += self.whitening.log_constant
        return logs

    @functools.cached_property
    def _colouring(self) -> Linear:
        return Linear(np.zeros_like(self.mean), self._root.T, self.mean[0])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal((count, len(self._root)))
        if self._root.ndim == 2 and len(self._root) > 1:
            return self._colouring(noise)[0]
        noise *= self._root
        noise += self.mean[0]
        return noise

    def tail(self, x: NDArray[Any], *, upper: bool) -> Floats:
        (high, low), deviation = self.mean, abs(self._root.item()) * (-1 if upper else 1)
        return mapped(lambda block: special.ndtr((block - high - low) / deviation), x)

    def quantile(self, shares: Floats) -> Floats:
        deviation = abs(self._root.item())
        return mapped(lambda block: self.mean[0] + deviation * special.ndtri(block), shares)
