"""Kernel regression."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute.bandwidth_matrix import Bandwidth
from fastmlsp._compute.copying import copy_rows
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers import bandwidth as bandwidths
from fastmlsp._solvers.compressed import within_budget
from fastmlsp._solvers.compressed_smoother import CompressedSmoother, stand_ins
from fastmlsp._solvers.kernel_settings import check_kernel_settings, pruning_tolerance
from fastmlsp._solvers.smoother import Scales, Smoother
from fastmlsp._solvers.smoother_bandwidth import cross_validated
from fastmlsp._solvers.spread import WeightedSample
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._sources.lazy import over_chunks
from fastmlsp._summaries.examples import Examples
from fastmlsp.regression._base import Regressor, targets_of

type Model = Smoother | CompressedSmoother

_CELLS_PER_BANDWIDTH = 4  # With fewer, compressed rows could certify little.
_MOST_WIDENING = 1.5


class KernelRegression(Regressor[Examples, Model]):
    """Estimate E[y | x] by Gaussian-weighted local means or local lines, for one or many targets.

    Parameters
    ----------
    bandwidth : str, float, array of shape (n_features,) or (n_features, n_features)
        As for `KernelDensity`. "auto" and "cv" give each column the width that best predicts each
        row from the others.
    degree : int
        0 for Nadaraya and Watson's local mean; 1 for a local line, or the mean where it is singular.
    rtol : float
        Each prediction is off by at most this share of the range of its target, plus rounding.
    method : str
        "auto" takes the cheapest method that meets `rtol`; "direct" sums all pairs.
    max_memory : int
        Bytes of rows that `partial_fit`, `merge` or a chunked source may keep before compressing.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = Examples
    _takes_flat = True

    def __init__(
        self,
        bandwidth: Any = "auto",
        degree: int = 0,
        rtol: float = 1e-6,
        method: str = "auto",
        max_memory: int = 2**28,
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.degree = degree
        self.rtol = rtol
        self.method = method
        self.max_memory = max_memory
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

    @property
    def compressed_(self) -> bool:
        """Whether rows have been compressed to fit `max_memory`."""
        return self._state().summary.cells is not None

    @over_chunks
    def predict(self, X: Any) -> Any:
        """Return E[y | x] at each row, of shape (n_samples,) or (n_samples, n_targets)."""
        model, rows, broken = self._model(), self._rows(X), None
        try:
            queries, extent = copy_rows(rows)
        except NonFiniteError:
            broken = self._refuse_non_finite(rows, np.arange(len(rows)))
            queries, extent = copy_rows(rows[~broken])
        values = model.scales.outward(model.heights(model.scales.drawn_in(queries, extent)))
        if broken is not None:
            found, values = values, np.full((len(rows), values.shape[1]), math.nan)
            values[~broken] = found
        values = self._state().summary.targets.shaped(values)
        return values[0] if np.isscalar(X) else values

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        settings.bandwidth = columns.in_order(settings.bandwidth, "bandwidth")
        check_kernel_settings(settings, columns.count)
        if settings.degree not in (0, 1):
            raise ValueError(f"degree must be 0 or 1, got {settings.degree!r}.")

    def _summarise(self, chunk: Chunk, settings: Settings) -> Examples:
        y, targets = targets_of(chunk)
        return Examples.of(chunk.rows, y, chunk.weights, targets)

    def _within_budget(self, summary: Examples, settings: Settings, columns: Columns) -> Examples:
        overflows = summary.nbytes > settings.max_memory and summary.proportions is None
        if overflows and isinstance(settings.bandwidth, str) and 1 < columns.count <= 3:
            # Cells that followed the columns' spreads could be far too wide along the one that matters.
            rows, weights, _, _ = summary.samples.whole()
            found = cross_validated(
                rows, weights, columns.count, int(settings.degree), counts=False
            )
            summary = replace(summary, proportions=found.widths)
        return within_budget(summary, settings)

    def _solve(self, fitted: Fitted[Examples, Model]) -> Model:
        examples, settings, bandwidth = fitted.summary, fitted.settings, _bandwidth(fitted)
        scales = Scales(examples.samples.extent, bandwidth, int(settings.degree))
        if examples.cells:
            return CompressedSmoother(examples, scales, bandwidth, settings)
        rows, weights, _, _ = examples.samples.whole()
        rtol = pruning_tolerance(settings)
        return Smoother(rows, weights, scales, bandwidth, rtol)


def _bandwidth(fitted: Fitted[Examples, Model]) -> Bandwidth:
    examples, rule, columns = fitted.summary, fitted.settings.bandwidth, fitted.columns.count
    if not isinstance(rule, str):
        return bandwidths.from_numbers(rule, columns)
    samples, counts = examples.samples, fitted.tally.has_counts(fitted.settings.weight_kind)
    rows, weights = stand_ins(examples) if examples.cells else samples.whole()[:2]
    if rule in ("auto", "cv"):
        found = cross_validated(rows, weights, columns, int(fitted.settings.degree), counts=counts)
        least = examples.lattice.widths * _CELLS_PER_BANDWIDTH if examples.lattice else 0.0
        # A much wider one would blur the curve unseen; as it is, queries say what is wrong.
        return Bandwidth(np.clip(least, found.widths, _MOST_WIDENING * found.widths))
    sample = WeightedSample(
        np.ascontiguousarray(rows[:, :columns]),
        None if weights is None else weights / fitted.tally.unit,
        fitted.n_effective,
        samples.extent[:, :columns],
        samples.epsilon,
        fitted.columns.label,
        counts,
    )
    return bandwidths.from_rule(rule, sample, "gaussian", None)
