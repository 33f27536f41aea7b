"""The saved file: an `.npz` of plain arrays and one JSON document that refers to them."""

import json
import os
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_HEADER = "fastmlsp"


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
            return arrays[name]
        case list():
            return [_decode(item, arrays, classes) for item in value]
    return value


def write(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    """Replace the file at `path` in one step, so that a crash leaves the old one whole."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": FORMAT_VERSION, "content": _encode(content, arrays)})
    arrays[_HEADER] = np.array(header.encode())
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: the folder {target.parent} does not exist.")
    try:
        with draft.open("xb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], classes: Callable[[str], Any]) -> dict[str, Any]:
    """`classes` gives the estimator class of a name, for estimators among the settings."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays[_HEADER].item())
                if (version := header["version"]) <= FORMAT_VERSION:
                    return dict(_decode(header["content"], arrays, classes))
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged or was not saved by fastmlsp: {error}") from error
    raise ValueError(
        f"{path} has format version {version}, and this fastmlsp reads up to {FORMAT_VERSION}: "
        "upgrade fastmlsp."
    )
