"""From samples and settings to a kernel density estimate in the data's own units."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._compute.cuda.arrays import on_device_of, wants_gpu
from fastmlsp._compute.raster import points_of
from fastmlsp._solvers import bandwidth as bandwidths
from fastmlsp._solvers import grid
from fastmlsp._solvers.compressed import CompressedMixture, stand_ins
from fastmlsp._solvers.cumulative import Cumulative
from fastmlsp._solvers.kernel_settings import pruning_tolerance
from fastmlsp._solvers.mixture import Mixture, rounding_of
from fastmlsp._solvers.spread import WeightedSample, quantiles
from fastmlsp._solvers.walls import Walls
from fastmlsp._summaries.samples import Samples
from fastmlsp._summaries.tally import Tally

_LEAST_LOG = math.log(np.finfo(np.float64).smallest_normal)
_WIDEST = 100  # Bandwidths, in lengths between the bounds.


class KernelEstimate:
    """`settings` has the arguments of `KernelDensity`, and `samples` are logs on a log scale."""

    def __init__(
        self,
        samples: Samples,
        tally: Tally,
        settings: Any,
        label: Callable[[int], str],
        fallback: Floats | None = None,
    ) -> None:
        """`fallback` gives widths where the rule finds no spread; without it that is an error."""
        wants_gpu()  # A missing GPU fails the fit, although only queries may need one.
        self._samples, self._settings, self._logs = samples, settings, settings.scale == "log"
        self._size = tally.effective(settings.weight_kind)
        self._counts = tally.has_counts(settings.weight_kind)
        points, weights, _, _ = samples.whole()
        self._bounds = walls = Walls.parse(settings.bounds, points.shape[1])
        if walls is not None and self._logs:
            walls = walls.in_logs()
        if not isinstance(settings.bandwidth, str):
            bandwidth = bandwidths.from_numbers(settings.bandwidth, points.shape[1])
        else:
            shares = None if weights is None else weights / tally.unit
            sample = WeightedSample(
                points,
                shares,
                self._size,
                samples.extent,
                samples.epsilon,
                label,
                self._counts,
                walls,
            )
            if samples.lattice:
                sample = stand_ins(sample, samples, tally.unit)
            bandwidth = bandwidths.from_rule(settings.bandwidth, sample, settings.kernel, fallback)
        if walls is not None and (bandwidth.widths > _WIDEST * (walls.high - walls.low)).any():
            raise ValueError(f"bandwidth is over {_WIDEST} times the distance between the bounds.")
        if samples.lattice:
            row_weight = tally.total * tally.unit / self._size
            self.mixture: Mixture = CompressedMixture(
                samples, bandwidth, settings.rtol, walls, row_weight
            )
        else:
            rtol = pruning_tolerance(settings)
            self.mixture = Mixture(
                points,
                weights,
                bandwidth,
                settings.kernel,
                rtol,
                walls,
                gpu_rtol=settings.rtol,
                extent=samples.extent,
            )

    def _inward(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self._logs:
            return values
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0.0, dtype=np.float64))

    def _outward(self, values: Floats, column: Any = slice(None)) -> Floats:
        if not self._logs:
            return values
        values = np.exp(values)
        if self._bounds is None:
            return values
        return np.clip(values, self._bounds.low[column], self._bounds.high[column])

    def _per_data_unit(self, logs: Floats, points: NDArray[Any]) -> Floats:
        if self._logs:
            logs -= np.where(np.isfinite(logs)[:, None], points, 0.0).sum(axis=1)
        return logs

    def logpdf(self, queries: NDArray[Any]) -> Floats:
        if self._samples.lattice:
            return self._certified(queries, beside_peak=False)
        points = self._inward(queries)
        with on_device_of(queries):
            return self._per_data_unit(self.mixture.logpdf(points), points)

    def logpdf_on_grid(self, axes: list[Floats]) -> Floats:
        """At all points, in C order. Densities that are too small for a float lose accuracy."""
        if self._samples.lattice:
            return self._certified(points_of(axes), beside_peak=True)
        axes = [self._inward(axis) for axis in axes]
        points, floor = points_of(axes), _LEAST_LOG + sum(axis[0] for axis in axes if self._logs)
        return self._per_data_unit(self.mixture.logpdf_on_grid(axes, points, floor), points)

    def _certified(self, queries: NDArray[Any], *, beside_peak: bool) -> Floats:
        """With `beside_peak`, compression need only keep errors small beside the largest density."""
        logs, errors = self.logpdf_and_error(queries)
        if beside_peak and (peak := logs.max()) > -math.inf:
            errors = errors * np.exp(np.minimum(logs + errors - peak, 0.0))
        errors = errors / np.maximum(1.0, np.abs(logs))
        if (unsure := errors > self._settings.rtol).any():
            raise ValueError(
                f"{unsure.sum()} of {len(logs)} queries, first row {unsure.argmax()}, cannot be "
                f"certified to rtol={self._settings.rtol:g} from samples compressed to "
                f"max_memory={self._settings.max_memory}; rtol={errors[unsure].max():.1e} can be had. "
                "Use logpdf(X, return_error=True) for values with their bounds, or raise max_memory."
            )
        return logs

    def logpdf_and_error(self, queries: NDArray[Any]) -> tuple[Floats, Floats]:
        points = self._inward(queries)
        with on_device_of(queries):
            logs, errors = self.mixture.logpdf_and_error(points)
        logs = self._per_data_unit(logs, points)
        return logs, errors + rounding_of(logs)

    def _left_out(self) -> Floats:
        return self._per_data_unit(
            self.mixture.loo_logpdf(counts=self._counts), self.mixture.points
        )

    def loo_logpdf(self) -> Floats:
        if self._samples.is_compressed:
            raise ValueError(
                f"loo_logpdf needs every row, but they were compressed to fit max_memory="
                f"{self._settings.max_memory}. Raise max_memory; threshold works as it is."
            )
        _, _, dropped, dropped_at = self._samples.whole()
        return np.insert(
            self._left_out(), dropped_at - np.arange(len(dropped)), self.logpdf(dropped)
        )

    def _quantiles_of(self, logs: Floats, shares: Floats) -> Floats:
        lowest = -1e300  # Interpolating from -inf would give NaN.
        values = quantiles(np.maximum(logs, lowest), self.mixture.weights, self._size, shares)
        return np.where(values < logs[np.isfinite(logs)].min(initial=math.inf), -math.inf, values)

    def threshold(self, rates: Floats) -> Floats:
        return self._quantiles_of(self._left_out(), rates)

    def levels(self, masses: Floats) -> Floats:
        points = self.mixture.points
        logs = self._per_data_unit(self.mixture.logpdf(points), points)
        return np.exp(self._quantiles_of(logs, 1 - masses))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return self._outward(self.mixture.sample(count, rng))

    @functools.cached_property
    def _cumulative(self) -> Cumulative:
        return Cumulative(self.mixture)

    def tail(self, x: NDArray[Any], *, upper: bool) -> Floats:
        return self._cumulative.tail(self._inward(x.astype(np.float64)), upper=upper)

    def quantile(self, shares: Floats) -> Floats:
        return self._outward(self._cumulative.quantile(shares))

    def axis(self, column: int, size: int | None, ends: Floats | None) -> Floats:
        """The grid's coordinates for one column, evenly spaced on the estimate's scale."""
        if ends is None:
            return self._outward(
                grid.default_axis(self.mixture, self._samples.extent, column, size), column
            )
        if self._logs and ends[0] <= 0:
            raise ValueError(f'range must be positive when scale="log", got {ends.tolist()}.')
        size = size or grid.default_sizes(self._samples.extent.shape[1])[0]
        return (np.geomspace if self._logs else np.linspace)(ends[0], ends[1], size)
