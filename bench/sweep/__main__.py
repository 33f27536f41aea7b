"""Time every job on every input: `python -m bench.sweep RESULTS [JOBS] [INPUTS]`, with patterns."""

import json
import re
import sys
import warnings
from pathlib import Path

from bench.sweep.inputs import SHAPES
from bench.sweep.run import sweep


def main(path, jobs="", inputs=""):
    warnings.simplefilter("ignore")
    results = []
    for result in sweep(jobs, {name: x for name, x in SHAPES.items() if re.search(inputs, name)}):
        results.append(result)
        times = ", ".join(f"{name} {1e3 * x:.3g} ms" for name, x in result["seconds"].items())
        differing = " | the answers differ" * (result["agrees"] is False)
        print(f"{result['job']} | {result['input']} | {times}{differing}", flush=True)
        Path(path).write_text(json.dumps(results))


main(*sys.argv[1:])
