"""Numbers such as -999 that stand for a missing value, however a file spells or stores them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._extras import require
from fastmlsp._sources.text_options import TextOptions, as_number


def _are_codes(values: NDArray[Any], codes: list[float]) -> Any:
    with np.errstate(over="ignore"):  # A narrow float holds a code as it rounds it.
        return np.isin(values, np.array(codes, values.dtype if values.dtype.kind == "f" else None))


def without_codes(data: Any, options: TextOptions) -> Any:
    """An array with NaN, or an Arrow table with nulls, for the numbers among `na_values`."""
    numbers = (as_number(value, options.decimal) for value in options.na_values)
    if not (codes := [x for x in numbers if x is not None and not math.isnan(x)]):
        return data
    if isinstance(data, np.ndarray):
        return np.where(_are_codes(data, codes), math.nan, data)
    types, compute = require("pyarrow", "files").types, require("pyarrow.compute", "files")
    for k, column in enumerate(data.columns):
        if types.is_floating(column.type) or types.is_integer(column.type):
            values = column.to_numpy()
        elif types.is_decimal(column.type):
            values = column.cast("string").cast("float64").to_numpy()  # This way rounds rightly.
        else:
            continue
        marked = compute.if_else(_are_codes(values, codes), None, column)
        data = data.set_column(k, data.column_names[k], marked)
    return data
