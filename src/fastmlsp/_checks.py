"""Checks of arrays and arguments. Each error names the argument and the cause."""

import functools
import numbers
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]

_SHORT_ROW = 16


class NonFiniteError(ValueError):
    """A summary met NaN or infinity. The estimator then finds the row and applies its policy."""

    def __str__(self) -> str:
        """It reaches the user only if the rows are finite."""
        return "The sums of X or of its weights overflow float64; give them in smaller units."


def as_numbers(values: Any, name: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, without a copy if it already is one."""
    if type(values) is not np.ndarray:
        values = _as_array(values, name)
    kind = values.dtype.kind
    if kind in "fiub":
        return values
    if kind == "c" or (kind == "O" and any(isinstance(x, complex) for x in values.flat)):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if kind in "UST" or (kind == "O" and any(isinstance(x, str | bytes) for x in values.flat)):
        raise ValueError(f"{name} holds text; convert it to numbers first.")
    if kind == "O" and any(isinstance(x, np.datetime64 | np.timedelta64) for x in values.flat):
        raise ValueError(f"{name} holds times; convert it to numbers first.")
    if kind != "O":
        raise ValueError(f"{name} has dtype {values.dtype}; convert it to numbers first.")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{name} holds something that is not a number: {error}") from error


def _as_array(values: Any, name: str) -> NDArray[Any]:
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(values):
        raise TypeError(f"{name} is sparse, and dense data is required: use {name}.toarray().")
    if isinstance(values, list | tuple) and values and isinstance(values[0], np.ma.MaskedArray):
        values = np.ma.array(values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(values.data, name))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error


def as_rows(values: Any, name: str = "X") -> NDArray[Any]:
    """Return a real array of shape (rows, columns); a 1-D array is one column."""
    return shaped_as_rows(as_numbers(values, name), name)


def shaped_as_rows(array: NDArray[Any], name: str = "X") -> NDArray[Any]:
    if array.ndim > 2:
        raise ValueError(f"{name} must be (n_samples, n_features), but has shape {array.shape}.")
    if array.ndim < 2:
        return array.reshape(-1, 1)
    if array.shape[1] == 0:
        raise ValueError(
            f"{name} is empty: 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return array


def as_weights(values: Any, rows: int, name: str = "sample_weight") -> Floats:
    """Return one float per row. NaN and infinity are left to the caller's policy."""
    weights = as_numbers(values, name).astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {rows} rows.")
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        raise ValueError(f"{name} is negative in row {row}: {weights[row]}.")
    return weights


def checked_array(array: Any, *shape: int | None, dtype: Any = np.float64) -> Any:
    """An array from a file, which kernels will index unchecked. None stands for any length."""
    fits = (want in (None, have) for want, have in zip(shape, array.shape, strict=True))
    if array.dtype != dtype or not all(fits):
        raise ValueError(f"an array is {array.dtype} of shape {array.shape}")
    return array


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_flag(value: Any, name: str) -> None:
    """Any text, even "no", would pass for true."""
    if value not in (False, True):
        raise ValueError(f"{name} must be True or False, got {value!r}.")


def check_count(value: Any, name: str, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_real(value: Any, name: str, low: float, high: float) -> float:
    """Return `value`, which must lie in [low, high)."""
    if not isinstance(value, float | numbers.Real) or not low <= float(value) < high:
        raise ValueError(f"{name} must be a number in [{low:g}, {high:g}), got {value!r}.")
    return float(value)


def as_generator(random_state: Any) -> np.random.Generator:
    """Accept None, a seed, a `Generator` or a legacy `RandomState`, which is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state is no seed or generator: {error}") from error


def as_shares(values: Any, name: str) -> Floats:
    """Return numbers from 0 to 1, or NaN, as a flat array."""
    shares = as_numbers(values, name).astype(np.float64).reshape(-1)
    if (wrong := (shares < 0) | (shares > 1)).any():
        raise ValueError(f"{name} must be from 0 to 1, got {shares[wrong][0]}.")
    return shares


def as_ranges(ranges: Any, columns: int) -> list[Floats | None]:
    """Accept None, (low, high), or one of those for each column."""
    wrong = ValueError(
        f"range must be (low, high) or one such pair for each of the {columns} columns, "
        f"finite and with low < high; got {ranges!r}."
    )
    try:
        shared = ranges is None or (len(ranges) == 2 and all(np.isscalar(end) for end in ranges))
        given = [ranges] * columns if shared else list(ranges)
        pairs = [None if x is None else as_numbers(x, "range").astype(np.float64) for x in given]
    except TypeError, ValueError:
        raise wrong from None
    fits = (x is None or (x.shape == (2,) and -np.inf < x[0] < x[1] < np.inf) for x in pairs)
    if len(pairs) != columns or not all(fits):
        raise wrong
    return pairs


def finite_rows(rows: NDArray[Any]) -> NDArray[np.bool_]:
    finite = np.isfinite(rows)
    if finite.all():
        return np.ones(len(rows), np.bool_)
    if type(finite) is not np.ndarray or finite.shape[1] > _SHORT_ROW:
        return np.asarray(finite.all(axis=1))
    return functools.reduce(np.logical_and, finite.T)  # NumPy is slow to reduce along short rows.


def missing_labels(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row of y, whether something is missing."""
    if isinstance(labels, np.ma.MaskedArray):
        return np.ma.getmaskarray(labels) | missing_labels(labels.data)
    if labels.dtype.kind in "fmM":
        return ~np.isfinite(labels).all(axis=tuple(range(1, labels.ndim)))
    if labels.dtype.kind != "O":
        return np.zeros(len(labels), np.bool_)
    # NaN and pandas' NA are the values that do not equal themselves.
    return np.array(
        [x is None or not ((same := x == x) is True or same is np.True_) for x in labels], np.bool_
    )


def input_epsilon(rows: NDArray[Any]) -> float:
    """The relative rounding of the values, once they are doubles."""
    narrow = rows.dtype.kind == "f" and rows.itemsize < 8
    return float(np.finfo(rows.dtype).eps) if narrow else 2.0**-52


def by_label(values: Any) -> Any:
    """A pandas series or frame with labels of its own as a mapping, so it is not read by position."""
    if not hasattr(values, "to_dict") or list(getattr(values, "index", ())) in (
        [],
        list(range(len(values))),
    ):
        return values
    return values.to_dict("index") if values.ndim == 2 else values.to_dict()


def as_priors(priors: Any, classes: Any, name: str = "priors") -> Floats:
    """Accept one share for each class in order, or a mapping from labels; they must sum to one."""
    classes = np.asarray(classes).tolist()
    if isinstance(priors := by_label(priors), Mapping):
        if missing := [label for label in classes if label not in priors]:
            raise ValueError(f"{name} has no entry for the class {missing[0]!r} of {classes}.")
        total, priors = sum(priors.values()), [priors[label] for label in classes]
    else:
        total = None
    shares = as_numbers(priors, name).astype(np.float64)
    if shares.shape != (len(classes),):
        raise ValueError(f"{name} has shape {shares.shape}, but there are {len(classes)} classes.")
    if not (shares >= 0).all() or not abs((total or shares.sum()) - 1) < 1e-5 or not shares.any():
        raise ValueError(f"{name} must not be negative and must sum to 1, got {shares.tolist()}.")
    return shares / shares.sum()


def check_share(value: Any, name: str) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}.")
