"""Ranking densities on held-out data."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._compute.extents import extremes
from fastmlsp._compute.scatter import moments
from fastmlsp._extras import require
from fastmlsp._sources.kinds import is_dask, is_one_shot

_SQUARABLE = 1e100


class Score(NamedTuple):
    name: Any
    """The model's key, or its position in the list."""
    model: Any
    log_likelihood: float
    """The mean over the rows; -inf if any has zero density."""
    stderr: float
    """The standard error of that mean."""
    gap_stderr: float
    """The standard error of the gap to the best model, row by row, which is usually smaller."""
    n_zero: int
    """The number of rows of zero density."""


def _mean_and_stderr(values: Floats) -> tuple[float, float]:
    if not math.isfinite(largest := float(np.abs(extremes(values)).max())):
        return -math.inf, math.nan
    unit = largest if largest > _SQUARABLE else 1.0
    (count,), mean, squares = moments((values if unit == 1 else values / unit)[:, None], None)
    variance = squares.item() / count / (count - 1 or math.nan)
    return unit * mean[0, 0, 0].item(), unit * math.sqrt(variance)


def _all_logs(models: list[Any], X: Any) -> list[Any]:
    results = [model.logpdf(X) for model in models]
    if is_dask(X):  # Computed apart, a shuffle would give each model the rows in another order.
        return list(require("dask", "dask").compute(*results))
    return [
        np.concatenate([[], *x]) if is_one_shot(x) else np.atleast_1d(np.asarray(x))
        for x in results
    ]


def compare(models: Any, X: Any) -> list[Score]:
    """Rank fitted densities, a list or a mapping of them, by log-likelihood on `X`, best first."""
    named = dict(models if isinstance(models, Mapping) else enumerate(models))
    if len({model._is_discrete for model in named.values()}) != 1:
        raise ValueError("models must be all probability masses or all densities, and not empty.")
    if is_one_shot(X):
        raise ValueError("compare reads X once for each model, which an iterator does not allow.")
    logs = dict(zip(named, _all_logs(list(named.values()), X), strict=True))
    for values in logs.values():
        if not len(values) or np.isnan(values).any():
            raise ValueError("X must have rows, and none with NaN.")
    zeros = {name: np.count_nonzero(np.isinf(values)) for name, values in logs.items()}
    totals = {
        name: ((x[np.isfinite(x)] if zeros[name] else x) / len(x)).sum() for name, x in logs.items()
    }
    ranked = sorted(named, key=lambda name: (zeros[name], -totals[name]))
    with np.errstate(invalid="ignore"):
        gaps = {name: _mean_and_stderr(logs[name] - logs[ranked[0]])[1] for name in ranked}
    return [
        Score(name, named[name], *_mean_and_stderr(logs[name]), gaps[name], int(zeros[name]))
        for name in ranked
    ]
