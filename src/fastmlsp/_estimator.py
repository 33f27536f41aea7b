"""`fit`, `partial_fit`, `merge` and `save`, for every estimator.

An estimator says how a chunk becomes a summary and how a summary is solved. Summaries never
change once made, and a call swaps in its result last, so a failed call changes nothing.
"""

import contextlib
import copy
import functools
import operator
import os
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastmlsp import _archive
from fastmlsp._checks import NonFiniteError, by_label, check_choice
from fastmlsp._compute import blas
from fastmlsp._fitted import Fitted, Settings, Summary, check_same_columns, differences
from fastmlsp._locks import lock_of
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.kinds import is_chunked
from fastmlsp._sources.reader import Reader
from fastmlsp._sources.row_buffer import RowBuffer
from fastmlsp._summaries.tally import WEIGHT_KINDS, Tally

_IMMUTABLE = frozenset({type(None), str, int, float, bool})


class Estimator[S: Summary, Model](BaseEstimator):  # type: ignore[misc]
    _summary_type: ClassVar[Any]
    _summary_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that shape the summary, and so cannot change between chunks."""

    _takes_flat: ClassVar[bool] = False
    """Whether a 1-D array is n samples of one variable."""

    _takes_numeric_y: ClassVar[bool] = False
    """Whether `y` is one or more columns of numbers, so that a list of strings names them."""

    _buffers_rows: ClassVar[bool] = False
    """Whether every finite row is valid, so that small chunks can wait to be summarised together."""

    _fitted: Fitted[S, Model]

    def _as_y(self, y: Any) -> NDArray[Any] | None:
        """`y` as an array, or None if it is of no use."""
        return None

    def _required(self, y: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return y

    def _from_estimator(
        self, given: Fitted[Any, Any], y: Any, settings: Settings
    ) -> tuple[S, Columns]:
        if y is not None:
            raise ValueError("Give y to the estimator that read the rows, not with it.")
        self._check_settings(settings, given.columns)
        return self._adopt(given.summary, settings, given.columns), given.columns

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> S:
        """Take the summary of another estimator, which was passed as the data."""
        raise TypeError(
            f"{type(self).__name__} needs the rows; it cannot be fitted from a summary."
        )

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        """Raise `ValueError` for a wrong setting; put any given by column name in their order."""

    def _summarise(self, chunk: Chunk, settings: Settings) -> S:
        """Fold rows of positive weight; raise `NonFiniteError` on meeting NaN or infinity."""
        raise NotImplementedError

    def _note_dropped(self, summary: S, chunk: Chunk, kept: NDArray[np.bool_]) -> S:
        """Let `summary`, of the kept rows of `chunk`, remember the others."""
        return summary

    def _within_budget(self, summary: S, settings: Settings, columns: Columns) -> S:
        """Shrink a summary that streaming or merging has grown."""
        return summary

    def _solve(self, fitted: Fitted[S, Model]) -> Model:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`, forgetting any earlier rows.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            Or an iterator of those or of `(X, y)`, a `scan`, or a Dask array or frame. Models that
            are solved from moments also take a fitted `Moments`.
        y : array of shape (n_samples,), or the name of a column of `X`
            Class labels or targets, for the estimators that use them. A regression also takes
            shape (n_samples, n_targets), or a list of names.
        sample_weight : array of shape (n_samples,), or the name of a column of `X`
            Not negative; a row of weight zero is dropped.
        """
        fitted = self._fitted_to(X, y, sample_weight)
        self._solved(fitted)
        with lock_of(self):
            self._fitted = fitted
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The model is solved when a result is next read."""
        with lock_of(self):
            fitted = vars(self).get("_fitted")
            if not (fitted and fitted.waiting and fitted.waiting.add(self, X, y, sample_weight)):
                self._add_now(X, y, sample_weight)
        return self

    def _add_now(self, X: Any, y: Any, sample_weight: Any) -> None:
        fitted = self._absorb(self._settled(), X, y, sample_weight, streaming=True)
        if fitted is None:
            return
        if self._buffers_rows and (y is None or self._takes_numeric_y):
            given = operator.attrgetter(*self._setting_names())
            if {*map(type, given(self))} <= _IMMUTABLE:
                waiting = RowBuffer.for_more_like(X, y, sample_weight, self, given)
                fitted = replace(fitted, waiting=waiting)
        self._fitted = fitted

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which has the same settings and columns, and return self."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        settings = self._settings()
        if changed := differences(settings, other._settings(), vars(settings)):
            raise ValueError(f"Cannot merge estimators whose settings differ: {changed}.")
        if other.__sklearn_is_fitted__():
            theirs = other._state()
            with lock_of(self):
                self._check_continuation(ours := self._settled(), settings)
                self._check_continuation(theirs, settings)
                check_same_columns(ours, theirs)
                self._check_settings(settings, theirs.columns)
                part = Fitted[S, Model](settings, theirs.columns, theirs.tally, theirs.summary)
                self._fitted = self._join(ours, part, streaming=True)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to an `.npz` file that `fastmlsp.load` opens."""
        _archive.write(path, self._content())

    def _content(self) -> dict[str, Any]:
        fitted = self._state()
        return {
            "estimator": type(self).__name__,
            "settings": fitted.settings_by_name(self.get_params(deep=False)),
            "columns": fitted.columns._asdict(),
            "tally": fitted.tally._asdict(),
            "summary": fitted.summary.content(),
        }

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        estimator = cls(**content["settings"])
        settings, columns = estimator._settings(), Columns(**content["columns"])
        estimator._check_settings(settings, columns)
        summary = cls._summary_type.from_content(content["summary"])
        if getattr(summary, "columns", None) not in (None, columns.count):
            raise ValueError(f"its summary has {summary.columns} columns, not {columns.count}")
        estimator._fitted = Fitted(settings, columns, Tally(**content["tally"]), summary)
        return estimator

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self._state().columns.count

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the columns, if the data had names."""
        if (names := self._state().columns.names) is None:
            raise AttributeError("feature_names_in_ is defined only for data with column names.")
        return np.array(names, dtype=object)

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows used."""
        return self._state().tally.rows

    @property
    def n_omitted_(self) -> int:
        """The number of rows dropped, for a weight of zero or under `nan_policy="omit"`."""
        return self._state().tally.omitted

    @property
    def n_effective_(self) -> float:
        """The sum of counts, or Kish's effective sample size for relative weights."""
        return self._state().n_effective

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __dir__(self) -> list[str]:
        """What can be read now. A notebook shows it all, even for a stream too short to solve."""
        names = []
        for name in object.__dir__(self):
            with contextlib.suppress(AttributeError, ValueError):
                getattr(self, name)
                names.append(name)
        return names

    def __getstate__(self) -> Any:
        with lock_of(self):
            self._settled()  # A copy must not share the buffer.
            return dict(super().__getstate__())

    def _fitted_to(self, X: Any, y: Any, sample_weight: Any) -> Fitted[S, Model]:
        fitted = self._absorb(None, X, y, sample_weight, streaming=is_chunked(X))
        if fitted is None:
            raise ValueError("X is empty: it has 0 samples, while a minimum of 1 is required.")
        return fitted

    def _settled(self) -> Fitted[S, Model] | None:
        """The state, if there is one, with no row left waiting."""
        fitted: Fitted[S, Model] | None = vars(self).get("_fitted")
        if not (fitted and fitted.waiting):
            return fitted
        with lock_of(self):
            waiting, fitted = self._fitted.waiting, replace(self._fitted, waiting=None)
            if waiting and waiting.count:
                part = self._fold(fitted.settings, [fitted.columns], waiting.chunk(fitted.columns))
                fitted = self._join(fitted, part, streaming=True)
            self._fitted = fitted
        return fitted

    def _state(self) -> Fitted[S, Model]:
        if (fitted := self._settled()) is None:
            raise NotFittedError(
                f"This {type(self).__name__} has seen no rows yet; call fit first."
            )
        return fitted

    def _of_fewer_columns(self, places: list[int], summary: S, **changes: Any) -> Self:
        """A new estimator of the same rows, whose `summary` describes those columns alone."""
        fitted = self._state()
        result = type(self)(**(vars(fitted.settings) | changes))
        columns = fitted.columns.subset(places)
        result._fitted = Fitted(result._settings(), columns, fitted.tally, summary)
        return result

    def _model(self) -> Model:
        return self._solved(self._state())

    def _solved(self, fitted: Fitted[S, Model]) -> Model:
        if fitted.model is None:
            fitted.check_has_rows()
            with blas.for_solve(fitted.columns.count):
                fitted.model = self._solve(fitted)
        return fitted.model

    @classmethod
    @functools.cache
    def _reader(cls, *, is_query: bool = False) -> Reader:
        as_y = cls._blank()._as_y
        return Reader(cls.__name__, cls._takes_flat, as_y, cls._takes_numeric_y, is_query)

    @classmethod
    @functools.cache
    def _blank(cls) -> Self:
        """For the steps that take their settings as an argument: it is cheap to send to workers."""
        return cls()

    @classmethod
    @functools.cache
    def _setting_names(cls) -> tuple[str, ...]:
        return tuple(cls().get_params(deep=False))

    def _settings(self) -> Settings:
        """A copy, so that neither `set_params` nor an edited array changes a fitted model."""
        given = {name: getattr(self, name) for name in self._setting_names()}
        plain = _IMMUTABLE.issuperset(map(type, given.values()))
        settings = Settings(
            **(given if plain else copy.deepcopy({k: by_label(x) for k, x in given.items()}))
        )
        check_choice(settings.nan_policy, "nan_policy", ("raise", "omit"))
        check_choice(settings.weight_kind, "weight_kind", WEIGHT_KINDS)
        return settings

    def _check_continuation(self, fitted: Fitted[S, Model] | None, settings: Settings) -> None:
        names = self._summary_settings
        if fitted and names and (changed := differences(fitted.settings, settings, names)):
            raise ValueError(f"Settings have changed since the first rows: {changed}. Call fit.")

    def _absorb(
        self,
        fitted: Fitted[S, Model] | None,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        streaming: bool,
    ) -> Fitted[S, Model] | None:
        settings = self._settings()
        self._check_continuation(fitted, settings)
        if isinstance(X, Estimator):
            if sample_weight is not None:
                raise ValueError(f"Give sample_weight to the {type(X).__name__}, not with it.")
            given = X._state()
            summary, columns = self._from_estimator(given, y, settings)
            self._check_settings(settings, columns)
            tally = given.tally._replace(whole=given.tally.has_counts(given.settings.weight_kind))
            part = Fitted[S, Model](settings, columns, tally, summary)
            self._check_continuation(fitted, settings)
            return self._join(fitted, part, streaming=streaming)
        blank = self._blank()
        fold = functools.partial(blank._fold, settings, [])
        join = functools.partial(blank._join, streaming=streaming)
        return self._reader().fold(
            X, y, sample_weight, fitted.columns if fitted else None, fold, join, fitted
        )

    def _fold(self, settings: Settings, checked: list[Columns], chunk: Chunk) -> Fitted[S, Model]:
        """Summarise a chunk. Clean data is read once: the summary itself notices NaN."""
        if not checked:
            self._check_settings(settings, chunk.columns)
            checked.append(chunk.columns)
        used, summary = chunk, None
        if chunk.weights is None or 0 < chunk.weights.min() <= chunk.weights.max() < np.inf:
            with contextlib.suppress(NonFiniteError):
                summary = self._summarise(chunk, settings)
        if summary is None:
            kept = chunk.finite_rows()
            if settings.nan_policy == "raise" and not kept.all():
                problem = chunk.describe_non_finite(int(kept.argmin()))
                raise ValueError(f'{problem}. To drop such rows, set nan_policy="omit".')
            kept &= chunk.weighty_rows()
            used = chunk.subset(np.flatnonzero(kept))
            summary = self._note_dropped(self._summarise(used, settings), chunk, kept)
        tally = Tally.of(len(used.rows), len(chunk.rows) - len(used.rows), used.weights)
        return Fitted(settings, chunk.columns, tally, summary)

    def _join(
        self, earlier: Fitted[S, Model] | None, later: Fitted[S, Model], *, streaming: bool
    ) -> Fitted[S, Model]:
        tally, summary = later.tally, later.summary
        if earlier is not None:
            if earlier.columns != Columns(later.columns.count):  # Names may come late.
                check_same_columns(earlier, later)
            tally, summary = earlier.tally.merged(tally), earlier.summary.merged(summary)
        if streaming:
            summary = self._within_budget(summary, later.settings, later.columns)
        return Fitted(later.settings, later.columns, tally, summary)
