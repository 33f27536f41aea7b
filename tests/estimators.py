"""The estimators that the property tests and scikit-learn's checks run over."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from fastmlsp import (
    PCA,
    BayesClassifier,
    Bernoulli,
    Gaussian,
    Histogram,
    KernelDensity,
    KernelRegression,
    LeastSquares,
    LeastSquaresClassifier,
    LinearDiscriminantAnalysis,
    LogisticRegression,
    Moments,
    Poisson,
)


def correlated(rng, n):
    return rng.normal(size=(n, 3)) @ np.array([[1, 0.5, 0], [0, 1, -0.3], [0, 0, 2]])


@dataclass(frozen=True)
class Subject:
    prototype: object
    read: Callable = lambda model, Q: model.logpdf(Q)
    """The estimator's main result at the rows Q."""
    in_units: Callable = lambda result, units: result - np.log(units).sum()
    """What that result becomes when each column is multiplied by its unit."""
    data: Callable = correlated
    target: Callable = lambda X, rng: None
    tolerance: float = 1e-10
    integer_scale: int = 64

    def new(self, **settings):
        return clone(self.prototype).set_params(**settings)


def labels(X, rng):
    """Three classes, of which one appears late."""
    noisy = X[:, 0] + rng.normal(size=len(X)) > np.median(X[:, 0])
    return np.where(
        (np.arange(len(X)) > len(X) // 2) & (X[:, 1] > 0), "late", np.where(noisy, "b", "a")
    )


def unchanged(result, units):
    return result


def moments_at(model, Q):
    model._reader(is_query=True).rows(Q, model._state().columns)
    return (
        np.vstack([model.covariance(ddof=0), model.within_scatter_ / model.class_counts_.sum()])
        / np.tile(model.covariance().diagonal() ** 0.5, 2)[:, None]
        / model.covariance().diagonal() ** 0.5
    )


def projection(prototype, **more):
    return Subject(prototype, lambda model, Q: model.transform(Q), unchanged, **more)


def classifier(prototype, **more):
    return Subject(
        prototype, lambda model, Q: model.predict_proba(Q), unchanged, target=labels, **more
    )


def responses(X, rng):
    return np.c_[np.sin(X[:, 0]) + X[:, 1], X[:, 2] ** 2] + rng.normal(size=(len(X), 2)) / 4


def regression(prototype, target=responses, **more):
    return Subject(prototype, lambda model, Q: model.predict(Q), unchanged, target=target, **more)


BINARY = {"data": lambda rng, n: (correlated(rng, n) > 0.3) * 1.0, "integer_scale": 1}
COUNTS = {"data": lambda rng, n: rng.poisson([1, 5, 30], (n, 3)) * 1.0, "integer_scale": 1}

SUBJECTS = {
    "kde": Subject(KernelDensity(), tolerance=3e-6),
    "kde-silverman": Subject(KernelDensity("silverman", rtol=0)),
    "kde-exponential": Subject(KernelDensity("nrd0", "exponential", rtol=0)),
    "kde-biweight": Subject(KernelDensity("scott", "biweight", rtol=0)),
    "histogram": Subject(Histogram(6)),
    "moments": Subject(Moments(), moments_at, unchanged, target=labels),
    "moments-fading": Subject(Moments(150), moments_at, unchanged, target=labels),
    "pca": projection(PCA()),
    "pca-zca": projection(PCA(2, "zca", standardize=True)),
    "lda": classifier(LinearDiscriminantAnalysis()),
    "lda-auto": projection(LinearDiscriminantAnalysis(shrinkage="auto"), target=labels),
    "gaussian": Subject(Gaussian()),
    "gaussian-diag": Subject(Gaussian("diag")),
    "bernoulli": Subject(Bernoulli(1.0), **BINARY),
    "poisson": Subject(Poisson(), **COUNTS),
    "bayes": classifier(BayesClassifier()),
    "least-squares": regression(LeastSquares()),
    "least-squares-fading": regression(LeastSquares(halflife=150), lambda *x: responses(*x)[:, 0]),
    "kernel-regression": regression(KernelRegression(), tolerance=1e-4),
    "local-linear": regression(KernelRegression("nrd0", 1, rtol=0), tolerance=1e-8),
    "least-squares-classifier": Subject(
        LeastSquaresClassifier(),
        lambda model, Q: model.decision_function(Q),
        unchanged,
        target=labels,
    ),
    "logistic": classifier(LogisticRegression(np.inf)),
    "bayes-groups": classifier(
        BayesClassifier(
            [(KernelDensity("scott", rtol=0), [2]), (Gaussian("diag"), [0, 1])], tied=True
        )
    ),
}

EXEMPT = {
    **{
        (name, change): "its values are discrete"
        for name in ("bernoulli", "poisson")
        for change in ("origin", "units")
    },
    **{
        (name, change): "a half-life counts rows in their order"
        for name in ("moments-fading", "least-squares-fading")
        for change in ("order", "weights", "relative")
    },
    **{
        (
            "logistic",
            change,
        ): "it needs several passes, so it does not stream; see test_linear_classifiers"
        for change in ("chunking", "order", "merging", "streams")
    },
    ("pca", "units"): "components depend on the columns' units",
    ("histogram", "origin"): "a growing histogram's lattice is anchored at zero",
    ("histogram", "units"): "a growing histogram's bins are powers of two wide",
}
"""(subject, property): why it cannot hold, by the model's definition."""

_ONE_VARIABLE = {"check_fit1d": "a 1-D array is one variable; see test_one_dimensional_input"}
_WIDE = {
    "check_sample_weight_equivalence_on_dense_data": (
        "its data has 30 columns and 15 rows; see test_weights_reach_everything"
    )
}

INAPPLICABLE_CHECKS = {
    "KernelDensity": _ONE_VARIABLE | _WIDE,
    "Histogram": _ONE_VARIABLE | _WIDE,
    "KernelRegression": _ONE_VARIABLE,
    "Moments": _ONE_VARIABLE,
    "Gaussian": _ONE_VARIABLE | _WIDE,
}
"""scikit-learn's checks that cannot apply, each with the reason and the test in its place."""

CONTINUOUS_DATA = r"(Bernoulli|Poisson) needs .* but X has"
"""The error of the checks that cannot apply because they feed a discrete density other values."""
