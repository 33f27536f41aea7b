"""Joining the small chunks of a stream, each of which would cost more than its rows."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmlsp._compute.copying import assign
from fastmlsp._sources.chunks import Chunk

_SMALL_VALUES = 1 << 16
_BATCH_VALUES = 1 << 18


def _form(chunk: Chunk) -> Any:
    """What chunks must share to be joined; None for one that is not worth it."""
    if type(chunk.rows) is not np.ndarray or chunk.rows.size > _SMALL_VALUES or chunk.place.within:
        return None
    # The types of objects may differ between chunks, and a copy would lose a mask.
    if chunk.y is not None and (chunk.y.dtype.hasobject or np.ma.is_masked(chunk.y)):
        return None
    arrays = (chunk.rows, chunk.y, chunk.weights)
    kinds = [None if x is None else (x.dtype, x.shape[1:]) for x in arrays]
    return chunk.columns, chunk.y_names, kinds


class _Batch:
    """It copies each chunk at once, since a source may fill the same buffer again."""

    def __init__(self, first: Chunk) -> None:
        self._first, self.form, self._count = first, _form(first), 0
        self._capacity = _BATCH_VALUES // max(x[:1].size for x in self._arrays_of(first).values())
        self._arrays: dict[str, Any] = {
            name: np.empty((max(self._capacity, len(x)), *x.shape[1:]), x.dtype)
            for name, x in self._arrays_of(first).items()
        }

    @staticmethod
    def _arrays_of(chunk: Chunk) -> dict[str, Any]:
        arrays = {"rows": chunk.rows, "y": chunk.y, "weights": chunk.weights}
        return {name: x for name, x in arrays.items() if x is not None}

    def has_room(self, chunk: Chunk) -> bool:
        return self._count + len(chunk.rows) <= self._capacity

    def add(self, chunk: Chunk) -> None:
        for name, array in self._arrays.items():
            assign(array[self._count : self._count + len(chunk.rows)], getattr(chunk, name))
        self._count += len(chunk.rows)

    def chunk(self) -> Chunk:
        return self._first._replace(**{name: x[: self._count] for name, x in self._arrays.items()})


def batched(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    yield from itertools.islice(chunks, 1)  # A wrong setting then fails at once.
    batch = None
    for chunk in chunks:
        form = _form(chunk)
        if batch and not (batch.form == form and batch.has_room(chunk)):
            yield batch.chunk()
            batch = None
        if form is None:
            yield chunk
        else:
            (batch := batch or _Batch(chunk)).add(chunk)
    if batch:
        yield batch.chunk()
