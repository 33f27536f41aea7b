"""Fitting from files so that a killed run can go on where it stopped."""

import os
import time
from pathlib import Path
from typing import Any

from fastmlsp import _archive
from fastmlsp._estimator import Estimator
from fastmlsp._fitted import differences
from fastmlsp._load import from_content, read_content
from fastmlsp._progress import Progress
from fastmlsp._sources.scan import Scan
from fastmlsp._sources.text_options import TextOptions

_WORK_PER_SAVE = 10  # Bounds the share of the time that saving a large state takes.


def _stamps(source: Scan) -> dict[str, Any]:
    """The time of the last change of status shows also an edit whose own time was set back."""
    stats = {str(path): path.stat() for path in source.paths}
    return {name: [x.st_size, x.st_mtime_ns, x.st_ctime_ns] for name, x in stats.items()}


def _resumed[E: Estimator[Any, Any]](
    fresh: E, path: Path, job: dict[str, Any]
) -> tuple[E, tuple[int, int]]:
    content = read_content(path)
    if "checkpoint" not in content:
        raise ValueError(f"{path} is a saved model, not a checkpoint.")
    model, earlier = from_content(content, path), content["checkpoint"]
    again = f"Delete {path} to start again."
    if list(earlier["files"]) != list(job["files"]):
        raise ValueError(f"The checkpoint is for other files, or for another order. {again}")
    if changed := [name for name, stamp in job["files"].items() if earlier["files"][name] != stamp]:
        raise ValueError(f"{changed[0]} has changed since the checkpoint was written. {again}")
    chosen, options, *beside = earlier["reading"]
    if (chosen, TextOptions(*options), *beside) != job["reading"]:
        raise ValueError(f"The checkpoint is for other columns or options of reading. {again}")
    settings, fitted = fresh._settings(), model._state()
    if type(model) is type(fresh):
        fresh._check_settings(settings, fitted.columns)
    if type(model) is not type(fresh) or differences(fitted.settings, settings, vars(settings)):
        raise ValueError(f"The checkpoint is for {model!r}, not {fresh!r}. {again}")
    return model, earlier["next"]


def fit_with_checkpoint[E: Estimator[Any, Any]](
    estimator: E,
    source: Scan,
    y: Any = None,
    sample_weight: Any = None,
    *,
    checkpoint: str | os.PathLike[str],
    every: float = 1.0,
) -> E:
    """Do `estimator.fit(source, y, sample_weight)`, keeping its progress in the file `checkpoint`.

    If that file exists, fitting goes on from it, and each row counts once. Files or settings that
    have changed are refused. The file stays; delete it once the result is safe.

    Parameters
    ----------
    source : what `scan` returns
    every : float
        The least number of seconds between checkpoints.
    """
    if not isinstance(source, Scan):
        raise TypeError("A checkpoint needs a scan of files as the source.")
    if not hasattr(estimator, "partial_fit"):
        raise TypeError(
            f"{type(estimator).__name__} needs several passes, so it takes no checkpoint."
        )
    path, reader = Path(checkpoint), estimator._reader()
    reading = (source.columns, tuple(source.options), y, sample_weight)
    job = {"files": _stamps(source), "reading": reading}
    model, start = type(estimator)(**estimator.get_params(deep=False)), (0, 0)
    if path.exists():
        model, start = _resumed(model, path, job)
    due = 0.0
    with Progress("rows", at_once=True) as progress:
        for table in reader.items(source, y, sample_weight, None, start):
            model.partial_fit(table, y, sample_weight)
            progress.reach(model.n_samples_seen_)
            if (now := time.monotonic()) >= due:
                following = (table.file_number, table.place.row + len(table))
                _archive.write(path, model._content() | {"checkpoint": job | {"next": following}})
                due = now + max(every, _WORK_PER_SAVE * (time.monotonic() - now))
    if _stamps(source) != job["files"]:
        raise ValueError(f"A file changed while it was read. Delete {path} to start again.")
    if not model.__sklearn_is_fitted__():
        raise ValueError("The files have no rows.")
    model._model()
    estimator._fitted = model._fitted
    return estimator
