import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def assert_logs_close(actual, expected, rtol=0.0):
    """The documented bound: rtol + 1e-12 max(1, |log p|), and -inf in the same rows."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    allowed = rtol + 1e-12 * np.maximum(1, np.abs(expected[finite]))
    excess = np.abs(actual[finite] - expected[finite]) / allowed
    assert np.all(excess <= 1), f"the error is {excess.max():.3g} times the bound"


def random_bandwidth(rng, d, scale=1.0):
    factor = rng.normal(size=(d, d))
    return (factor @ factor.T / d + 0.2 * np.eye(d)) * scale**2


def start_python(code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=os.environ | {key: str(value) for key, value in environment.items()},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    try:
        output = process.communicate(timeout=280)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def run_python(code, *arguments, **environment):
    return output_of(start_python(code, *arguments, **environment))
