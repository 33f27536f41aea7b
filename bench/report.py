"""Turn pytest-benchmark's JSON into tables: `python -m bench.report RESULTS [PAGE]`."""

import itertools
import json
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import threadpoolctl

import fastmlsp
from bench.case import OURS
from bench.table import CASES

MARKER = "<!-- Everything below is written by `make bench`. -->"


def describe_machine(machine_info):
    from fastmlsp._kernels.host import LANES

    blas = sorted(
        {
            f"{lib['internal_api']} {lib.get('architecture', '')} on {lib['num_threads']} threads"
            for lib in threadpoolctl.threadpool_info()
            if lib["user_api"] == "blas" and "numpy" in lib["filepath"]
        }
    )
    versions = [f"{x} {metadata.version(x)}" for x in ("numba", "numpy", "scipy", "scikit-learn")]
    return (
        f"{machine_info['cpu']['brand_raw']}, {64 * LANES}-bit vectors, "
        f"{fastmlsp.get_config()['threads']} threads. NumPy's BLAS: {', '.join(blas)}. "
        f"Python {machine_info['python_version']}, {', '.join(versions)}."
    )


def _time(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _measured(result):
    if result is None:
        return "missing"
    seconds, error = result
    return (
        _time(seconds) if error is None else f"{_time(seconds)} ({error:.0e})".replace("0e+00", "0")
    )


def _row(case, results):
    ratios, wanted = [], []
    for group, target in case.targets.items():
        times = [results[name][0] for name in group if name in results]
        ratio = min(times) / results[OURS][0] if times else None
        ratios.append("missing" if ratio is None else f"**{ratio:.3g}×**")
        wanted.append(f"{target:.2g}×" + (" (missed)" if ratio and ratio < target else ""))
    others = "; ".join(f"{x} {_measured(results.get(x))}" for x in case.contenders if x != OURS)
    cells = [case.name, "; ".join(ratios), "; ".join(wanted), _measured(results[OURS]), others]
    return f"| {' | '.join(cells)} |"


def tables(run):
    results = defaultdict(dict)
    for entry in run["benchmarks"]:
        info = entry["extra_info"]
        results[info["case"]][info["contender"]] = entry["stats"]["min"], info["error"]
    timed = [(CASES[index], found) for index, found in sorted(results.items()) if OURS in found]
    lines = ["", run["machine"]]
    for section, rows in itertools.groupby(timed, lambda pair: pair[0].section):
        header = "| Case | Speed-up | Target | fastmlsp (error) | Others (error) |"
        lines += ["", f"## {section}", "", header, "|---|---|---|---|---|"]
        lines += [_row(*row) for row in rows]
    return "\n".join(lines) + "\n"


def main(results, page=None):
    text = tables(json.loads(Path(results).read_text()))
    print(text)
    if page is not None:
        introduction = Path(page).read_text(encoding="utf-8").partition(MARKER)[0]
        Path(page).write_text(f"{introduction}{MARKER}\n{text}", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
