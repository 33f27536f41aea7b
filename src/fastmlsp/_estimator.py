"""`fit`, `partial_fit`, `merge` and `save`, for every estimator.

An estimator says how a chunk becomes a summary and how a summary is solved. Summaries never
change once made, and a call swaps in its result last, so a failed call changes nothing.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastmlsp import _archive
from fastmlsp._checks import NonFiniteError, by_label, check_choice
from fastmlsp._sources.chunks import Chunk, Columns, Reader, is_stream
from fastmlsp._summaries.tally import WEIGHT_KINDS, Tally

Settings = SimpleNamespace
_IMMUTABLE = frozenset({type(None), str, int, float, bool})


class Summary(Protocol):
    def merged(self, other: Any) -> Self:
        """The summary of these rows followed by the other's."""

    def content(self) -> dict[str, Any]:
        """What `from_content` needs, as arrays and plain Python values."""

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self: ...


S = TypeVar("S", bound=Summary)
Model = TypeVar("Model")


@dataclass
class Fitted(Generic[S, Model]):
    """All that fitting leaves on an estimator."""

    settings: Settings
    columns: Columns
    tally: Tally
    summary: S
    model: Model | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}  # It is laid out for this CPU; the summary is not.

    @property
    def n_effective(self) -> float:
        return self.tally.effective(self.settings.weight_kind)


def _check_same_columns(first: Fitted[Any, Any] | None, second: Fitted[Any, Any]) -> None:
    if first is not None and first.columns != second.columns:
        shown = [list(x.names) if x.names else x.count for x in (first.columns, second.columns)]
        raise ValueError(
            f"Cannot merge estimators whose columns differ: {shown[0]} and {shown[1]}."
        )


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, BaseEstimator) and type(first) is type(second):
        return _same(*(list(x.get_params(deep=False).values()) for x in (first, second)))
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first is second or bool(np.array_equal(first, second))


def _differences(first: Settings, second: Settings, names: Any) -> str:
    pairs = {name: (getattr(first, name), getattr(second, name)) for name in names}
    return ", ".join(
        f"{name} ({a!r} and {b!r})" for name, (a, b) in pairs.items() if not _same(a, b)
    )


