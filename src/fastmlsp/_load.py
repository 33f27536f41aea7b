"""Open a saved estimator."""

import os
from typing import Any

import fastmlsp
from fastmlsp import _archive

SAVED_NAMES = ("Histogram", "KernelDensity")
"""The only classes that a file can name."""


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` wrote to `path`. No code from the file is run."""
    content = _archive.read(path)
    if (name := content.get("estimator")) not in SAVED_NAMES:
        raise ValueError(f"{path} holds a {name!r}, which this version of fastmlsp does not have.")
    try:
        return getattr(fastmlsp, name)._from_content(content)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
