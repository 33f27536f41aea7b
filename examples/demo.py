"""Class densities of the Wisconsin breast cancer data, with time and error beside SciPy's."""

import sys
import time
from pathlib import Path

import numpy as np
import scipy.stats
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

from fastmlsp import KernelDensity

FEATURES = ["mean radius", "mean concave points"]


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def ours(samples, queries):
    return KernelDensity("scott").fit(samples).logpdf(queries)


def scipys(samples, queries):
    return scipy.stats.gaussian_kde(samples.T).logpdf(queries.T)


def main(picture):
    data = load_breast_cancer()
    X = data.data[:, [list(data.feature_names).index(name) for name in FEATURES]]
    axes = np.linspace(5, 30, 500), np.linspace(-0.02, 0.22, 500)
    queries = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)

    figure = Figure(figsize=(6, 4.5), layout="constrained")
    ax = figure.subplots()
    for label, (name, colour) in enumerate(zip(data.target_names, ["C3", "C0"], strict=True)):
        samples = X[data.target == label]
        ours(samples, queries)  # The first call compiles.
        logs, seconds = timed(ours, samples, queries)
        expected, scipy_seconds = timed(scipys, samples, queries)
        print(
            f"{name}: {len(samples)} samples × {len(queries):,} queries in {seconds * 1e3:.0f} ms; "
            f"SciPy {scipy_seconds * 1e3:.0f} ms ({scipy_seconds / seconds:.0f}×); "
            f"log-densities differ by at most {np.abs(logs - expected).max():.0e}"
        )
        ax.scatter(*samples.T, s=6, color=colour, alpha=0.5, label=name)
        ax.contour(*axes, np.exp(logs).reshape(500, 500), levels=6, colors=colour, linewidths=1)
    ax.set(xlabel=FEATURES[0], ylabel=FEATURES[1], title="Wisconsin breast cancer")
    ax.legend()
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=130)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
