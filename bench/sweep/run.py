"""Run jobs on inputs: time each contender, and compare the answers."""

import re
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import threadpoolctl

import fastmlsp
from bench.case import OURS
from bench.sweep import command_line
from bench.sweep.inputs import Sample
from bench.sweep.jobs import JOBS

SECONDS = 0.02
CLOSE = 1.5
"""Contenders within this factor of ours, either way, are timed in three more rounds."""
SPINNING = 0.12
"""For so many seconds after a call, the threads of OpenBLAS keep their cores busy."""


def finished(result):
    """Lazy results count too."""
    if isinstance(result, Iterator):
        return list(result)
    return result.compute() if hasattr(result, "__dask_graph__") else result


def _until_idle():
    """Wait for the threads that a contender left spinning, which would slow the next."""
    deadline = time.monotonic() + SPINNING
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(0.004)
        if time.process_time() - before < 0.002:
            return


def best_time(function, *, compiles):
    """Return it with an answer."""
    _until_idle()
    times = []
    while len(times) < 1 + 2 * compiles or (
        sum(times[1:]) < SECONDS and times[-1] < 0.2 and len(times) < 200
    ):
        start = time.perf_counter()
        answer = finished(function())
        times.append(time.perf_counter() - start)
    return min(times), answer


def _flat(answer):
    """The arrays of an answer as one; None for a model."""
    parts = answer if isinstance(answer, list | tuple) else [answer]
    if not all(isinstance(x, np.ndarray | np.floating | float) for x in parts):
        return None
    return np.concatenate([np.ravel(x) for x in parts])


def agree(ours, theirs):
    """Whether two answers are the same but for signs and a peer's rounding; None if unlike in kind."""
    ours, theirs = _flat(ours), _flat(theirs)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    if ours.dtype.kind == "f":
        ours, theirs = np.abs(ours), np.abs(theirs)
        same = np.isclose(ours, theirs, 1e-2, 1e-2 * np.median(ours) + 1e-20)
    else:
        same = ours == theirs
    # A row on the edge of a bin or of a class may fall either way.
    return bool(np.sum(~same) <= (len(same) >= 10) + len(same) // 1000)


def applies(job, name, shape):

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


def _preparations(job, sample):
    """For each contender, a function that does any fitting and returns the call to time."""
    X, y = job.values(sample.X[:, : job.columns]), job.y and getattr(sample, job.y)
    names = job.contenders if sample.shape.has_rivals and len(X) <= job.most_peer_rows else [OURS]

    ours, theirs = sample.source(X, None if job.fitting else y)

    def prepared(name):
        function, given = job.contenders[name], ours if name == OURS else theirs
        if not job.fitting:
            return lambda: function(*given(), sample.w)
        model = job.fitting.get(name, job.fitting[OURS])(X, y, sample.w)
        return lambda: function(model, given()[0])

    return {name: partial(prepared, name) for name in names}


def measured(preparations, *, is_checked):
    functions, seconds, answers = {}, {}, {}
    for name, prepare in preparations.items():
        try:
            functions[name] = prepare()
            seconds[name], answers[name] = best_time(functions[name], compiles=name == OURS)
        except Exception:
            if name == OURS:  # A peer may be missing, or refuse the input.
                raise
    close = [name for name, x in seconds.items() if 1 / CLOSE < x / seconds[OURS] < CLOSE]
    for name in close * 3 * (len(close) > 1):
        seconds[name] = min(seconds[name], best_time(functions[name], compiles=False)[0])
    ours = answers.pop(OURS)
    verdicts = {agree(ours, theirs) for theirs in answers.values() if is_checked} - {None}
    return {"seconds": seconds, "agrees": any(verdicts) if verdicts else None}


def _cases(name, sample):
    if sample.shape.interface == "command line":
        return [(job, lines, False) for job, lines in command_line.jobs(sample)]
    return (
        (job.name, partial(_preparations, job, sample), job.is_checked)
        for job in JOBS
        if applies(job, name, sample.shape)
    )


def sweep(jobs, shapes):
    """Yield a result for each job that matches the pattern, on each of the named shapes."""
    for name, shape in shapes.items():
        sample = Sample(shape)  # Its files last as long as it does.
        with fastmlsp.config(threads=shape.threads), threadpoolctl.threadpool_limits(shape.threads):
            for job, preparations, is_checked in _cases(name, sample):
                if re.search(jobs, job):
                    case = {"job": job, "input": name, "rows": shape.rows}
                    yield case | measured(preparations(), is_checked=is_checked)
