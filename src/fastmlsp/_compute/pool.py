"""The one thread pool. Kernels are serial and release the GIL; this runs many at once.

Numba's `prange` is no option: depending on its threading layer it aborts the process under
concurrent callers or kills a forked child.
"""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from fastmlsp._config import config, setting
from fastmlsp._progress import Progress

_MOST_WAVE_TASKS = 256
_WAVE_BYTES = 1 << 27


def _alone() -> AbstractContextManager[None]:
    """Work that a task hands to the pool stays on its thread, so a call keeps to its limit."""
    return config(threads=1)


class _Job[Task, Result]:
    """Tasks that the caller and any workers who turn up take in turn."""

    def __init__(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> None:
        self.function = function
        self.waiting = list(enumerate(tasks))[::-1]
        self.results: list[Any] = [None] * len(tasks)
        self.errors: dict[int, BaseException] = {}
        self.helping: list[threading.Lock] = []

    def work(self, report: Callable[[int], None] | None = None) -> None:
        while True:
            if report:
                report(len(self.results) - len(self.waiting))
            try:
                position, task = self.waiting.pop()
            except IndexError:
                return
            try:
                self.results[position] = self.function(task)
            except BaseException as error:
                self.waiting.clear()
                self.errors[position] = error

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helping.append(busy)
            self.work()

    def finish(self) -> list[Result]:
        try:
            with Progress("blocks", len(self.results)) as progress, _alone():
                self.work(progress.reach)
        finally:
            self.waiting.clear()
            for busy in self.helping:
                busy.acquire()
        if self.errors:
            raise self.errors[min(self.errors)]
        return self.results


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: queue.SimpleQueue[_Job[Any, Any]] = queue.SimpleQueue()
        self.workers = 0
        self.hiring = threading.Lock()

    def offer(self, job: _Job[Any, Any], helpers: int) -> None:
        with self.hiring:
            while self.workers < helpers:
                threading.Thread(target=self._serve, name="fastmlsp", daemon=True).start()
                self.workers += 1
        for _ in range(helpers):
            self.jobs.put(job)

    def _serve(self) -> None:
        with _alone():
            while True:
                self.jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run[Task, Result](function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `[function(task) for task in tasks]`, computed on the configured threads.

    Ctrl-C takes effect between tasks, so none should take more than some tens of milliseconds.
    """
    if len(tasks) < 2:
        return [function(task) for task in tasks]
    job = _Job(function, tasks)
    _pool.offer(job, min(len(tasks), setting("threads")) - 1)
    return job.finish()


def run_in_waves[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], result_bytes: int
) -> Iterator[Result]:
    """`run` for results that the caller adds up, and that would not all fit into memory."""
    wave = max(2, min(_MOST_WAVE_TASKS, _WAVE_BYTES // max(result_bytes, 1)))
    for first in range(0, len(tasks), wave):
        yield from run(function, tasks[first : first + wave])


def spans(count: int, longest: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut `range(count)` evenly into `(start, stop)` pairs, whatever the number of threads."""
    if count <= longest:
        return [(0, count)] if count else []
    pieces = -(-count // max(longest, 1))
    pieces += pieces % 2  # Cores come in pairs, and an odd piece would leave one waiting.
    step = -(-count // (pieces * multiple)) * multiple
    return [(start, min(start + step, count)) for start in range(0, count, step)]
