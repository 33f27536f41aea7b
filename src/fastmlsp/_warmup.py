"""Compiling ahead of time."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import fastmlsp
from fastmlsp._checks import Floats
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._compute.scatter import moments
from fastmlsp._progress import Progress
from fastmlsp._solvers.mixture import KERNELS


def _layouts(X: Floats) -> Iterator[Any]:
    """Kernels are compiled for each of these; other types are converted on the way."""
    for dtype in (np.float64, np.float32):
        yield from (
            X.astype(dtype),
            X.astype(dtype, "F"),
            np.repeat(X, 2, axis=1).astype(dtype)[:, ::2],
        )


def _linear_models(X: Any, y: Any, weights: Any) -> None:
    labels = (y > 0).astype(int)
    fastmlsp.PCA().fit(X, None, weights).transform(X)
    fastmlsp.BayesClassifier().fit(X, labels, weights).predict_proba(X)
    fastmlsp.LogisticRegression().fit(X, labels, weights)
    fastmlsp.LeastSquares(fit_intercept=False).fit(X, y, weights).predict(X, return_std=True)
    streams: list[Any] = [(fastmlsp.LeastSquares(), y[:2]), (fastmlsp.Moments(), None)]
    for stream, targets in streams:
        for _ in range(2):
            stream.partial_fit(X[:2], targets, None if weights is None else weights[:2])
        stream._model()


def _separate_columns(X: Any, y: Any, weights: Any) -> None:
    """As Arrow and Polars tables and files have them."""
    columns = ColumnSet(list(X.T))
    moments(columns, weights)
    moments(columns, weights, targets=y[:, None])


def _decisions(X: Floats) -> None:
    for dtype in (np.float64, np.float32):
        fastmlsp.Bernoulli().fit((X > 0).astype(dtype))
    for shares, loss in itertools.product(_layouts(np.full((3, 2), 0.5)), (None, np.eye(2))):
        fastmlsp.decide(shares, loss)
        fastmlsp.adjust_priors(shares, [0.5, 0.5], [0.1, 0.9])
    fastmlsp.BayesClassifier(fastmlsp.Histogram(4)).fit(X[:, :2], X[:, 0] > 0).predict(X[:, :2])


def _histograms(X: Any, weights: Any) -> None:
    fastmlsp.Histogram(8).fit(X, None, weights).logpdf(X)
    for bins in (8, [np.array([-1.0, 0.0, 3.0])] * X.shape[1]):
        fastmlsp.histogramdd(X, bins, weights=weights)
    for own in (weights, None if weights is None else weights.astype(X.dtype)):
        fastmlsp.histogram(X[:, 0], weights=own)


def _pair_sums(X: Floats, kernel: str) -> None:
    for rows in (X[:50], X):
        model = fastmlsp.KernelDensity(0.02, kernel, rtol=0).fit(rows)
        model.logpdf(np.vstack([rows, rows * 1e4]))
        model.loo_logpdf()
    if X.shape[1] == 1:
        model.quantile(0.5)


def _grids(X: Floats, kernel: str) -> None:
    for rows in (X[:500], X) if X.shape[1] < 3 else (X[:500],):
        for weights in (None, np.abs(rows[:, 0])):
            fastmlsp.KernelDensity(0.5, kernel).fit(rows, None, weights).grid()


def _transforms(X: Floats, weights: Any) -> None:
    for rtol in (1e-3, 1e-6, 1e-10):
        model = fastmlsp.KernelDensity(0.5, rtol=rtol).fit(X, None, weights)
        if X.shape[1] < 3:
            model.grid(range=(-20, 20))
        model.logpdf(X)
        model.loo_logpdf()
    fastmlsp.KernelDensity().fit(X**3, None, weights)
    fastmlsp.KernelDensity().fit(X, None, weights).grid(range=(-6, 6))
    fastmlsp.KernelDensity(3.0, max_memory=2**19).partial_fit(X, None, weights).logpdf(X[:9])
    for degree, rows in itertools.product((0, 1), (slice(50), slice(None))):
        for bandwidth in ("auto", 0.02, 0.5):
            own = None if weights is None else weights[rows]
            fastmlsp.KernelRegression(bandwidth, degree).fit(
                X[rows], np.sin(X[rows, 0]), own
            ).predict(X * 3)


def warmup() -> None:
    """Compile the CPU kernels for the usual types, layouts and tolerances, into the cache on disk.

    It takes some minutes. Later processes on the same kind of CPU then start without compiling.
    """
    rng = np.random.default_rng(0)
    X, y, shares = rng.normal(size=(100_000, 8)), rng.normal(size=100_000), rng.random(100_000)
    steps: list[tuple[Any, ...]] = [(_decisions, X)]
    for weights in (None, shares):
        steps += [(_linear_models, rows, y, weights) for rows in _layouts(X)]
        steps += [
            (_separate_columns, X.astype(kind), y, weights) for kind in (np.float64, np.float32)
        ]
        for d in (1, 2, 3):
            steps += [
                (_histograms, X[:, :d].astype(kind), weights) for kind in (np.float64, np.float32)
            ]
            steps += [(_transforms, X[:, :d], weights)]
    steps += [(_pair_sums, X[:20_000, :d], kernel) for kernel in KERNELS for d in (1, 2)]
    steps += [(_pair_sums, X[:2000] / 100, "gaussian")]
    steps += [(_grids, X[:, :d], kernel) for kernel in KERNELS for d in (1, 2, 3)]
    with fastmlsp.config(device="cpu"), Progress("steps", len(steps), at_once=True) as progress:
        for done, (function, *arguments) in enumerate(steps, 1):
            function(*arguments)
            progress.reach(done)
