"""Start-up in new processes: the import, and each feature's first result from a cold and a warm cache."""

import os
import subprocess
import sys
import tempfile

PREPARED = """
import time, numpy as np, numba, scipy.linalg, scipy.special, scipy.stats, sklearn.base
rng = np.random.default_rng(0)
X = rng.normal(size=(100_000, 8))
few, t = X[:500], X.sum(axis=1) + rng.normal(size=len(X))
y = t > 0
"""

FEATURES = {
    "histogram": "fm.histogram(X[:, 0], 64)",
    "cov": "fm.cov(X.T)",
    "gaussian_kde": "fm.gaussian_kde(few.T)(few.T)",
    "KernelDensity, 500 rows": "fm.KernelDensity().fit(few[:, :2]).logpdf(few[:, :2])",
    "KernelDensity, 1e5 rows": "fm.KernelDensity().fit(X[:, :2]).logpdf(X[:, :2])",
    "KernelDensity.grid, 1e5 rows": "fm.KernelDensity().fit(X[:, :2]).grid()",
    "Histogram": "fm.Histogram().fit(X[:, :2]).logpdf(X[:, :2])",
    "Gaussian": "fm.Gaussian().fit(X).logpdf(X)",
    "PCA": "fm.PCA().fit_transform(X)",
    "LinearDiscriminantAnalysis": "fm.LinearDiscriminantAnalysis().fit(X, y).predict(X)",
    "BayesClassifier": "fm.BayesClassifier().fit(X, y).predict(X)",
    "LeastSquares": "fm.LeastSquares().fit(X, t).predict(X)",
    "LeastSquaresClassifier": "fm.LeastSquaresClassifier().fit(X, y).predict(X)",
    "LogisticRegression": "fm.LogisticRegression().fit(X, y).predict(X)",
    "KernelRegression, 500 rows": "fm.KernelRegression().fit(few[:, :2], t[:500]).predict(few[:, :2])",
    "KernelRegression, 1e5 rows": "fm.KernelRegression(0.2).fit(X[:, :2], t).predict(X[:, :2])",
}


def seconds(statement, prepared, cache):
    lines = [prepared, "start = time.perf_counter()", "import fastmlsp as fm", statement]
    code = "\n".join([*lines, "print(time.perf_counter() - start)"])
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def table():
    with tempfile.TemporaryDirectory() as cache:
        bare = min(seconds("", "import time", cache) for _ in range(5))
    lines = [f"`import fastmlsp` takes {1e3 * bare:.0f} ms.", ""]
    lines += ["| First result | Cold cache | Warm cache |", "|---|---|---|"]
    for name, statement in FEATURES.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (seconds(statement, PREPARED, cache) for _ in range(3))
        lines.append(f"| {name} | {cold:.1f} s | {min(warm):.2f} s |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table())
