"""Fast, exact classical machine learning for signal processing.

Names load on first use, so importing the package imports neither Numba nor scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastmlsp._config import config, get_config, set_config

if TYPE_CHECKING:
    from fastmlsp._checkpoint import fit_with_checkpoint as fit_with_checkpoint
    from fastmlsp._load import load as load
    from fastmlsp._sources.scan import scan as scan
    from fastmlsp._warmup import warmup as warmup
    from fastmlsp.classification.bayes import BayesClassifier as BayesClassifier
    from fastmlsp.classification.decisions import adjust_priors as adjust_priors
    from fastmlsp.classification.decisions import decide as decide
    from fastmlsp.classification.least_squares import (
        LeastSquaresClassifier as LeastSquaresClassifier,
    )
    from fastmlsp.classification.logistic import LogisticRegression as LogisticRegression
    from fastmlsp.compat.covariance import corrcoef as corrcoef
    from fastmlsp.compat.covariance import cov as cov
    from fastmlsp.compat.edges import histogram_bin_edges as histogram_bin_edges
    from fastmlsp.compat.histograms import histogram as histogram
    from fastmlsp.compat.histograms import histogram2d as histogram2d
    from fastmlsp.compat.histograms import histogramdd as histogramdd
    from fastmlsp.compat.kde import gaussian_kde as gaussian_kde
    from fastmlsp.density.comparison import compare as compare
    from fastmlsp.density.discrete import Bernoulli as Bernoulli
    from fastmlsp.density.discrete import Poisson as Poisson
    from fastmlsp.density.gaussian import Gaussian as Gaussian
    from fastmlsp.density.histogram import Histogram as Histogram
    from fastmlsp.density.kde import KernelDensity as KernelDensity
    from fastmlsp.projection.lda import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fastmlsp.projection.moments import Moments as Moments
    from fastmlsp.projection.pca import PCA as PCA
    from fastmlsp.regression.kernel import KernelRegression as KernelRegression
    from fastmlsp.regression.least_squares import LeastSquares as LeastSquares

__version__ = "0.3.0"

_HOMES = {
    "KernelDensity": "density.kde",
    "gaussian_kde": "compat.kde",
    "Histogram": "density.histogram",
    "histogram": "compat.histograms",
    "histogram2d": "compat.histograms",
    "histogramdd": "compat.histograms",
    "histogram_bin_edges": "compat.edges",
    "BayesClassifier": "classification.bayes",
    "decide": "classification.decisions",
    "adjust_priors": "classification.decisions",
    "Bernoulli": "density.discrete",
    "Poisson": "density.discrete",
    "Gaussian": "density.gaussian",
    "compare": "density.comparison",
    "Moments": "projection.moments",
    "PCA": "projection.pca",
    "LinearDiscriminantAnalysis": "projection.lda",
    "LeastSquares": "regression.least_squares",
    "KernelRegression": "regression.kernel",
    "LeastSquaresClassifier": "classification.least_squares",
    "LogisticRegression": "classification.logistic",
    "cov": "compat.covariance",
    "corrcoef": "compat.covariance",
    "scan": "_sources.scan",
    "fit_with_checkpoint": "_checkpoint",
    "warmup": "_warmup",
    "load": "_load",
}

__all__ = ["config", "get_config", "set_config", *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("fastmlsp.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastmlsp' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"fastmlsp.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
