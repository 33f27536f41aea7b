"""Per-row results that come back as the rows came: in chunks, lazily, or on a GPU."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, Concatenate

import numpy as np

from fastmlsp._compute.cuda.arrays import is_on_device, like, on_device_of, wrap
from fastmlsp._progress import Progress
from fastmlsp._sources import partitions
from fastmlsp._sources.kinds import is_chunked, is_dask
from fastmlsp._sources.tables import Table


def each_chunk(items: Iterator[Any], call: Callable[[Any], Any]) -> Iterator[Any]:
    done = 0
    with Progress("rows", at_once=True) as progress:
        for item in items:
            try:
                result = call(item)
            except ValueError as error:
                start = (
                    item.place.of_row(0)
                    if isinstance(item, Table) and item.place
                    else f"row {done}"
                )
                raise ValueError(f"In the chunk that starts at {start}: {error}") from error
            yield result
            progress.reach(done := done + len(item))


def over_chunks[**Rest](
    method: Callable[Concatenate[Any, Any, Rest], Any],
) -> Callable[Concatenate[Any, Any, Rest], Any]:
    """Let a method of rows yield chunks for a scan or an iterator, and stay lazy for Dask."""

    @functools.wraps(method)
    def wrapper(self: Any, X: Any, *arguments: Rest.args, **named: Rest.kwargs) -> Any:
        if type(X) is not np.ndarray and is_on_device(X):
            with on_device_of(X):
                return like(method(self, wrap(X), *arguments, **named), X)
        if type(X) is np.ndarray or not is_chunked(X):
            return method(self, X, *arguments, **named)
        if is_dask(X):
            return partitions.mapped(self, method.__name__, X, arguments, named)
        self._model()
        model = copy.copy(self)  # Later fits must not reach the chunks that are still to come.
        return each_chunk(
            self._query_items(X), lambda item: wrapper(model, item, *arguments, **named)
        )

    return wrapper  # type: ignore[return-value]
