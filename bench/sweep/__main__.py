"""Time every job on every input: `python -m bench.sweep RESULTS [JOBS] [INPUTS]`, with patterns."""

import json
import sys
import warnings
from pathlib import Path

from bench.sweep.run import sweep


def main(path, jobs="", inputs=""):
    warnings.simplefilter("ignore")
    results = []
    for result in sweep(jobs, inputs):
        results.append(result)
        times = ", ".join(f"{name} {1e3 * x:.3g} ms" for name, x in result["seconds"].items())
        differing = "".join(f" | differs from {name}" for name in result["differing"])
        print(f"{result['job']} | {result['input']} | {times}{differing}", flush=True)
        Path(path).write_text(json.dumps(results))


main(*sys.argv[1:])
