"""Densities of the Wisconsin breast cancer classes and of a million points, beside SciPy's."""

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


def cancer_classes(ax):
    data = load_breast_cancer()
    X = data.data[:, [list(data.feature_names).index(name) for name in FEATURES]]
    axes = np.linspace(5, 30, 500), np.linspace(-0.02, 0.22, 500)
    queries = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)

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


def million_points(ax, n=1_000_000):
    rng = np.random.default_rng(0)
    turns = rng.uniform(1, 12, n)
    X = (
        np.column_stack([np.cos(turns), np.sin(turns)]) * turns[:, None]
        + rng.standard_t(5, (n, 2)) / 2
    )
    ours(X, X)
    logs, seconds = timed(ours, X, X)
    checked = np.r_[np.argsort(logs)[:50], np.arange(50)]  # The least likely points, and any.
    expected, scipy_seconds = timed(scipys, X, X[checked])
    print(
        f"spiral: {n:,} samples × {n:,} queries in {seconds * 1e3:.0f} ms; SciPy took "
        f"{scipy_seconds:.1f} s for {len(checked)} of them, so about "
        f"{scipy_seconds * n / len(checked) / 3600:.1f} hours for all; "
        f"there, log-densities differ by at most {np.abs(logs[checked] - expected).max():.0e}"
    )
    (x, y), density = KernelDensity().fit(X).grid(400, (-15, 15))
    ax.pcolormesh(x, y, density.T**0.5, cmap="magma")
    ax.set(aspect="equal", title="A million points, automatic bandwidth")


def main(picture):
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    cancer_classes(left)
    million_points(right)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=130)
    print(f"Saved {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
