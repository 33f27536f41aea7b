"""Files as a lazy source of chunks, which can be read again and again."""

import codecs
import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastmlsp._checks import check_choice, check_count
from fastmlsp._config import setting
from fastmlsp._sources.binary_files import ArrayFile, ParquetFile
from fastmlsp._sources.chunks import Place
from fastmlsp._sources.database import borrowed_database
from fastmlsp._sources.missing_codes import without_codes
from fastmlsp._sources.paths import files_of
from fastmlsp._sources.tables import Table, frame_of
from fastmlsp._sources.text_file import TextFile
from fastmlsp._sources.text_options import NA_VALUES, TextOptions

type File = TextFile | ParquetFile | ArrayFile


# DuckDB refuses the few characters in which Windows' code page differs from Latin-1.
_ENCODINGS = {
    "utf-8": "utf-8", "utf-8-sig": "utf-8", "ascii": "utf-8", "utf-16": "utf-16",
    "iso8859-1": "latin-1", "cp1252": "latin-1",
}  # fmt: skip


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _matches(name: str, names: Sequence[str]) -> list[int]:
    """The places of `name`, or failing that of names that differ in case and spacing alone."""
    exact = [k for k, other in enumerate(names) if other == name]
    return exact or [k for k, other in enumerate(names) if _folded(other) == _folded(name)]


def _place_of(column: str | int, file: File) -> int:
    if isinstance(column, str):
        places = _matches(column, file.names)
    else:
        places = [column % len(file.names)] if -len(file.names) <= column < len(file.names) else []
    if len(places) == 1:
        return places[0]
    if places:
        raise ValueError(f"{file.path} has more than one column named {column!r}.")
    known = f"its columns are {list(file.names)}" if file.is_named else "it has no header"
    hint = " Lines above the header need skip=." * isinstance(file, TextFile)
    raise ValueError(f"{file.path} has no column {column!r}: {known}.{hint}")


def _read_ahead(items: Iterator[Table], resources: contextlib.ExitStack) -> Iterator[Table]:
    """Read the next chunk while the caller works on this one."""
    with resources, ThreadPoolExecutor(1, "fastmlsp-reader") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


@dataclass(frozen=True)
class Scan:
    """What `scan` returns. Iterating over it gives Arrow tables, or arrays for `.npy` files."""

    paths: tuple[Path, ...]
    columns: tuple[str | int, ...] | None
    options: TextOptions

    def __iter__(self) -> Iterator[Any]:
        for table in self.tables(None, (), None):
            data = table.data
            yield np.array(data) if isinstance(data, np.ndarray) else data.to_native()

    def tables(
        self, expected: Sequence[str] | None, beside: Sequence[str], labels: Sequence[str] | None, *,
        only: bool = False, start: tuple[int, int] = (0, 0),
    ) -> Iterator[Table]:  # fmt: skip
        """Yield chunks from `start`, a file and a row, with the columns `beside` as well.

        Columns are spelled as in `expected`, and with `only` no others are read. All are numbers
        but the `labels`; None allows text in any.
        """
        threads = setting("threads")
        borrowed = contextlib.ExitStack()
        database = functools.cache(lambda: borrowed.enter_context(borrowed_database(threads)))

        def opened(path: Path) -> File:
            if (suffix := path.suffix.lower()) == ".npy":
                return ArrayFile(path)
            if suffix in (".parquet", ".parq", ".pq"):
                return ParquetFile(path, threads)
            return TextFile(path, self.options, database())

        def read() -> Iterator[Table]:
            first = opened(self.paths[0])
            names = self._names(first, expected or (), beside, only=only)
            for number in range(start[0], len(self.paths)):
                file = opened(self.paths[number]) if number else first
                places = [_place_of(name, file) for name in names]
                if number:
                    self._check_shard(file, first, places, only=only and bool(expected))
                text = [_place_of(x, file) for x in self.options.text if labels != ()]
                any_type = {
                    k: k in text
                    for k, x in zip(places, names, strict=True)
                    if labels is None or x in labels
                }
                row = start[1] if number == start[0] else 0
                for data in file.read(places, any_type, row):
                    data = without_codes(data, self.options)
                    if not isinstance(data, np.ndarray):
                        data = frame_of(data.rename_columns(names))
                    if len(data):
                        yield Table(
                            data, tuple(names), file.is_named, Place(row, str(file.path)), number
                        )
                    row += len(data)

        return _read_ahead(read(), borrowed)

    def _names(
        self, file: File, expected: Sequence[str], beside: Sequence[str], *, only: bool
    ) -> list[str]:
        spellings = {_place_of(name, file): name for name in beside}
        chosen: Iterable[str | int] | None = self.columns
        if chosen is None and only and expected and file.is_named:
            chosen = expected
        if chosen is None:
            chosen = [k for k in range(len(file.names)) if k not in file.unlisted]
        names = {}
        for column in chosen:
            place = _place_of(column, file)
            name = column if isinstance(column, str) else file.names[place]
            if not name:
                raise ValueError(
                    f"{file.path}: column {place} has no name; it may number the rows. Choose the "
                    "columns with columns=, or give skip= for the lines above the header."
                )
            fitted = _matches(name, expected) if file.is_named else []
            names[place] = expected[fitted[0]] if len(fitted) == 1 else name
        return list((names | spellings).values())

    def _check_shard(self, file: File, first: File, places: list[int], *, only: bool) -> None:
        if file.is_named != first.is_named:
            raise ValueError(f"Of {first.path} and {file.path}, only one has column names.")
        further = set(range(len(file.names))).difference(places, file.unlisted)
        if further and self.columns is None and not only:
            raise ValueError(
                f"{file.path} has the column {file.names[min(further)]!r}, which {first.path} "
                "lacks. Choose the columns with columns=."
            )


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str | int | os.PathLike) else tuple(values)


