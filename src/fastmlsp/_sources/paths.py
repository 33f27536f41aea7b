"""The files that a path or a pattern names."""

import glob
import os
import re
from pathlib import Path
from typing import Any

_UNREADABLE = {
    ".bz2", ".xz", ".zip", ".xls", ".xlsx", ".ods", ".npz", ".json", ".feather", ".arrow",
}  # fmt: skip


def _in_natural_order(name: str) -> list[Any]:
    """So that part-10 follows part-9, which matters to a half-life and to per-row results."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split("([0-9]+)", name))]


def files_of(pattern: str | os.PathLike[str]) -> list[Path]:
    if "://" in (given := os.fspath(pattern)):
        raise ValueError(f"scan reads local files, not {given}.")
    if (path := Path(given).expanduser()).is_dir():
        raise IsADirectoryError(
            f"{given} is a folder; give a pattern, such as {path / '*.parquet'}."
        )
    names = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    paths = [
        x.absolute() for x in map(Path, sorted(names, key=_in_natural_order)) if not x.is_dir()
    ]
    if not paths:
        raise FileNotFoundError(f"No file matches {given}.")
    for path in paths:
        if path.suffix.lower() in _UNREADABLE or not path.is_file():
            raise ValueError(
                f"Cannot read {path}: scan takes regular files of delimited text (also as .gz or "
                ".zst), Parquet and .npy."
            )
    return paths
