"""The one thread pool. Kernels are serial and release the GIL; this runs many at once.

Numba's `prange` is no option: depending on its threading layer it aborts the process under
concurrent callers or kills a forked child.
"""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from fastmlsp._config import get_config

Task = TypeVar("Task")
Result = TypeVar("Result")


class _Job(Generic[Task, Result]):
    """Tasks that the caller and any workers who turn up take in turn."""

    def __init__(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> None:
        self.function = function
        self.waiting = list(enumerate(tasks))[::-1]
        self.results: list[Any] = [None] * len(tasks)
        self.errors: dict[int, BaseException] = {}
        self.helping: list[threading.Lock] = []

    def work(self) -> None:
        while True:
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
            self.work()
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
        while True:
            self.jobs.get().help()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `[function(task) for task in tasks]`, computed on the configured threads.

    Ctrl-C takes effect between tasks, so none should take more than some tens of milliseconds.
    """
    helpers = min(len(tasks), get_config()["threads"]) - 1 if len(tasks) > 1 else 0
    if helpers == 0:
        return [function(task) for task in tasks]
    job = _Job(function, tasks)
    _pool.offer(job, helpers)
    return job.finish()


def spans(count: int, longest: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Cut `range(count)` evenly into `(start, stop)` pairs, whatever the number of threads."""
    if count <= longest:
        return [(0, count)] if count else []
    pieces = -(-count // max(longest, 1))
    step = -(-count // (pieces * multiple)) * multiple
    return [(start, min(start + step, count)) for start in range(0, count, step)]
