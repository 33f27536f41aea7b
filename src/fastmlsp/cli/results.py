"""Per-row results as a file."""

import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import finite_rows
from fastmlsp._extras import require
from fastmlsp._replacing import replacing
from fastmlsp._sources.lazy import each_chunk

_METHODS = (
    "predict", "logpdf", "transform", "predict_proba", "predict_log_proba", "decision_function",
    "class_logpdf", "pdf", "cdf", "sf", "mahalanobis", "reconstruction_error",
)  # fmt: skip
"""The first that a model has is its default."""

_NOT_TAKEN_AS_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|[\s.$(]*\d[\d\s.,:/%)eE+-]*$")


def _as_text(label: Any) -> Any:
    """A spreadsheet would run some text as a formula, or turn it into a number or a date."""
    return f"'{label}" if isinstance(label, str) and _NOT_TAKEN_AS_TEXT.match(label) else label


def _named(model: Any, method: str, values: NDArray[Any]) -> dict[str, Any]:
    """Every name starts with a letter, which makes it text to a spreadsheet."""
    stem = {"predict": "predicted", "predict_proba": "p"}.get(method, method)
    if values.ndim == 1:
        return {stem: values}
    if method == "transform":
        return dict(zip(model.get_feature_names_out(), values.T, strict=True))
    parts = model._state().summary.targets.names if method == "predict" else model.classes_
    parts = range(values.shape[1]) if parts is None else parts
    return {f"{stem}_{part}": column for part, column in zip(parts, values.T, strict=True)}


def _labels(model: Any, for_spreadsheets: bool, rows: Any) -> Any:
    """A row that a model omits gets an empty cell."""
    classes, places = model.classes_, np.zeros(len(rows), np.intp)
    omitted = ~finite_rows(rows) & (model.nan_policy == "omit")
    places[~omitted] = np.searchsorted(
        classes, model.predict(rows[~omitted] if omitted.any() else rows)
    )
    arrow = require("pyarrow", "files")
    shown = [_as_text(label) if for_spreadsheets else label for label in classes.tolist()]
    return arrow.array(shown).take(arrow.array(places, mask=omitted))


def _columns(model: Any, methods: list[str], for_spreadsheets: bool, chunk: Any) -> dict[str, Any]:
    rows, columns = model._rows(chunk), dict[str, Any]()
    for method in methods:
        if method == "predict" and hasattr(model, "classes_"):
            columns["predicted"] = _labels(model, for_spreadsheets, rows)
        else:
            columns |= _named(model, method, getattr(model, method)(rows))
    return columns


def write(model: Any, source: Any, method: str | None, path: Path) -> int:
    """Return the number of rows. A classifier's default is its labels and its posteriors."""
    offered = [name for name in _METHODS if hasattr(model, name)]
    if not offered or method not in (None, *offered):
        choices = f"choose from {', '.join(offered)}" if offered else "it has no result for a row"
        raise ValueError(f"Cannot apply {type(model).__name__} so: {choices}.")
    methods = [method] if method else offered[:1] + ["predict_proba"] * ("predict_proba" in offered)
    arrow, suffix = require("pyarrow", "files"), path.suffix.lower()
    if suffix == ".parquet":
        new_writer = require("pyarrow.parquet", "files").ParquetWriter
    elif suffix in (".csv", ".tsv"):
        csv = require("pyarrow.csv", "files")
        options = csv.WriteOptions(delimiter="," if suffix == ".csv" else "\t")
        new_writer = functools.partial(csv.CSVWriter, write_options=options)
    else:
        raise ValueError(f"The output must end in .csv, .tsv or .parquet, got {path}.")

    of_chunk = functools.partial(_columns, model, methods, suffix != ".parquet")
    tables = map(arrow.table, each_chunk(model._query_items(source), of_chunk))
    if (table := next(tables, None)) is None:
        raise ValueError("The files have no rows.")
    count = 0
    with replacing(path) as file, new_writer(file, table.schema) as writer:
        while table is not None:
            writer.write_table(table)
            count, table = count + len(table), next(tables, None)
    return count
