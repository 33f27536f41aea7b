"""Kernel density estimation."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, as_ranges, as_shares, check_choice, check_count
from fastmlsp._compute.column_set import whole
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers import radial
from fastmlsp._solvers.compressed import within_budget
from fastmlsp._solvers.grid import MOST_POINTS
from fastmlsp._solvers.kde import KernelEstimate
from fastmlsp._solvers.kernel_settings import check_kernel_settings
from fastmlsp._solvers.mixture import KERNELS
from fastmlsp._solvers.walls import Walls
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.samples import Samples
from fastmlsp.density._base import Density, shaped_like


class Grid(NamedTuple):
    axes: list[Floats]
    """The coordinates along each column."""
    density: Floats
    """`density[i, j]` is the value at `(axes[0][i], axes[1][j])`."""


class KernelDensity(Density[Samples, KernelEstimate]):
    """Kernel density estimate with a bound on the error at every query, tails included.

    Parameters
    ----------
    bandwidth : str, float, array of shape (n_features,) or (n_features, n_features)
        In data units: the standard deviation of the Gaussian or the radius of a compact kernel,
        or the matrix H of their squares. Or a rule: "auto", "scott", "silverman", "nrd0", "sj",
        "isj" or "cv".
    kernel : str
        "gaussian", "epanechnikov", "tophat", "linear", "cosine", "exponential" or "biweight".
    rtol : float
        Each log-density is off by at most `rtol + 1e-12 * max(1, abs(log p))`.
    method : str
        "auto" takes the cheapest method that meets `rtol`; "direct" sums all pairs: exactly, or
        on a GPU to `rtol`.
    bounds : (low, high) or one pair for each column, with None for an open side
        The density is reflected at the bounds and is zero outside them.
    scale : str
        "log" estimates the density of the logarithms, to which the bandwidth then applies.
        Arguments and results stay in data units.
    max_memory : int
        Bytes of samples that `partial_fit`, `merge` or an iterator may keep before compressing.
    nan_policy : str
        "raise", or "omit" to drop and count rows with NaN or infinity.
    weight_kind : str
        "frequency", "importance", or "auto": frequency if all weights are whole numbers.
    """

    _summary_type = Samples
    _summary_settings = ("bounds", "scale")

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        rtol: float = 1e-6,
        method: str = "auto",
        bounds: Any = None,
        scale: str = "linear",
        max_memory: int = 2**28,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.method = method
        self.bounds = bounds
        self.scale = scale
        self.max_memory = max_memory
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def bandwidth_(self) -> Floats:
        """√diag H, of shape (n_features,)."""
        return self._model().mixture.bandwidth.widths.copy()

    @property
    def bandwidth_matrix_(self) -> Floats:
        """H, of shape (n_features, n_features)."""
        return self._model().mixture.bandwidth.matrix()

    @property
    def compressed_(self) -> bool:
        """Whether samples have been compressed to fit `max_memory`."""
        return self._state().summary.is_compressed

    @over_chunks
    def logpdf(self, X: Any, return_error: bool = False) -> Any:
        """Return the log-density at each row of `X`, of shape (n_queries,).

        A row with NaN gives NaN, and one with infinity gives -inf. With `return_error`, return
        also a bound on the error of each; then no query is refused for want of accuracy.
        """
        if not return_error:
            return super().logpdf(X)
        return tuple(shaped_like(x, X) for x in self._model().logpdf_and_error(self._rows(X)))

    def loo_logpdf(self) -> Floats:
        """Return the log-density at each input row without that row; a count loses one unit."""
        return self._model().loo_logpdf()

    def threshold(self, rate: Any) -> Any:
        """Return the log-density that a share `rate` of new data falls below."""
        return self._model().threshold(as_shares(rate, "rate")).reshape(np.shape(rate))[()]

    def levels(self, masses: Any) -> Any:
        """Return the densities whose contours enclose those shares of the data."""
        return self._model().levels(as_shares(masses, "masses")).reshape(np.shape(masses))[()]

    def grid(self, size: Any = None, range: Any = None) -> Grid:
        """Return the density at the points of a regular grid.

        Parameters
        ----------
        size : int or one for each column
            By default 1,024, 256 or 64 for one, two or three columns; more for a narrow bandwidth.
        range : (low, high) or one pair for each column
            By default the data and four bandwidths more, without far outliers that would make the
            step wider than the bandwidth.
        """
        model, columns = self._model(), self.n_features_in_
        sizes = [size] * columns if np.ndim(size) == 0 else list(size)
        if len(sizes) != columns:
            raise ValueError(f"size must be one integer, or one for each of the {columns} columns.")
        sizes = [None if count is None else check_count(count, "size", 2) for count in sizes]
        _check_grid_size([count or 2 for count in sizes])
        ranges = as_ranges(range, columns)
        axes = [model.axis(k, sizes[k], ends) for k, ends in enumerate(ranges)]
        _check_grid_size(shape := [len(axis) for axis in axes])
        logs = model.logpdf_on_grid(axes)
        with np.errstate(under="ignore"):
            return Grid(axes, np.exp(logs, out=logs).reshape(shape))

    def marginal(self, columns: Any) -> Self:
        """Return the fitted estimator of the exact density of those columns, by name or position."""
        fitted, bandwidth = self._state(), self._model().mixture.bandwidth
        places = fitted.columns.indices(columns)
        walls = Walls.parse(fitted.settings.bounds, fitted.columns.count)
        return self._of_fewer_columns(
            places,
            fitted.summary.marginal(places),
            bandwidth=bandwidth.marginal(places),
            kernel=radial.marginal(fitted.settings.kernel, fitted.columns.count - len(places)),
            bounds=walls and walls.pairs(places),
        )

    def _rows(self, X: Any) -> NDArray[Any]:
        """Queries on a GPU stay there."""
        return whole(self._reader(is_query=True).rows(X, self._state().columns)[0])

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        settings.bandwidth = columns.in_order(settings.bandwidth, "bandwidth")
        check_kernel_settings(settings, columns.count)
        check_choice(settings.kernel, "kernel", KERNELS)
        check_choice(settings.scale, "scale", ("linear", "log"))
        Walls.parse(settings.bounds, columns.count)

    def _summarise(self, chunk: Chunk, settings: Settings) -> Samples:
        samples = Samples.of(chunk.rows, chunk.weights)
        if not len(chunk.rows):
            return samples
        if (walls := Walls.parse(settings.bounds, chunk.columns.count)) is not None:
            outside = (samples.extent < walls.low) | (samples.extent > walls.high)
            _refuse(samples.extent, outside, chunk.columns, f"outside bounds={settings.bounds!r}")
        if settings.scale == "log":
            _refuse(
                samples.extent,
                samples.extent <= 0,
                chunk.columns,
                'but scale="log" needs positive values',
            )
            return samples.in_logs()
        return samples

    def _note_dropped(self, summary: Samples, chunk: Chunk, kept: NDArray[np.bool_]) -> Samples:
        return summary.with_dropped(chunk.rows, kept)

    def _within_budget(self, summary: Samples, settings: Settings, columns: Columns) -> Samples:
        return within_budget(summary, settings, settings.kernel)

    def _solve(self, fitted: Fitted[Samples, KernelEstimate]) -> KernelEstimate:
        fitted.summary = fitted.summary.settled()
        return KernelEstimate(fitted.summary, fitted.tally, fitted.settings, fitted.columns.label)


def _check_grid_size(sizes: list[int]) -> None:
    if math.prod(sizes) * len(sizes) > MOST_POINTS:
        raise ValueError(
            f"A grid of size {sizes} has over {MOST_POINTS} coordinates; use a smaller size, or "
            "marginal for fewer columns."
        )


def _refuse(extent: Floats, wrong: NDArray[np.bool_], columns: Columns, reason: str) -> None:
    if wrong.any():
        side, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"X has {extent[side, column]} in column {columns.label(column)}, {reason}."
        )
