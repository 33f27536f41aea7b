"""Fast, exact classical machine learning for signal processing.

Names load on first use, so importing the package imports neither Numba nor scikit-learn.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastmlsp._config import config, get_config, set_config

if TYPE_CHECKING:
    from fastmlsp._load import load as load
    from fastmlsp.compat.edges import histogram_bin_edges as histogram_bin_edges
    from fastmlsp.compat.histograms import histogram as histogram
    from fastmlsp.compat.histograms import histogram2d as histogram2d
    from fastmlsp.compat.histograms import histogramdd as histogramdd
    from fastmlsp.compat.kde import gaussian_kde as gaussian_kde
    from fastmlsp.density.histogram import Histogram as Histogram
    from fastmlsp.density.kde import KernelDensity as KernelDensity

__version__ = "0.1.0"

_HOMES = {
    "KernelDensity": "density.kde",
    "gaussian_kde": "compat.kde",
    "Histogram": "density.histogram",
    "histogram": "compat.histograms",
    "histogram2d": "compat.histograms",
    "histogramdd": "compat.histograms",
    "histogram_bin_edges": "compat.edges",
    "load": "_load",
}

__all__ = ["config", "get_config", "set_config", *_HOMES]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastmlsp' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"fastmlsp.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
