"""Independent Bernoulli or Poisson columns, for one class or several."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.blockwise import mapped, tabulated
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._compute.scoring import Linear, Scorer, from_scores, mark_non_finite
from fastmlsp._compute.views import as_floats
from fastmlsp._kernels.extent import are_counts
from fastmlsp._kernels.scoring import SCORES
from fastmlsp._solvers import poisson
from fastmlsp._solvers.rank import quotient_or_zero
from fastmlsp._summaries.moments import ClassMoments

_VALUES_PER_TASK = 1 << 18
_NEARLY_ALWAYS = 0.99
_LARGE_FOR_POSTERIORS = 1e5  # A linear score of such counts errs by 1e-10.


def check_domain(rows: NDArray[Any], family: str, label: Callable[[int], str]) -> None:
    """NaN and infinity are left to the caller."""

    def check(span: tuple[int, int]) -> None:
        part, most = rows[slice(*span)], 1.0 if family == "Bernoulli" else math.inf
        runs = part.T if isinstance(part, ColumnSet) else [np.asarray(part).ravel("K")]
        if all(are_counts(as_floats(run), most) for run in runs):
            return
        x = np.asarray(part)
        if family == "Bernoulli":
            wrong = (x != 0) & (x != 1)
        else:
            wrong = (x < 0) | (x != np.floor(x)) if x.dtype.kind == "f" else x < 0
        if wrong.any() and (wrong := wrong & np.isfinite(x)).any():
            row, column = np.argwhere(wrong)[0]
            domain = "0 or 1" if family == "Bernoulli" else "whole numbers from 0 up"
            raise ValueError(
                f"{family} needs {domain}, but X has {x[row, column]} in column {label(column)}."
            )

    pool.run(check, pool.spans(len(rows), _VALUES_PER_TASK // rows.shape[1]))


class _Scores(Scorer):
    """Linear log-masses. A second linear map counts the values that have no mass at all."""

    def __init__(
        self, possible: Linear, impossible: Linear | None, factorials: Indices, large: Indices,
        rates: Floats,
    ) -> None:  # fmt: skip
        """Columns with `large` rates are not in the maps, whose terms would cancel."""
        self.count, self._operations = possible.count, possible._operations
        self._possible, self._impossible, self._factorials = possible, impossible, factorials
        self._large, self._rates = large, rates

    def _block(self, rows: NDArray[Any], mode: int, out: Floats) -> bool:
        if self._impossible is None and not len(self._factorials) and not len(self._large):
            return self._possible._block(rows, mode, out)
        scores, counts = np.empty((2, len(rows), self.count))
        self._possible._block(rows, SCORES, scores)
        with np.errstate(invalid="ignore"):
            if self._impossible is not None:
                self._impossible._block(rows, SCORES, counts)
                scores[counts > 0] = -math.inf
            if len(columns := self._factorials):
                some = rows if len(columns) == rows.shape[1] else np.asarray(rows)[:, columns]
                factorials = tabulated(special.gammaln, np.add(some, 1.0, dtype=np.float64))
                scores -= np.einsum("ij->i", factorials)[:, None]
            for k in self._large.tolist():
                at_rates = functools.partial(poisson.log_masses, rates=self._rates[:, k])
                scores += tabulated(at_rates, np.array(rows[:, k], np.float64))
            out[:] = from_scores(scores, mode)
        return bool(np.isfinite(scores).all())


class Discrete:
    """`means` has the probabilities or the rates, a row for each class."""

    def __init__(
        self,
        moments: ClassMoments,
        size: float,
        family: str,
        alpha: float,
        label: Callable[[int], str],
    ) -> None:
        self.family, self._label = family, label
        weights, means = moments.groups.weight, moments.groups.mean[:, 0]
        binary = np.allclose(
            moments.squares(), weights[:, None] * means * (1 - means), 0, 1e-9 * weights.max()
        )
        if means.min() < 0 or (family == "Bernoulli" and not binary):
            raise ValueError(f"These moments are not those of {family} data.")
        added = (
            alpha / np.maximum(weights * (moments.effective(size) / weights.sum()), 1e-300)[:, None]
        )
        total = 1 + 2 * added * (family == "Bernoulli")
        self.means = (means + added) / total
        # The share of zeros: near p = 1 the variance, p (1 - p), has kept the digits of 1 - p.
        variances = quotient_or_zero(moments.squares(), weights[:, None])
        zeros = np.divide(variances, means, out=1 - means, where=means > _NEARLY_ALWAYS)
        self._complements = (zeros + added) / total

    def scorer(self, log_priors: Floats, *, normalised: bool, ignored: Any = False) -> Scorer:
        p, q, origin = self.means, self._complements, np.zeros((2, self.means.shape[1]))
        is_poisson = self.family == "Poisson"
        large = p.max(axis=0) > (poisson.LARGE_COUNT if normalised else _LARGE_FOR_POSTERIORS)
        linear = ~(large | ignored)
        never, always = p == 0, (q == 0) & (not is_poisson)
        slopes, at_zero = np.log(np.where(never, 1.0, p)), -p
        if not is_poisson:
            at_zero = np.where(
                q < p, np.log(np.where(always, 1.0, q)), np.log1p(-np.minimum(p, 0.5))
            )
            slopes -= at_zero
        slopes, at_zero, never, always = (
            np.where(linear, x, 0) for x in (slopes, at_zero, never, always)
        )
        impossible = None
        if (never | always).any():
            impossible = Linear(origin, (never * 1.0 - always).T, always.sum(axis=1))
        possible = Linear(origin, slopes.T, at_zero.sum(axis=1) + log_priors)
        factorials = np.flatnonzero(linear & (normalised and is_poisson))
        return _Scores(
            possible, impossible, factorials, np.flatnonzero(large & ~np.array(ignored)), p
        )

    def check(self, rows: NDArray[Any]) -> None:
        check_domain(rows, self.family, self._label)

    @functools.cached_property
    def _log_masses(self) -> Scorer:
        return self.scorer(np.zeros(1), normalised=True)

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        self.check(queries)
        scores, suspects = self._log_masses(queries)
        mark_non_finite(scores, queries, suspects)
        return scores[:, 0]

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[Any]:
        means, shape = self.means[0], (count, self.means.shape[1])
        return (
            rng.random(shape) < means if self.family == "Bernoulli" else rng.poisson(means, shape)
        )

    def tail(self, x: NDArray[Any], *, upper: bool) -> Floats:
        mean = float(self.means[0, 0])
        if self.family == "Poisson":
            return mapped(lambda block: poisson.tail(np.floor(block), mean, upper=upper), x)
        steps = [1.0, mean, 0.0] if upper else [0.0, self._complements[0, 0], 1.0]
        return mapped(lambda block: np.interp(np.floor(block), [-1, 0, 1], steps), x)

    def quantile(self, shares: Floats) -> Floats:
        mean = float(self.means[0, 0])
        if self.family == "Poisson":
            return mapped(lambda block: poisson.quantile(block, mean), shares)
        return np.where(np.isnan(shares), math.nan, shares > self._complements[0, 0])
