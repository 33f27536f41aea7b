"""Run jobs on inputs: time each contender, and compare the answers."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import threadpoolctl

import fastmlsp
from bench.case import OURS
from bench.sweep.inputs import SHAPES, Sample
from bench.sweep.jobs import JOBS

SECONDS = 0.02
SPINNING = 0.12
"""For so many seconds after a call, the threads of OpenBLAS keep their cores busy."""
PEER_SCRIPT = """
import pickle, sys, pyarrow, pyarrow.csv, pandas
from bench.sweep.jobs import JOBS
job, name, path = next(x for x in JOBS if x.name == sys.argv[1]), *sys.argv[2:]
X = pandas.read_csv(path, engine="pyarrow")
if job.fitting:
    with open(f"{path}.{name}", "rb") as file:
        values = job.contenders[name](pickle.load(file), X.to_numpy()).reshape(len(X), -1)
    table = pyarrow.table({str(k): column for k, column in enumerate(values.T)})
    pyarrow.csv.write_csv(table, f"{path}.out.csv")
else:
    y = X.pop("y").to_numpy() if job.y else None
    job.contenders[name](X.to_numpy(), y, None)
"""


def finished(result):
    """Lazy results count too."""
    if isinstance(result, Iterator):
        return list(result)
    return result.compute() if hasattr(result, "__dask_graph__") else result


def best_time(function, *, compiles):
    """Return it with an answer."""
    times = []
    while len(times) < 1 + 2 * compiles or (
        sum(times[1:]) < SECONDS and times[-1] < 0.2 and len(times) < 200
    ):
        start = time.perf_counter()
        answer = finished(function())
        times.append(time.perf_counter() - start)
    return min(times), answer


def _until_idle():
    """Wait for the threads that a contender left spinning, which would slow the next."""
    deadline = time.monotonic() + SPINNING
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.002:
            return


def _flat(answer):
    """The arrays of an answer as one; None for a model."""
    parts = answer if isinstance(answer, list | tuple) else [answer]
    if not all(isinstance(x, np.ndarray | np.floating | float) for x in parts):
        return None
    return np.concatenate([np.ravel(x) for x in parts])


def differ(ours, theirs):
    """Whether two answers are other numbers, beyond what a peer's signs and rounding explain."""
    ours, theirs = _flat(ours), _flat(theirs)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return False
    if ours.dtype.kind != "f":
        return bool(np.mean(ours != theirs) > 0.01)
    ours, theirs = np.abs(ours), np.abs(theirs)
    return bool(np.mean(~np.isclose(ours, theirs, 1e-2, 1e-2 * np.median(ours))) > 0.01)


def applies(job, name, shape):
    if shape.interface == "command line":
        return job.command is not None
    is_source = shape.interface not in ("array", "pandas", "Polars", "Arrow")
    unreadable = shape.interface == "chunks" and job.name == "LogisticRegression.fit"
    return not (
        (shape.rows > job.most_rows or shape.columns > job.most_columns)
        or shape.columns < (job.columns or 0)
        or (shape.columns == 1 and job.name in ("decide", "adjust_priors"))
        or (job.columns and "columns" in name)
        or (shape.weighted and not job.takes_weights)
        or (job.y != "y" and (shape.labels != "int" or shape.classes > 3))
        or (is_source and not job.takes_sources)
        or unreadable
    )


def _command_lines(job, names, X, y, sample):
    """`fit` for a job that fits, and `apply` for one that queries."""
    import pickle

    import pandas as pd

    frame = pd.DataFrame(X).add_prefix("x")
    path = sample.file(frame if y is None or job.fitting else frame.assign(y=y))
    lines = {name: ["-c", PEER_SCRIPT, job.name, name, path] for name in names}
    saved = path.with_suffix(".npz")
    if job.fitting:
        for name in names:
            model = job.fitting.get(name, job.fitting[OURS])(X, y, None)
            path.with_name(f"{path.name}.{name}").write_bytes(pickle.dumps(model))
        job.fitting[OURS](frame, y, None).save(saved)
        method, output = job.name.rpartition(".")[2], path.with_name("out.csv")
        lines[OURS] = ["-m", "fastmlsp", "apply", saved, path, "--method", method, "-o", output]
    else:
        target = ["--target", "y"] * bool(job.y)
        lines[OURS] = ["-m", "fastmlsp", "fit", job.command, path, *target, "-o", saved]
    run = partial(subprocess.run, check=True, capture_output=True)
    return {
        name: lambda line=line: partial(run, [sys.executable, *line])
        for name, line in lines.items()
    }


def _preparations(job, sample):
    """For each contender, a function that does any fitting and returns the call to time."""
    X, y = job.values(sample.X[:, : job.columns]), job.y and getattr(sample, job.y)
    names = [OURS] if len(X) > job.most_peer_rows else list(job.contenders)
    if sample.shape.interface == "command line":
        return _command_lines(job, [x for x in names if x != "intelex"], X, y, sample)
    ours, theirs = sample.source(X, None if job.fitting else y)

    def prepared(name):
        function, given = job.contenders[name], ours if name == OURS else theirs
        if not job.fitting:
            return lambda: function(*given(), sample.w)
        model = job.fitting.get(name, job.fitting[OURS])(X, y, sample.w)
        return lambda: function(model, given()[0])

    return {name: partial(prepared, name) for name in names}


def measured(job, sample):
    seconds, answers = {}, {}
    for name, prepare in _preparations(job, sample).items():
        try:
            function = prepare()
            _until_idle()
            seconds[name], answers[name] = best_time(function, compiles=name == OURS)
        except Exception:
            if name == OURS:  # A peer may be missing, or refuse the input.
                raise
    differing = [x for x in answers if job.is_checked and differ(answers[OURS], answers[x])]
    return {"job": job.name, "rows": sample.shape.rows, "seconds": seconds, "differing": differing}


def sweep(jobs, inputs):
    for name, shape in SHAPES.items():
        if not re.search(inputs, name):
            continue
        sample = Sample(shape)
        with fastmlsp.config(threads=shape.threads), threadpoolctl.threadpool_limits(shape.threads):
            for job in (x for x in JOBS if re.search(jobs, x.name) and applies(x, name, shape)):
                yield measured(job, sample) | {"input": name}
