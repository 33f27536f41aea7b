"""Speed-up over one thread: `python -m bench.scaling [regex of case names]`."""

import itertools
import re
import sys
import time
import timeit

import fastmlsp
from bench.case import OURS
from bench.report import shown_time
from bench.table import CASES

USUAL = (
    r"^Gaussian, 1e4 × 5e3, d = 8|^1e6 × 1e6|^1e7 to a grid|^Epanechnikov, 1e5"
    r"|^(256 bins|1e6 bins|128²|32³), normal, float64|^Covariance, d = (4|64|256), C 64"
    r"|^(LDA fit|Full predict_proba|PCA transform), d = 16, C|^Least squares, d = 16"
    r"|^Logistic, d = 16|^Local linear.*d = 2"
)
SECONDS = 0.3


def thread_counts():
    most = fastmlsp.get_config()["threads"]
    return [*itertools.takewhile(lambda n: n < most, (2**k for k in itertools.count())), most]


def seconds_on(threads, run):
    with fastmlsp.config(threads=threads):
        times, end = [], time.perf_counter() + SECONDS
        while len(times) < 2 or time.perf_counter() < end:
            times.append(timeit.timeit(run, number=1))
    return min(times)


def row(case, counts):
    data = case.make(lambda n: n)
    alone, *others = (seconds_on(n, lambda: case.contenders[OURS](data)) for n in counts)
    return [case.name, shown_time(alone), *(f"{alone / seconds:.1f}×" for seconds in others)]


def main(pattern=USUAL):
    counts = thread_counts()
    print("| Case | One thread |", *(f"{n} |" for n in counts[1:]))
    print("|---" * (len(counts) + 1) + "|")
    for case in CASES:
        if re.search(pattern, case.name):
            print("|", " | ".join(row(case, counts)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
