"""The estimators that the property tests and scikit-learn's checks run over."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from fastmlsp import Histogram, KernelDensity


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


SUBJECTS = {
    "kde": Subject(KernelDensity(), tolerance=3e-6),
    "kde-silverman": Subject(KernelDensity("silverman", rtol=0)),
    "kde-exponential": Subject(KernelDensity("nrd0", "exponential", rtol=0)),
    "kde-biweight": Subject(KernelDensity("scott", "biweight", rtol=0)),
    "histogram": Subject(Histogram(6)),
}

EXEMPT = {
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
}
"""scikit-learn's checks that cannot apply, each with the reason and the test in its place."""
