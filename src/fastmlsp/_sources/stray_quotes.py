"""Noticing rows of delimited text that two stray quotes have made into one field."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmlsp._sources.text_options import TextOptions, as_number

_BLOCK_BYTES = 1 << 19
_LINE_END = re.compile("[\r\n]+")


class LineCounter:
    """A file with as many rows as lines has no field that spans lines."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._ends, self._last = stream, 0, b""

    def keep_up(self, lines: float) -> None:
        """Count as far as the parser has come, while those pages are still in memory."""
        while self._ends < lines and (block := self._stream.read(_BLOCK_BYTES)):
            self._ends += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            self._last = block

    def total(self) -> int:
        """Up to the last line that is not empty."""
        self.keep_up(math.inf)
        return 1 + self._ends - self._last[len(self._last.rstrip(b"\r\n")) :].count(b"\n")


def swallowed_row(
    cells: Sequence[str | None], delimiter: str, numbers: set[int], options: TextOptions
) -> str | None:
    """A line of a record that has numbers in those columns, although the record's own are elsewhere."""

    def has_numbers(fields: Sequence[str | None]) -> bool:
        return any(as_number(fields[k], options.decimal) is not None for k in numbers)

    # The delimiters of other quoted fields must not count.
    texts = [x if x and _LINE_END.search(x) else (x or "").replace(delimiter, " ") for x in cells]
    lines = (line.split(delimiter) for line in _LINE_END.split(delimiter.join(texts)))
    rows = [fields for fields in lines if len(fields) == len(cells) and has_numbers(fields)]
    return delimiter.join(rows[-1]) if len(rows) > has_numbers(cells) else None
