"""Dask collections: each partition is worked on where it lies."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlsp._config import config, setting
from fastmlsp._sources.chunks import Place

FAN_IN = 8
"""Summaries that one task merges."""


def _on_one_core(device: str, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """Dask already runs a task on each core."""
    with config(threads=1, progress=False, device=device):
        return function(*arguments, **named)


def _task(function: Callable[..., Any], name: str) -> Any:
    import dask

    call = functools.partial(_on_one_core, setting("device"), function)
    call.__name__ = f"fastmlsp-{name}"  # type: ignore[attr-defined]
    return dask.delayed(call, pure=False)


def _split(X: Any, *, alone: bool) -> tuple[list[Any], list[float]]:
    """The partitions of whole rows, and their lengths, which are NaN where unknown."""
    if not hasattr(type(X), "chunks"):
        # Optimised apart, two parts of one frame get their own shuffles and partitions.
        parts = X.to_delayed(optimize_graph=alone)
        return parts, [math.nan] * len(parts)
    if X.ndim not in (1, 2):
        raise ValueError(f"X must be (n_samples, n_features), but has shape {X.shape}.")
    whole_rows = X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
    return whole_rows.to_delayed().ravel().tolist(), list(X.chunks[0])


def _alongside(values: Any, lengths: list[float], argument: str) -> list[Any]:
    """Split y or the weights as X is."""
    is_known = not math.isnan(rows := sum(lengths))
    if not hasattr(type(values), "__dask_graph__"):
        if not is_known:
            raise ValueError(
                f"X has partitions of unknown length, so {argument} must be a column name or a "
                "Dask collection with the same partitions."
            )
        import dask.array

        values = dask.array.from_array(np.asanyarray(values), chunks=-1)
    if is_known and hasattr(type(values), "chunks") and not math.isnan(values.shape[0]):
        if len(values) != rows:
            raise ValueError(f"{argument} has {len(values)} rows, but X has {rows}.")
        values = values.rechunk({0: tuple(lengths)})
    if len(parts := _split(values, alone=False)[0]) != len(lengths):
        raise ValueError(f"{argument} has {len(parts)} partitions, but X has {len(lengths)}.")
    return parts


def _shuffles(parts: list[Any]) -> set[Any]:
    """The scratch stores of Dask's shuffles on disk, which keep rows in the order of arrival."""
    return {key for key in parts[0].dask if str(key).startswith("('zpartd-")}


def _joined(join: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return functools.reduce(join, [part for part in parts if part is not None], None)


def _of_partition(of_part: Callable[..., Any], X: Any, y: Any, weights: Any, *place: Any) -> Any:
    return of_part(X, y, weights, place=Place(*place))


def reduced(
    X: Any, y: Any, weights: Any, named_by: Callable[[Any], Any], of_part: Callable[..., Any],
    join: Callable[[Any, Any], Any],
) -> Any:  # fmt: skip
    """Join `of_part` of each partition, in order, in a tree."""
    given = {"y": y, "sample_weight": weights}
    apart = [name for name, x in given.items() if not (x is None or np.isscalar(x) or named_by(x))]
    parts, lengths = _split(X, alone=not apart)
    beside = [
        _alongside(x, lengths, name) if name in apart else [x] * len(parts)
        for name, x in given.items()
    ]
    for (name, x), own in zip(given.items(), beside, strict=True):
        has_array = any(hasattr(type(z), "__array_function__") for z in (X, x))
        if name in apart and has_array and _shuffles(own) != _shuffles(parts):
            raise ValueError(
                f"Dask shuffles X and {name} separately, so their rows may not match. Give {name} "
                "as a column name or a series, or persist the shuffled frame first."
            )
    starts = np.cumsum([0, *lengths]).tolist()
    summarise = _task(functools.partial(_of_partition, of_part), "summarise")
    merge = _task(functools.partial(_joined, join), "merge")
    level = [
        summarise(*arguments, *((0, f"partition {k}") if math.isnan(start) else (int(start),)))
        for k, (start, *arguments) in enumerate(zip(starts, parts, *beside, strict=False))
    ]
    while len(level) > 1:
        level = [merge(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
    return level[0].compute()


def _call(name: str, arguments: Any, named: Any, model: Any, part: Any) -> Any:
    result = getattr(model, name)(part, *arguments, **named)
    return np.asarray(result) if hasattr(result, "columns") else result  # After `set_output`.


def mapped(model: Any, name: str, X: Any, arguments: Any, named: Any) -> Any:
    """The lazy array, or tuple of them, of a method's results on each partition."""
    import dask.array

    call = functools.partial(_call, name, arguments, named)
    # Calling it on no rows shows the results' shapes and types, and any wrong column at once.
    is_array = hasattr(type(X), "chunks")
    example = call(model, np.empty((0, model.n_features_in_)) if is_array else X._meta)
    if is_array and (X.shape[1:] or (1,)) != (model.n_features_in_,):
        call(model, np.zeros((1, *X.shape[1:])))
    parts, lengths = _split(X, alone=True)
    shared = dask.delayed(copy.copy(model), traverse=False, pure=False)
    task = _task(call, name)
    results = [task(shared, part) for part in parts]

    def stacked(pieces: list[Any], like: Any) -> Any:
        blocks = [
            dask.array.from_delayed(piece, (length, *like.shape[1:]), meta=like)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
        return dask.array.concatenate(blocks)

    if not isinstance(example, tuple):
        return stacked(results, example)
    return tuple(stacked([x[k] for x in results], like) for k, like in enumerate(example))
