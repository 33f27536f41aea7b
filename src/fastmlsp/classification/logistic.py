"""Logistic regression."""

import copy
import functools
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastmlsp._checks import check_count
from fastmlsp._classifier import PosteriorClassifier
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers import logistic
from fastmlsp._solvers.cross_entropy import CodedRows
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.kinds import is_chunked, is_one_shot
from fastmlsp._sources.scan import Scan
from fastmlsp._summaries import labels
from fastmlsp._summaries.logistic import LogisticState
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp.classification._linear import LinearClassifier, Planes

_HELD_VALUES = 1 << 23  # Files this small are not read again for each step.
_WHY_PASSES = "LogisticRegression reads the rows once for each Newton step"


def _coded(classes: Any, has_dropped: bool, chunk: Chunk) -> CodedRows:
    if has_dropped:
        chunk = chunk.subset(np.flatnonzero(chunk.finite_rows() & chunk.weighty_rows()))
    assert chunk.y is not None
    seen, (codes, first, _) = labels.encode(chunk.y)
    places = np.searchsorted(classes, seen).astype(np.min_scalar_type(len(classes)))
    if first or not np.array_equal(places, np.arange(len(places))):
        codes = places.take(np.subtract(codes, first, dtype=np.intp, casting="unsafe"))
    return CodedRows(to_host(chunk.rows), codes.astype(places.dtype), chunk.weights)


class LogisticRegression(
    LinearClassifier[LogisticState], PosteriorClassifier[LogisticState, Planes]
):
    """Binary or multinomial logistic regression by Newton steps, which need no scaling or tuning.

    It minimises C Σ w · cross-entropy + |coef|² / 2, as scikit-learn does, to rounding. `X` is any
    source that can be read more than once, so there is no `partial_fit` or `merge`.

    Parameters
    ----------
    C : float
        The inverse of the penalty; `inf` for none.
    max_iter : int
        The most steps. Reaching it gives a warning.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = LogisticState

    def __init__(
        self,
        C: float = 1.0,
        *,
        max_iter: int = 500,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.C = C
        self.max_iter = max_iter
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    def _unavailable(self) -> Any:
        raise AttributeError(f"{_WHY_PASSES}, so it has no partial_fit or merge.")

    partial_fit = merge = property(_unavailable)

    @property
    def n_iter_(self) -> int:
        """The number of steps over all rows."""
        return self._state().summary.steps

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`: an array, a table, a `scan` or a Dask collection, but no iterator."""
        if is_one_shot(X):
            raise ValueError(
                f"{_WHY_PASSES}, but an iterator can be read only once. Give an array, a memory "
                "map, a table, a scan or a Dask collection."
            )
        fitted = self._fitted_to(X, y, sample_weight)
        moments, settings = fitted.summary.moments, fitted.settings
        fitted.check_has_rows()
        self._check_classes(moments)
        reading = functools.partial(self._reader().total, X, y, sample_weight, fitted.columns)
        coded = functools.partial(_coded, moments.classes, fitted.tally.omitted > 0)
        held = None
        if not is_chunked(X):
            held = reading(lambda chunk: [coded(chunk)], list.__add__)
        elif isinstance(X, Scan) and moments.rows * moments.columns <= _HELD_VALUES:
            # A view of a map would keep its file open.
            held = reading(lambda chunk: [copy.deepcopy(coded(chunk))], list.__add__)

        def read(function: Any, add: Any) -> Any:
            if held:
                return functools.reduce(add, map(function, held))
            return reading(lambda chunk: function(coded(chunk)), add)

        centre, found = logistic.solve(read, moments, settings.C, settings.max_iter)
        if not found.converged:
            message = (
                f"LogisticRegression stopped short of the minimum after {found.steps} steps. Raise "
                "max_iter, or lower C: classes that can be separated have none without a penalty."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        fitted.summary = LogisticState(moments, centre, found.point, found.steps)
        self._fitted = fitted
        return self

    def _class_moments(self) -> ClassMoments:
        return self._state().summary.moments

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        if not (isinstance(settings.C, int | float | np.number) and settings.C > 0):
            raise ValueError(f"C must be a positive number or inf, got {settings.C!r}.")
        check_count(settings.max_iter, "max_iter", 1)

    def _summarise(self, chunk: Chunk, settings: Settings) -> LogisticState:
        return LogisticState(ClassMoments.of(chunk.rows, chunk.weights, chunk.y, diagonal=True))

    def _solve(self, fitted: Fitted[LogisticState, Planes]) -> Planes:
        _, centre, planes, _ = fitted.summary
        assert centre is not None and planes is not None
        return Planes(np.array([centre, 0 * centre]), planes[:, :-1].T, planes[:, -1])
