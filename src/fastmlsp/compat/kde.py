"""SciPy's `gaussian_kde`, evaluated by our kernels."""

import operator
from typing import Any

import numpy as np
import scipy.stats
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.cuda.arrays import DeviceArray, to_host
from fastmlsp._solvers.mixture import Mixture
from fastmlsp.compat.devices import takes_device_arrays

_FAST_FROM = 2000


def _fits_a_double(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "fiu" and array.itemsize <= 8


class gaussian_kde(scipy.stats.gaussian_kde):  # type: ignore[misc]
    """`scipy.stats.gaussian_kde` with the same arguments and `(d, n)` layout, only faster.

    From 2,000 samples on, log-densities may be off by 1e-10; below that they are exact to rounding.
    Long doubles and negative weights, and points that SciPy rejects, are left to SciPy.
    """

    _prepared: tuple[tuple[Any, ...], Mixture | None] | None = None

    def __init__(self, dataset: Any, bw_method: Any = None, weights: Any = None) -> None:
        super().__init__(to_host(dataset), bw_method, to_host(weights))

    @takes_device_arrays
    def evaluate(self, points: Any) -> Any:
        """Return the density at `points`, of shape (d, m)."""
        logs = self._logpdf(points)
        if logs is None:
            return super().evaluate(points)
        with np.errstate(under="ignore"):
            return np.exp(logs, out=logs)

    __call__ = evaluate

    @takes_device_arrays
    def logpdf(self, x: Any) -> Any:
        """Return the log-density at `x`, of shape (d, m)."""
        logs = self._logpdf(x)
        return super().logpdf(x) if logs is None else logs

    def marginal(self, dimensions: Any) -> gaussian_kde:
        """Return the estimate of the given dimensions alone."""
        marginal = super().marginal(dimensions)
        marginal.__class__ = gaussian_kde
        return marginal

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    def _logpdf(self, points: Any) -> Floats | None:
        if not (isinstance(points, DeviceArray) and points.ndim == 2):
            points = np.atleast_2d(np.asarray(points))
        if points.shape == (1, self.d):
            points = points.T
        usable = points.ndim == 2 and len(points) == self.d and _fits_a_double(points)
        if not usable or (mixture := self._mixture()) is None:
            return None
        logs = mixture.logpdf(points.T)
        # A point that is not finite shows in its result, which spares copying points from a GPU.
        return logs if np.isfinite(logs).all() or np.isfinite(points).all() else None

    def _mixture(self) -> Mixture | None:
        """The prepared sum, made again whenever SciPy's code has replaced one of its inputs."""
        inputs = dataset, weights, factor = self.dataset, self.weights, self.cho_cov
        if self._prepared is None or not all(
            map(operator.is_, inputs, self._prepared[0], strict=True)
        ):
            mixture = None
            least, most, diagonal = weights.min(), weights.max(), factor.diagonal()
            positive = least >= 0 and 0 < diagonal.min() <= diagonal.max() < np.inf
            if positive and _fits_a_double(dataset) and _fits_a_double(self.covariance):
                if least == 0:
                    dataset, weights = dataset[:, weights > 0], weights[weights > 0]
                widths = np.hypot.reduce(factor, axis=1)
                bandwidth = Bandwidth(widths, None if self.d == 1 else factor)
                points = np.array(dataset.T, dtype=np.float64, order="C")
                weights = None if least == most else weights
                rtol = 0.0 if len(points) < _FAST_FROM else 1e-10
                mixture = Mixture(points, weights, bandwidth, "gaussian", rtol)
            self._prepared = inputs, mixture
        return self._prepared[1]
