"""Whether the first line of delimited text has names or data."""

import itertools
from pathlib import Path

from fastmlsp._sources.text_options import TextOptions, as_number

_TRUTHS = {"true", "false", "t", "f", "yes", "no"}


def _is_ordered(values: list[float]) -> bool:
    return all(a < b for a, b in itertools.pairwise(values))


def is_header(cells: list[str], types: list[str], path: Path, options: TextOptions) -> bool:
    """`types` are DuckDB's for the lines below. Raises `ValueError` if it could be either."""
    if isinstance(options.header, bool):
        return options.header
    numbers = [as_number(cell, options.decimal) for cell in cells]
    values = [x for x in numbers if x is not None]
    are_whole = all(x.is_integer() for x in values)
    present = [
        x for x in zip(cells, types, numbers, strict=True) if x[0] not in ("", *options.na_values)
    ]
    misfits = [
        cell
        for cell, kind, number in present
        if number is None
        and (kind == "DOUBLE" or (kind == "BOOLEAN" and cell.casefold() not in _TRUTHS))
    ]
    if misfits:
        # Beside measurements, "?" or "#DIV/0!" may be a failed one.
        has_word = any(cell[0].isalpha() for cell in misfits)
        if not values or (
            has_word and (are_whole or _is_ordered(values) or _is_ordered(values[::-1]))
        ):
            return True
    elif not values:
        return any(cells) and all(kind != "BOOLEAN" for _, kind, _ in present)
    # Positions, years and wavelengths make headers of rising numbers.
    elif not (_is_ordered(values) and (len(values) > 4 or are_whole)):
        return False
    raise ValueError(
        f"{path}: its first line, which starts {', '.join(cells[:4])}, could be names or data. "
        "Say which with header=True or header=False."
    )
