"""Delimited text, through DuckDB. Its defaults change data without a word, so all are set here."""

import contextlib
import functools
import glob
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastmlsp._extras import require
from fastmlsp._sources.header import is_header
from fastmlsp._sources.stray_quotes import LineCounter, swallowed_row
from fastmlsp._sources.tables import rows_per_chunk
from fastmlsp._sources.text_options import TextOptions, as_number, explained

_NO_DELIMITER = "\x1f"
_PEEKING = {"nullstr": [""], "buffer_size": 1 << 22}
_SNIFFED_ROWS = 2048


class TextFile:
    def __init__(self, path: Path, options: TextOptions, database: Any) -> None:
        self.path, self._options, self._database = path, options, database
        self._duckdb, self._arrow = require("duckdb", "files"), require("pyarrow", "files")
        self._pattern, self._skip = glob.escape(str(path)), options.skip
        self._queries = itertools.count()
        self._quote = '"' if options.quote is None else options.quote
        pads = ("",) if options.delimiter == " " else ("", " ")
        self._missing = [pad + value for value in ("", *options.na_values) for pad in pads]
        self.names: Sequence[str] = ()
        self.unlisted: Sequence[int] = ()
        """Columns that a delimiter at the end of each line makes."""
        with self._connection() as connection:
            if path.suffix.lower() == ".zst":  # DuckDB takes a cut one for a shorter file.
                with self._arrow.input_stream(path, "zstd") as stream:
                    while stream.read_buffer(1 << 22):
                        pass
            self._inspect(connection)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            with self._database.cursor() as connection:
                connection.execute("SET enable_progress_bar = false")
                # With less, its threads wait while a chunk is handed over.
                connection.execute("SET streaming_buffer_size = '16MB'")
                yield connection
        except (self._duckdb.Error, OSError, self._arrow.ArrowException) as error:
            raise ValueError(explained(str(error), self.path, self.names, self._options)) from error

    def _table(self, connection: Any, function: str, own: dict[str, Any]) -> Any:
        """A lazy relation. The path and the options reach it as variables, never as SQL."""
        options = {
            "hive_partitioning": False,
            "skip": self._skip,
            "comment": "",
            "quote": self._quote,
            "escape": self._quote,
            "encoding": self._options.encoding,
            "decimal_separator": self._options.decimal,
            "nullstr": self._missing,
        } | own
        variable = f"options{next(self._queries)}"
        connection.execute(
            f"SET VARIABLE {variable} = ?", [options | {"path": self._pattern}]
        ).fetchall()
        keywords = ", ".join(f"{name} = getvariable('{variable}')['{name}']" for name in options)
        return connection.sql(f"FROM {function}(getvariable('{variable}')['path'], {keywords})")

    def _rows(self, connection: Any, types: Sequence[str], **changes: Any) -> Any:
        """The columns are c0, c1 and so on, so that no name from the file becomes SQL."""
        options = {
            "columns": {f"c{k}": kind for k, kind in enumerate(types)},
            "auto_detect": False,
            "strict_mode": True,
            "header": False,
            "delim": self._delimiter,
        }
        return self._table(connection, "read_csv", options | changes)

    def _sniff(self, connection: Any, given: str | None) -> tuple[str, list[str]]:
        """The delimiter, and the type of each column below the first line."""
        options = {
            "header": True,
            "ignore_errors": True,  # A ragged row must not sway the choice. Reading will name it.
            "buffer_size": _PEEKING["buffer_size"],
            "sample_size": _SNIFFED_ROWS,
            "auto_type_candidates": ["BOOLEAN", "DOUBLE", "VARCHAR"],
        } | ({"delim": given} if given else {})
        sniffed = self._table(connection, "sniff_csv", options).select("Delimiter, Columns")
        ((delimiter, found),) = sniffed.fetchall()
        return delimiter, [column["type"] for column in found]

    def _inspect(self, connection: Any) -> None:
        options, self._delimiter = self._options, _NO_DELIMITER
        # DuckDB would take a blank first line for the header.
        unquoted = {"quote": "", "escape": "", "strict_mode": False}
        lines = self._rows(connection, ["VARCHAR"], **unquoted, **_PEEKING)
        for (line,) in lines.limit(_SNIFFED_ROWS).fetchall():
            if (line or "").strip(",;|\t "):
                break
            self._skip += 1
        else:
            raise ValueError(f"{self.path} is empty.")
        self._delimiter, found = self._sniff(connection, options.delimiter)
        # The sniffer may take a decimal comma for the delimiter, or give up on a stray quote.
        bare = "".join(line.split(self._quote)[::2]) if self._quote else line
        others = [mark for mark in ";\t|," if mark in bare and mark != options.decimal]
        starts_with_number = as_number(re.split("[;\t|]", bare)[0], ",") is not None
        is_decimal = self._delimiter == options.decimal and (starts_with_number or "," not in bare)
        if options.delimiter is None and (is_decimal or (len(found) == 1 and others)):
            self._delimiter, found = self._sniff(connection, (*others, ";")[0])
        self._types, self._has_header = found, False
        self._as_text = ["VARCHAR"] * len(found)
        rows = self._rows(connection, self._as_text, **_PEEKING)
        cells = [(cell or "").strip() for cell in rows.limit(1).fetchall()[0]]
        cells[0] = cells[0].removeprefix("# ")  # As NumPy writes a header.
        if isinstance(options.header, tuple):
            if len(options.header) != len(found):
                raise ValueError(
                    f"header has {len(options.header)} names, but {self.path} has {len(found)} columns."
                )
            self.names, self.is_named = options.header, True
            return
        self.is_named = is_header(cells, found, self.path, options)
        self.names = cells if self.is_named else list(map(str, range(len(found))))
        self._has_header, last = self.is_named, len(cells) - 1
        if not cells[last] and not rows.filter(f"c{last} IS NOT NULL").limit(1).fetchall():
            self.unlisted = [last]

    def read(self, places: list[int], labels: dict[int, bool], start: int) -> Iterator[Any]:
        """Yield Arrow tables of those columns from row `start` on.

        All are numbers but the `labels`, which say whether they must be text.
        """
        text = {k for k, is_text in labels.items() if is_text or self._types[k] != "DOUBLE"}
        numbers, types = set(places) - text, self._as_text.copy()
        for k in numbers:
            types[k] = "BOOLEAN" if self._types[k] == "BOOLEAN" else "DOUBLE"
        with self._connection() as connection, self._arrow.input_stream(self.path) as stream:
            lines = LineCounter(stream) if self._options.quote is None else None
            records = self._skip + self._has_header
            rows = self._rows(connection, types, header=self._has_header)
            chosen = [f"nfc_normalize(c{k})" if k in text else f"c{k}::DOUBLE" for k in places]
            result = rows.select(", ".join(chosen))
            are_blank = self._blank_or_missing(connection, places)
            for batch in result.to_arrow_reader(rows_per_chunk(len(places))):
                table, records = self._arrow.Table.from_batches([batch]), records + len(batch)
                if lines:
                    lines.keep_up(records)
                if all(column.null_count for column in table.columns):
                    nulls = (np.asarray(column.is_null()) for column in table.columns)
                    dropped = functools.reduce(np.logical_and, nulls).copy()
                    dropped[dropped] = np.fromiter(are_blank, np.bool_, dropped.sum())
                    table = table.filter(~dropped)
                for k, place in enumerate(places):
                    if place in labels:
                        column = (
                            self._trimmed(table[k])
                            if place in text
                            else self._whole(table[k], place)
                        )
                        table = table.set_column(k, f"c{place}", column)
                yield table.slice(min(start, len(table)))
                start = max(0, start - len(table))
            if lines and lines.total() != records:
                self._refuse_rows_in_quotes(connection, numbers)

    def _refuse_rows_in_quotes(self, connection: Any, numbers: set[int]) -> None:
        """Two stray quotes make one valid field of all the rows between them."""
        names = ", ".join(f"c{k}" for k in range(len(self._as_text)))
        rows = self._rows(connection, self._as_text, ignore_errors=True)
        spanning = rows.filter(f"regexp_matches(concat({names}), '[\\r\\n]')")
        for batch in spanning.to_arrow_reader(_SNIFFED_ROWS):
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                if swallowed := swallowed_row(cells, self._delimiter, numbers, self._options):
                    raise ValueError(
                        f"{self.path}: a quoted field spans lines that look like rows, such as "
                        f"""{swallowed[:60]!r}. If they are, give quote="". If it is one field, """
                        """give quote='"'."""
                    )

    def _blank_or_missing(self, connection: Any, places: list[int]) -> Iterator[bool]:
        """For each row that has no value in those columns, whether it is blank, and so no row.

        This second reading starts only if there is such a row.
        """
        every = " AND ".join(f"c{k} IS NULL" for k in range(len(self._types)))
        selection = ", ".join([every, *(f"c{k}" for k in places)])
        as_they_are = {"nullstr": [""], "allow_quoted_nulls": False, "header": self._has_header}
        result = self._rows(connection.cursor(), self._as_text, **as_they_are).select(selection)
        compute, missing = require("pyarrow.compute", "files"), [None, *self._missing]
        for batch in result.to_arrow_reader(rows_per_chunk(len(places))):
            are_blank, *columns = batch.columns
            lacking = (compute.is_in(x, self._arrow.array(missing, x.type)) for x in columns)
            yield from are_blank.filter(functools.reduce(compute.and_, lacking)).to_pylist()

    def _trimmed(self, column: Any) -> Any:
        """Spaces around a label must not make another class."""
        compute = require("pyarrow.compute", "files")
        column = compute.utf8_trim_whitespace(column)
        return compute.if_else(
            compute.is_in(column, self._arrow.array(self._missing)), None, column
        )

    def _whole(self, column: Any, place: int) -> Any:
        """Whole numbers as integers, which make better labels."""
        values = column.drop_null().to_numpy()
        if not np.isfinite(values).all() or (values != np.rint(values)).any():
            return column
        if (np.abs(values) >= 2.0**53).any():
            name = self.names[place]
            raise ValueError(
                f"{self.path}: column {name!r} has numbers too long to tell apart as floats. "
                f"Read them with text=[{name!r}]."
            )
        return column.cast(self._arrow.int64())
