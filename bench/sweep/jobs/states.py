"""Merging, saving and checkpoints."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastmlsp as fm
from bench.case import OURS, REFERENCE
from bench.sweep.job import IN_MEMORY, Job, fit


def _merged(make, X, y, w):
    model = make()
    for rows in np.array_split(np.arange(len(X)), 5):
        part = slice(rows[0], rows[-1] + 1)
        model.merge(make().fit(X[part], None, None if w is None else w[part]))
    return model.logpdf(X[:1])


def _saved_and_loaded(model, X):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"))
        return fm.load(path)


def _written_and_read(model, X):
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "rows.npz")).open("wb") as file:
            np.savez(file, rows=np.asarray(X, float))
            file.flush()
            os.fsync(file.fileno())
        with np.load(path) as arrays:
            return len(arrays["rows"])


def _with_checkpoint(X, y, w):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        return fm.fit_with_checkpoint(fm.Moments(), fm.scan(path), checkpoint=Path(folder, "state"))


def jobs():
    narrow, kde = {"columns": 2, **IN_MEMORY}, partial(fm.KernelDensity, 1.0)
    for name, make in [
        ("Gaussian", partial(fm.Gaussian, shrinkage=0.1)),
        ("Histogram", fm.Histogram),
        ("KernelDensity", kde),
    ]:
        yield Job(f"{name}, fit in five parts and merge", {OURS: partial(_merged, make)}, **narrow)
    contenders = {OURS: _saved_and_loaded, REFERENCE: _written_and_read}
    yield Job("KernelDensity, save and load", contenders, {OURS: fit(kde)}, **narrow)
    yield Job("fit_with_checkpoint", {OURS: _with_checkpoint}, **narrow)
