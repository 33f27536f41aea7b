"""Parquet and `.npy` files, with the interface of `TextFile`."""

import contextlib
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastmlsp._checks import as_rows
from fastmlsp._extras import require
from fastmlsp._sources.tables import rows_per_chunk


class ParquetFile:
    is_named = True

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self._threads = path, threads
        self._arrow = require("pyarrow", "files")
        with self._opened() as file:
            schema = file.schema_arrow
        self._fields = schema.names
        self.names = [name.strip() for name in schema.names]
        # What pandas saved as its index labels the rows; it is no column of the frame.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.unlisted = [k for k, name in enumerate(schema.names) if name in index]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "files")
        try:
            # With the defaults, memory grows with the file. Pages bypass so small a buffer.
            with parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=1 << 14) as file:
                yield file
        except (self._arrow.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} cannot be read as Parquet: {error}") from error

    def read(self, places: list[int], labels: dict[int, bool], start: int) -> Iterator[Any]:
        fields = [self._fields[k] for k in places]
        with self._opened() as file:
            groups = list(range(file.num_row_groups))
            while groups and start >= (rows := file.metadata.row_group(groups[0]).num_rows):
                start, groups = start - rows, groups[1:]
            batches = file.iter_batches(
                rows_per_chunk(len(places)), groups, fields, self._threads > 1
            )
            for batch in batches if groups else ():
                yield (
                    self._arrow.Table.from_batches([batch])
                    .select(fields)
                    .slice(min(start, len(batch)))
                )
                start = max(0, start - len(batch))


class ArrayFile:
    is_named = False
    unlisted = ()

    def __init__(self, path: Path) -> None:
        self.path = path
        self._length, columns = self._mapped().shape
        self.names = list(map(str, range(columns)))

    def _mapped(self) -> Any:
        try:
            return as_rows(np.lib.format.open_memmap(self.path, "r"), "it")
        except ValueError as error:
            raise ValueError(
                f"{self.path} cannot be read as an array of numbers: {error}"
            ) from error

    def read(self, places: list[int], labels: dict[int, bool], start: int) -> Iterator[Any]:
        step, is_whole = rows_per_chunk(len(self.names)), places == list(range(len(self.names)))
        for first in range(start, self._length, step):
            # A map that stayed open would keep every page that it has read.
            rows = self._mapped()[first : first + step]
            down, across = (max(1, mmap.PAGESIZE // stride) for stride in rows.strides)
            rows[::down, ::across].copy()  # Fetches the pages here, ahead of the work on them.
            yield np.asarray(rows) if is_whole else rows[:, places]
