"""The streaming, mergeable histogram."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, check_choice
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._solvers.histogram import Steps
from fastmlsp._solvers.rank import quotient_or_zero
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.bin_axis import parse_axes
from fastmlsp._summaries.bins import Bins
from fastmlsp.density._base import Density


class _Traits(NamedTuple):
    circular: bool = False
    discrete: bool = False


@dataclass(frozen=True, eq=False)
class PlottableAxis:
    """An axis of the UHI plotting protocol: a sequence of (lower, upper) edges."""

    edges: Floats
    label: str
    traits = _Traits()

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, index: int) -> tuple[float, float]:
        return float(self.edges[:-1][index]), float(self.edges[1:][index])

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlottableAxis) and np.array_equal(self.edges, other.edges)


class Histogram(Density[Bins, Steps]):
    """Histogram density in any dimension, which streams and merges exactly.

    It follows the UHI plotting protocol, so `hist` and `mplhep` can draw it.

    Parameters
    ----------
    bins : "auto", int, array of edges, or an int or edges for each column
        "auto" is 256 for up to three columns, and fewer beyond, to fit 2**24 cells.
    range : (low, high) or one pair for each column
        Values outside are counted in `n_outside_`. An axis with neither a range nor edges grows
        to hold every value in at most `bins` bins, whose width is a power of two.
    scale : str
        "log" spaces the edges evenly in the logarithm. Zeros then count as outside.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = Bins
    _summary_settings = ("bins", "range", "scale")
    kind = "COUNT"

    def __init__(
        self,
        bins: Any = "auto",
        range: Any = None,
        scale: str = "linear",
        *,
        nan_policy: str = "raise",
        weight_kind: str = "auto",
    ) -> None:
        self.bins = bins
        self.range = range
        self.scale = scale
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    @property
    def counts_(self) -> NDArray[Any]:
        """The weight in each cell, with one axis for each column; int64 if there are no weights."""
        return self._model().table.sums.copy()

    @property
    def edges_(self) -> list[Floats]:
        """The bin edges of each column."""
        return [edges.copy() for edges in self._model().edges]

    @property
    def n_outside_(self) -> Any:
        """The number of rows in no cell, or their weight."""
        return self._model().table.outside.sum().item()

    @property
    def axes(self) -> list[PlottableAxis]:
        names = self._state().columns.names or [""] * self.n_features_in_
        return list(map(PlottableAxis, self.edges_, names, strict=True))

    def values(self) -> Floats:
        """Return `counts_` as floats."""
        return self._model().table.sums.astype(np.float64)

    def variances(self) -> Floats:
        """Return the variance of each cell: its count, or its sum of squared relative weights."""
        fitted, squares = self._state(), self._model().table.squares
        if squares is None or fitted.tally.has_counts(fitted.settings.weight_kind):
            return self.values()
        return squares.copy()

    def counts(self) -> Floats:
        """Return the effective number of rows in each cell."""
        values, variances = self.values(), self.variances()
        return values * quotient_or_zero(values, variances)

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        check_choice(settings.scale, "scale", ("linear", "log"))

    def _summarise(self, chunk: Chunk, settings: Settings) -> Bins:
        axes = parse_axes(settings.bins, settings.range, settings.scale, chunk.columns.count)
        return Bins.of(axes, chunk.rows, chunk.weights)

    def _solve(self, fitted: Fitted[Bins, Steps]) -> Steps:
        table = fitted.summary.whole()
        fitted.summary = Bins(table.axes, table, None)
        return Steps(table)