class Estimator(BaseEstimator, Generic[S, Model]):  # type: ignore[misc]
    _summary_type: ClassVar[Any]
    _summary_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that shape the summary, and so cannot change between chunks."""

    _takes_flat: ClassVar[bool] = False
    """Whether a 1-D array is n samples of one variable."""

    _fitted: Fitted[S, Model]

    def _as_labels(self, y: Any) -> NDArray[Any] | None:
        """`y` as a flat array, or None if it is of no use."""
        return None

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
        X : array or data frame of shape (n_samples, n_features), or an iterator of them
            Models that are solved from moments also take a fitted `Moments`.
        y : array of shape (n_samples,), or the name of a column of `X`
            Class labels, for the estimators that use them.
        sample_weight : array of shape (n_samples,), or the name of a column of `X`
            Not negative; a row of weight zero is dropped.
        """
        fitted = self._absorb(None, X, y, sample_weight, streaming=is_stream(X))
        if fitted is None:
            raise ValueError("X is empty: it has 0 samples, while a minimum of 1 is required.")
        self._solved(fitted)
        self._fitted = fitted
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, given as to `fit`. The model is solved when a result is next read."""
        fitted = self._absorb(vars(self).get("_fitted"), X, y, sample_weight, streaming=True)
        if fitted is not None:
            self._fitted = fitted
        return self

    def merge(self, other: Self) -> Self:
        """Add the rows of `other`, which has the same settings and columns, and return self."""
        if type(other) is not type(self):
            raise TypeError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        settings = self._settings()
        if differences := _differences(settings, other._settings(), vars(settings)):
            raise ValueError(f"Cannot merge estimators whose settings differ: {differences}.")
        if other.__sklearn_is_fitted__():
            ours, theirs = vars(self).get("_fitted"), other._fitted
            self._check_continuation(ours, settings)
            self._check_continuation(theirs, settings)
            _check_same_columns(ours, theirs)
            self._check_settings(settings, theirs.columns)
            part = Fitted[S, Model](settings, theirs.columns, theirs.tally, theirs.summary)
            self._fitted = self._join(ours, part, streaming=True)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to an `.npz` file that `fastmlsp.load` opens."""
        fitted = self._state()
        content = {
            "estimator": type(self).__name__,
            "settings": vars(fitted.settings),
            "columns": fitted.columns._asdict(),
            "tally": fitted.tally._asdict(),
            "summary": fitted.summary.content(),
        }
        _archive.write(path, content)

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        estimator = cls(**content["settings"])
        settings, columns = estimator._settings(), Columns(**content["columns"])
        estimator._check_settings(settings, columns)
        summary = cls._summary_type.from_content(content["summary"])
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

    def _state(self) -> Fitted[S, Model]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} has seen no rows yet; call fit first."
            )
        return self._fitted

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
            if not fitted.tally.rows:
                raise ValueError(
                    f"No rows are left to fit: in all {fitted.tally.omitted}, sample_weight is "
                    "zero or a value is NaN or infinite."
                )
            fitted.model = self._solve(fitted)
        return fitted.model

    def _rows(self, X: Any) -> NDArray[Any]:
        """`X` as rows with the fitted columns."""
        return self._reader().queries(X, self._state().columns)

    def _refuse_non_finite(self, rows: NDArray[Any], suspects: Any, *, numeric: bool = True) -> Any:
        """Apply `nan_policy` to the query rows `suspects`; return which of them are not finite."""
        fitted, broken = self._state(), ~np.isfinite(rows[suspects]).all(axis=1)
        if broken.any() and (fitted.settings.nan_policy == "raise" or not numeric):
            problem = Chunk(rows, None, fitted.columns).describe_non_finite(suspects[broken][0], 0)
            remedy = (
                'For NaN in such rows, set nan_policy="omit".' if numeric else "No label fits it."
            )
            raise ValueError(f"{problem}. {remedy}")
        return broken

    def _reader(self) -> Reader:
        return Reader(type(self).__name__, self._takes_flat, self._as_labels)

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
        if fitted and names and (changed := _differences(fitted.settings, settings, names)):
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
            if y is not None or sample_weight is not None:
                raise ValueError(
                    f"Give y and sample_weight to the {type(X).__name__}, not with it."
                )
            given = X._state()
            _check_same_columns(fitted, given)
            self._check_settings(settings, given.columns)
            if settings.weight_kind == "auto":
                settings.weight_kind = given.settings.weight_kind
            part = Fitted[S, Model](
                settings,
                given.columns,
                given.tally,
                self._adopt(given.summary, settings, given.columns),
            )
            return self._join(fitted, part, streaming=streaming)
        rows_before, expected = 0, None if fitted is None else fitted.columns
        for chunk in self._reader().chunks(X, y, sample_weight, expected):
            if not rows_before:
                self._check_settings(settings, chunk.columns)
            part = self._fold(chunk, settings, rows_before)
            fitted = self._join(fitted, part, streaming=streaming)
            rows_before += len(chunk.rows)
        return fitted

    def _fold(self, chunk: Chunk, settings: Settings, rows_before: int) -> Fitted[S, Model]:
        """Summarise a chunk. Clean data is read once: the summary itself notices NaN."""
        used, summary = chunk, None
        if chunk.weights is None or 0 < chunk.weights.min() <= chunk.weights.max() < np.inf:
            with contextlib.suppress(NonFiniteError):
                summary = self._summarise(chunk, settings)
        if summary is None:
            kept = chunk.finite_rows()
            if settings.nan_policy == "raise" and not kept.all():
                problem = chunk.describe_non_finite(int(kept.argmin()), rows_before)
                raise ValueError(f'{problem}. To drop such rows, set nan_policy="omit".')
            if chunk.weights is not None:
                kept &= chunk.weights > 0
            used = chunk.subset(kept)
            summary = self._note_dropped(self._summarise(used, settings), chunk, kept)
        tally = Tally.of(len(used.rows), len(chunk.rows) - len(used.rows), used.weights)
        return Fitted(settings, chunk.columns, tally, summary)

    def _join(
        self, earlier: Fitted[S, Model] | None, later: Fitted[S, Model], *, streaming: bool
    ) -> Fitted[S, Model]:
        tally, summary = later.tally, later.summary
        if earlier is not None:
            tally, summary = earlier.tally.merged(tally), earlier.summary.merged(summary)
        if streaming:
            summary = self._within_budget(summary, later.settings, later.columns)
        return Fitted(later.settings, later.columns, tally, summary)
