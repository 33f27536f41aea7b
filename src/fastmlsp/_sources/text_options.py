"""The options for reading delimited text, and which of them would mend a failure."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

NA_VALUES = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None")


class TextOptions(NamedTuple):
    """The keywords of `scan`."""

    delimiter: str | None
    decimal: str
    header: bool | tuple[str, ...] | None
    skip: int
    encoding: str
    na_values: tuple[str, ...]
    text: tuple[str, ...]
    quote: str | None = None


def as_number(cell: str | None, decimal: str) -> float | None:
    with contextlib.suppress(ValueError, AttributeError):
        return float(cell.replace(decimal, "."))  # type: ignore[union-attr]
    return None


def explained(message: str, path: Path, names: Sequence[str], options: TextOptions) -> str:
    """DuckDB's error in one line, with the remedies that `scan` has."""
    line = re.search(r"Error on Line: (\d+)", message)
    where = f"{path}, line {line[1]}" if line else str(path)
    if cast := re.search(r'column "c(\d+)"\. Could not convert string "(.*?)" to ', message, re.S):
        name, value = names[int(cast[1])], cast[2]
        remedy = (
            "Leave the column out with columns=, or mark the value as missing with na_values=. "
            "Lines above the header need skip=, and a row of units skip= and header=[names]. "
            "Labels that are not all numbers need text=."
        )
        if (mark := "," if options.decimal == "." else ".") in value and (
            as_number(value, mark) is not None
        ):
            remedy = f'If "{mark}" marks decimals, and not thousands, give decimal="{mark}".'
        elif len(names) == 1 and re.search(r"[\s,;|]", value):
            remedy = "Give the delimiter=, or skip= for the lines above the header."
        return f"{where}, column {name!r}: {value!r} is not a number. {remedy}"
    if re.search(r"Original Line: [ \t\r\n]*\nExpected Number", message):
        return f"{where} has only spaces; make it empty, or delete it."
    if count := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        return (
            f"{where}: the number of fields is not {count[1]}. Lines above the header need "
            'skip=, decimal commas decimal=",", and another separator delimiter=.'
        )
    if re.search("Invalid unicode|is not [\\w-]+ encoded", message):
        if options.encoding == "latin-1":
            return (
                f"{where} has a character that Latin-1 lacks, like a curly quote. Save it as UTF-8."
            )
        return f'{where} is not {options.encoding}. Give encoding="latin-1" or "utf-16".'
    cause = " ".join(re.split(r"\n\n|The search space|Possible", message)[0].split())
    return (
        f"{where} cannot be read as delimited text. Are its line ends mixed, is a quote left open, "
        f"or has a name a line break? See also quote=, delimiter=, skip= and encoding=. {cause}"
    )
