"""Kernel density estimation."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, check_choice, check_real
from fastmlsp._estimator import Fitted, Settings
from fastmlsp._solvers import bandwidth as bandwidths
from fastmlsp._solvers.kde import KERNELS, Mixture
from fastmlsp._solvers.spread import WeightedSample
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.samples import Samples
from fastmlsp.density._base import Density


class KernelDensity(Density[Samples, Mixture]):
    """Kernel density estimate whose log-density is right at every query, tails included."""

    _summary_type = Samples

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: str = "gaussian",
        rtol: float = 1e-6,
        method: str = "auto",
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.rtol = rtol
        self.method = method
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def bandwidth_(self) -> Floats:
        """√diag H, of shape (n_features,)."""
        return self._model().bandwidth.widths.copy()

    @property
    def bandwidth_matrix_(self) -> Floats:
        """H, of shape (n_features, n_features)."""
        return self._model().bandwidth.matrix()

    def loo_logpdf(self) -> Floats:
        """Return the leave-one-out log-density of each input row."""
        fitted, model = self._state(), self._model()
        batch = fitted.summary.whole()
        scores = model.loo_logpdf(counts=fitted.tally.has_counts(fitted.settings.weight_kind))
        places = batch.dropped_at - np.arange(len(batch.dropped_at))
        return np.insert(scores, places, model.logpdf(batch.dropped))

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        bandwidths.check(settings.bandwidth, columns.count)
        check_choice(settings.kernel, "kernel", KERNELS)
        check_real(settings.rtol, "rtol", 0, 1)
        check_choice(settings.method, "method", ("auto", "direct"))

    def _summarise(self, chunk: Chunk, settings: Settings) -> Samples:
        return Samples.of(chunk.rows, chunk.weights)

    def _note_dropped(self, summary: Samples, chunk: Chunk, kept: NDArray[np.bool_]) -> Samples:
        return summary.with_dropped(chunk.rows, kept)

    def _solve(self, fitted: Fitted[Samples, Mixture]) -> Mixture:
        settings, samples = fitted.settings, fitted.summary
        points, weights, _, _ = samples.whole()
        if isinstance(settings.bandwidth, str):
            sample = WeightedSample(
                points,
                None if weights is None else weights / fitted.tally.unit,
                fitted.n_effective,
                samples.extent,
                samples.epsilon,
                fitted.columns.label,
            )
            bandwidth = bandwidths.from_rule(settings.bandwidth, sample, settings.kernel)
        else:
            bandwidth = bandwidths.from_numbers(settings.bandwidth, fitted.columns.count)
        return Mixture(points, weights, bandwidth, settings.kernel)
