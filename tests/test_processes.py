"""Threads, forks, signals, caches and CPUs, each in a process of its own."""

import os
import platform
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import threadpoolctl

import fastmlsp
from fastmlsp._compute import blas, pool
from tests.helpers import output_of, run_python, start_python

CHECK = """
import sys
import numpy as np
import fastmlsp
from reference import kde as reference
from tests.helpers import assert_logs_close

def check(kernel="gaussian", n=30_000):
    X = np.random.default_rng(0).normal(size=(n, 2))
    actual = fastmlsp.KernelDensity(0.5, kernel, 0, "direct").fit(X).logpdf(X[:1000])
    assert_logs_close(actual[:5], reference.logpdf(X, X[:5], 0.5, kernel))
    return actual
"""

COUNT_COMPILES = """
from fastmlsp._kernels.pair_sums import add_all_pairs
print("compiled", sum(add_all_pairs.stats.cache_misses.values()))
"""

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_eight_threads_at_once():
    run_python(
        CHECK
        + """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(8) as callers:
    results = list(callers.map(lambda _: check(), range(32)))
assert all(np.array_equal(result, results[0]) for result in results)
"""
    )


@posix
def test_fork_after_use():
    run_python(
        CHECK
        + """
import multiprocessing, threading
def in_child(_):
    return check(), threading.active_count()
fastmlsp.set_config(threads=2)
before = check()
with multiprocessing.get_context("fork").Pool(2) as children:
    for result, threads in children.map(in_child, range(4)):
        assert np.array_equal(result, before) and threads == 2
"""
    )


@posix
def test_fork_after_a_scan(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1.5\n2.5\n")
    run_python(
        """
        import os, sys, fastmlsp
        def check():
            assert fastmlsp.Moments().fit(fastmlsp.scan(sys.argv[1])).mean_ == 2
        check()
        child = os.fork()
        check()
        assert not child or os.waitpid(child, 0)[1] == 0
        """,
        tmp_path / "a.csv",
    )


@posix
def test_ctrl_c_stops_a_long_evaluation():
    process = start_python(
        CHECK
        + """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
before = check()
X = np.random.default_rng(0).normal(size=(3_000_000, 2))
model = fastmlsp.KernelDensity(0.5, rtol=0, method="direct").fit(X)
print("ready", flush=True)
try:
    model.logpdf(X)  # A quarter of an hour.
except KeyboardInterrupt:
    print("stopped", flush=True)
assert np.array_equal(check(), before)
"""
    )
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    sent = time.monotonic()
    assert process.stdout.readline() == "stopped\n"
    assert time.monotonic() - sent < 1
    output_of(process)


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with no cache, and the environment that imports it."""
    source, package = Path(fastmlsp.__file__).parent, tmp_path / "fastmlsp"
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    return package, {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": ""}


def test_nowhere_to_write(installed, tmp_path):
    package, environment = installed
    # Root ignores permissions, but nobody can make a folder where a file is.
    (blocked := package / "_kernels" / "__pycache__").touch()
    code = CHECK + "check(); print(fastmlsp.__file__)"
    assert str(package) in run_python(code, HOME=blocked, XDG_CACHE_HOME=blocked, **environment)
    assert not list(tmp_path.rglob("*.nbc"))


def test_cold_starts_together_then_the_cache_then_an_edit(installed):
    package, environment = installed
    code = CHECK + "for kernel in sys.argv[1:]: check(kernel, 2000)" + COUNT_COMPILES
    kernels = ["gaussian", "tophat", "gaussian"]
    for process in [start_python(code, kernel, **environment) for kernel in kernels]:
        output_of(process)
    assert "compiled 0" in run_python(code, *kernels, **environment)
    with (package / "_kernels" / "elementary.py").open("a") as helper:
        helper.write("# edited\n")
    assert "compiled 1" in run_python(code, "gaussian", **environment)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
@pytest.mark.parametrize(
    ("cpu", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 4), ("generic", "", 2)]
)
def test_narrower_vectors(cpu, features, lanes):
    code = f"""
        from fastmlsp._kernels.host import LANES
        from tests import every_kernel
        assert LANES == {lanes}
        every_kernel.check()
    """
    run_python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)


def test_import_is_lazy_and_reads_the_thread_count_once():
    code = """
        import os, sys, fastmlsp
        assert not {"numba", "numpy", "sklearn"} & set(sys.modules)
        os.environ["OMP_NUM_THREADS"] = "2"
        assert fastmlsp.get_config()["threads"] == 1
    """
    run_python(code, OMP_NUM_THREADS="1,1", NUMBA_NUM_THREADS="")


def test_config_nests_and_restores():
    before = fastmlsp.get_config()
    with fastmlsp.config(threads=7):
        with fastmlsp.config():
            assert fastmlsp.get_config()["threads"] == 7
        with pytest.raises(ValueError, match="threads must be"), fastmlsp.config(threads=0):
            pass
    assert fastmlsp.get_config() == before


def test_the_pool_runs_tasks_side_by_side_and_reports_the_first_error():
    together = threading.Barrier(3, timeout=60)

    def fail_together(task):
        together.wait()
        raise KeyError(task)

    with fastmlsp.config(threads=3), pytest.raises(KeyError, match="0"):
        pool.run(fail_together, range(3))


def test_one_query_is_shared_between_threads(rng, monkeypatch):
    model = fastmlsp.KernelDensity(0.1, method="direct").fit(rng.normal(size=(2_000_000, 2)))
    model.logpdf([[0, 0]])
    sizes, run = [], pool.run
    monkeypatch.setattr(pool, "run", lambda f, tasks: sizes.append(len(tasks)) or run(f, tasks))
    model.logpdf([[0, 0]])
    assert max(sizes) >= 8


def test_work_within_a_task_stays_on_its_thread():
    def threads_of_inner_tasks(_):
        return {*pool.run(lambda _: time.sleep(0.002) or threading.get_ident(), range(4))}

    with fastmlsp.config(threads=4):
        assert all(len(x) == 1 for x in pool.run(threads_of_inner_tasks, range(2)))


def test_a_solve_restores_the_blas_threads_even_if_it_fails(rng):
    def counts():
        return {
            x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"
        }

    X = rng.normal(size=(200, 40))
    with threadpoolctl.threadpool_limits(2, "blas"):
        with blas.for_solve(40):
            assert counts() == {1}
            fastmlsp.PCA().fit(X)
            assert counts() == {1}
        with pytest.raises(ValueError, match="singular"):
            fastmlsp.Gaussian().fit(X[:20])
        assert counts() == {2}
