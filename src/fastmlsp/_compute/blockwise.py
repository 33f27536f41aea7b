"""NumPy's and SciPy's work on each value, in blocks that stay in cache and share the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute import pool

_TASK_VALUES = 1 << 15
_LEAST_DRAWN_ROWS = 1 << 8


def mapped(function: Callable[[Floats], Floats], values: NDArray[Any]) -> Floats:
    """`function` of flat values, which it gets in blocks of doubles and must not change."""
    out = np.empty(len(values))

    def fill(span: tuple[int, int]) -> None:
        out[slice(*span)] = function(values[slice(*span)].astype(np.float64, copy=False))

    pool.run(fill, pool.spans(len(values), _TASK_VALUES))
    return out


def drawn(
    draw: Callable[[int, np.random.Generator], NDArray[Any]], count: int, columns: int,
    rng: np.random.Generator,
) -> Floats:  # fmt: skip
    """`count` rows. Each block has its own stream from `rng`, so threads do not change them."""
    out = np.empty((count, columns))
    spans = pool.spans(count, max(2 * _TASK_VALUES // columns, _LEAST_DRAWN_ROWS))
    seed = np.random.SeedSequence(rng.integers(2**32, size=4)) if len(spans) > 1 else None
    streams = [rng] * len(spans) if seed is None else seed.spawn(len(spans))

    def fill(k: int) -> None:
        start, stop = spans[k]
        out[start:stop] = draw(stop - start, np.random.default_rng(streams[k]))

    pool.run(fill, range(len(spans)))
    return out


def tabulated(function: Callable[[Floats], Floats], wholes: Floats) -> Floats:
    """A slow `function` of whole numbers, which is called once for each if they repeat."""
    low, high = float(wholes.min(initial=np.inf)), float(wholes.max(initial=-np.inf))
    if not 0 <= high - low < wholes.size / 2:
        return function(wholes)
    return function(low + np.arange(high - low + 1)).take((wholes - low).astype(np.intp), axis=0)