def scan(
    path: Any,
    columns: Any = None,
    *,
    delimiter: str | None = None,
    decimal: str = ".",
    header: Any = None,
    skip: int = 0,
    encoding: str = "utf-8",
    na_values: Any = NA_VALUES,
    text: Any = (),
    quote: str | None = None,
) -> Scan:
    """Return a lazy source over local CSV, TSV, Parquet and `.npy` files, for any estimator.

    Parameters
    ----------
    path : path, glob pattern, or a list of them
        Text may be compressed as `.gz` or `.zst`. Files are aligned by column name.
    columns : list of names or positions, optional
        The columns to use; by default all. Those that `y` or `sample_weight` name are read too.
    delimiter : str, optional
        By default comma, semicolon, tab or bar, whichever fits.
    decimal : str
        "." or ",".
    header : bool or list of names, optional
        Whether the first line has names. A list names the columns of a file that has no header.
    skip : int
        Lines to pass over at the start of each file.
    encoding : str
        "utf-8", "utf-16" or "latin-1".
    na_values : list of str or numbers
        What means a missing value, besides an empty field. A number is matched by value, in any file.
    text : list of names
        Columns of labels to read as text even if they start with numbers.
    quote : str, optional
        The mark around fields, or "" for none. By default it is the double quote, and a quoted field
        whose lines look like rows is an error.
    """
    paths = tuple(file for pattern in _as_tuple(path) for file in files_of(pattern))
    if not paths:
        raise ValueError("scan needs at least one file.")
    if len({file.resolve() for file in paths}) < len(paths):
        raise ValueError("A file is given more than once, so its rows would count twice.")
    chosen = None if columns is None else _as_tuple(columns)
    if chosen is not None and not 0 < len(chosen) == len(set(chosen)):
        raise ValueError(f"columns must name one or more distinct columns, got {columns!r}.")
    check_choice(decimal, "decimal", (".", ","))
    if quote is not None:
        check_choice(quote, "quote", ('"', "'", ""))
    encoding = _ENCODINGS.get(codecs.lookup(encoding).name, encoding)
    check_choice(encoding, "encoding", ("utf-8", "utf-16", "latin-1"))
    if header is not None and not isinstance(header, bool):
        header = _as_tuple(header)
        if not all(isinstance(name, str) for name in header):
            raise ValueError(f"header must be True, False or a list of names, got {header[0]!r}.")
    missing = tuple(map(str, _as_tuple(na_values)))
    skip, text = check_count(skip, "skip"), _as_tuple(text)
    options = TextOptions(delimiter, decimal, header, skip, encoding, missing, text, quote)
    return Scan(paths, chosen, options)
