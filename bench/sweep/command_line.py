"""The commands, each beside the script that a user would otherwise write."""

import subprocess
import sys
from functools import partial

import pandas as pd

from bench.case import OURS

READ = """
import pickle, sys, numpy as np, pandas as pd
table = pd.read_csv(sys.argv[1], engine="pyarrow")
X = table[[name for name in table if name.startswith("x")]].to_numpy()
"""
SAVE = "\nopen(sys.argv[2], 'wb').write(pickle.dumps(model))"
APPLY = """
import pyarrow, pyarrow.csv
values = pickle.load(open(sys.argv[2], "rb")).{}(X).reshape(len(X), -1)
pyarrow.csv.write_csv(pyarrow.table({{str(k): x for k, x in enumerate(values.T)}}), sys.argv[3])
"""
MODELS = [
    ("moments", None, "NumPy", "model = np.cov(X.T)", None),
    ("pca", None, "scikit-learn", "from sklearn.decomposition import PCA; model = PCA().fit(X)", "transform"),
    (
        "least-squares", "t", "scikit-learn",
        "from sklearn.linear_model import Ridge; model = Ridge(1e-9).fit(X, table.t)", "predict",
    ),
    (
        "bayes", "y", "scikit-learn",
        "from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA\n"
        "model = QDA(solver='eigen').fit(X, table.y)",
        "predict_proba",
    ),
]  # fmt: skip
"""Our name, the target, the peer, its fit, and the method to apply."""


def _ready(lines):
    run = partial(subprocess.run, check=True, capture_output=True)
    calls = {name: partial(run, [sys.executable, *line]) for name, line in lines.items()}
    return lambda: {name: lambda call=call: call for name, call in calls.items()}


def jobs(sample):
    """Yield each job's name, and a function that gives its contenders. Later jobs need earlier ones."""
    frame = pd.DataFrame(sample.X).add_prefix("x")
    path = sample.file(frame.assign(y=sample.y, t=sample.t))
    ours, saved, pickled = ["-m", "fastmlsp"], path.with_suffix(".npz"), path.with_suffix(".pickle")
    for model, target, peer, script, method in MODELS:
        options = ["--columns", ",".join(frame), *(["--target", target] if target else [])]
        fitting = {
            OURS: [*ours, "fit", model, path, *options, "-o", saved],
            peer: ["-c", READ + script + SAVE, path, pickled],
        }
        yield f"fastmlsp fit {model}", _ready(fitting)
        if method:
            output = path.with_name("out.csv")
            applying = {
                OURS: [*ours, "apply", saved, path, "--method", method, "-o", output],
                peer: ["-c", READ + APPLY.format(method), path, pickled, output],
            }
            yield f"fastmlsp apply {model}", _ready(applying)
    yield "fastmlsp merge", _ready({OURS: [*ours, "merge", saved, "-o", path.with_name("all.npz")]})
    yield "fastmlsp show", _ready({OURS: [*ours, "show", saved]})
