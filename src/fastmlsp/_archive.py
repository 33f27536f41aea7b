"""The saved file: an `.npz` of plain arrays and one JSON document that refers to them."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastmlsp._replacing import replacing

FORMAT_VERSION = 1
_HEADER = "fastmlsp"

DAMAGE = (
    zipfile.BadZipFile, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError,
    TypeError, ValueError,
)  # fmt: skip
"""What reading a file that is not as it should be can raise."""


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {"pairs": _encode(list(map(list, value.items())), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if hasattr(value, "get_params"):
        settings = _encode(value.get_params(deep=False), arrays)
        return {"estimator": type(value).__name__, "settings": settings}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": _encode(list(value), arrays)}
    name = f"array{len(arrays)}"
    arrays[name] = np.asarray(value)
    if arrays[name].dtype.hasobject:
        raise ValueError(f"Cannot save {value!r}: labels and settings must be numbers or text.")
    return {"array": name}


def _decode(value: Any, arrays: Any, classes: Callable[[str], Any]) -> Any:
    match value:
        case {"dict": items}:
            return {key: _decode(item, arrays, classes) for key, item in items.items()}
        case {"pairs": items}:
            return dict(_decode(items, arrays, classes))
        case {"tuple": items}:
            return tuple(_decode(items, arrays, classes))
        case {"estimator": name, "settings": settings}:
            return classes(name)(**_decode(settings, arrays, classes))
        case {"objects": items}:
            return np.array(_decode(items, arrays, classes), dtype=object)
        case {"array": name}:
            is_bytes = arrays[name].dtype.kind == "S" and not arrays[name].ndim
            return arrays[name].item() if is_bytes else arrays[name]
        case list():
            return [_decode(item, arrays, classes) for item in value]
    return value


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """Replace the file at `path` in one step, so that a crash leaves the old one whole."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": FORMAT_VERSION, "content": _encode(content, arrays)})
    arrays[_HEADER] = np.array(header.encode())
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _arrays_in(file: BinaryIO) -> dict[str, Any]:
    """No more is unpacked than the file itself takes, since `write` compresses nothing."""
    size, arrays = os.fstat(file.fileno()).st_size, {}
    with zipfile.ZipFile(file) as archive:
        archive.getinfo(f"{_HEADER}.npy")
        if (claimed := sum(entry.file_size for entry in archive.infolist())) > size:
            raise ValueError(f"it is oversized: {size:,} bytes would unpack to {claimed:,}")
        for entry in archive.infolist():
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
                    raise ValueError(f"it is oversized: {entry.filename} claims the shape {shape}")
                member.seek(0)
                array = np.lib.format.read_array(member, allow_pickle=False)
                arrays[entry.filename.removesuffix(".npy")] = array
    return arrays


def read(path: str | os.PathLike[str], classes: Callable[[str], Any]) -> dict[str, Any]:
    """`classes` gives the estimator class of a name, for estimators among the settings."""
    with Path(path).open("rb") as file:
        try:
            arrays = _arrays_in(file)
            header = json.loads(arrays[_HEADER].item())
            if (version := header["version"]) <= FORMAT_VERSION:
                return dict(_decode(header["content"], arrays, classes))
        except DAMAGE as error:
            raise ValueError(f"{path} is damaged or was not saved by fastmlsp: {error}") from error
    raise ValueError(
        f"{path} has format version {version}, and this fastmlsp reads up to {FORMAT_VERSION}: "
        "upgrade fastmlsp."
    )
