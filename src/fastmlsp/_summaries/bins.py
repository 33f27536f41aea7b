"""The summary of a histogram."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute.binning import Binner
from fastmlsp._compute.extents import empty_extent, extent_of, extremes, joined_extent
from fastmlsp._compute.views import pieces
from fastmlsp._summaries.bin_axis import Axis, Cells
from fastmlsp._summaries.samples import Samples

_LEAST_WAITING = 1 << 16


def _extent(rows: NDArray[Any], axes: tuple[Axis, ...]) -> Floats:
    """Of the axes that grow, and on a log scale of their positive values."""
    is_plain = type(rows) is np.ndarray and rows.dtype == np.float64 and rows.flags.c_contiguous
    if is_plain and len(rows) and all(axis.edges is None and not axis.log for axis in axes):
        return extent_of(rows)
    extent = empty_extent(len(axes))
    for k, (values, axis) in enumerate(zip(rows.T, axes, strict=True)):
        if axis.edges is None and len(values):
            low, high = map(float, extremes(values))
            if not math.isfinite(low) or not math.isfinite(high):
                raise NonFiniteError
            if axis.log and low < 0:
                raise ValueError(f'X has {low} in column {k}, but scale="log" takes no negatives.')
            if axis.log and low == 0 < high:
                parts = (values[piece] for piece in pieces(values.shape, 1 << 16))
                low = min(float(np.where(x > 0, x, high).min()) for x in parts)
            if not axis.log or high > 0:
                extent[:, k] = low, high
    return extent


@dataclass(frozen=True)
class Table:
    """Sums in the cells that `extent` calls for."""

    axes: tuple[Axis, ...]
    extent: Floats
    sums: NDArray[Any]
    squares: Floats | None
    """The sums of squared weights; None if all weights are one."""
    outside: NDArray[Any]
    """The weight above and below the edges; only in one dimension are they told apart."""

    @property
    def total(self) -> float:
        """All the weight, outside the edges too."""
        return float(self.sums.sum() + self.outside.sum())

    @staticmethod
    def cells_for(axes: tuple[Axis, ...], extent: Floats) -> list[Cells | None]:
        pairs = zip(axes, extent.T.tolist(), strict=True)
        return [axis.cells(*ends) if axis.edges is None else None for axis, ends in pairs]

    @staticmethod
    def edges_for(axes: tuple[Axis, ...], extent: Floats) -> list[Floats]:
        return list(map(Axis.edges_of, axes, Table.cells_for(axes, extent), strict=True))

    @classmethod
    def of(cls, axes: tuple[Axis, ...], rows: NDArray[Any], weights: Floats | None) -> Table:
        extent = _extent(rows, axes)
        binner = Binner(cls.edges_for(axes, extent), len(rows))
        sums, squares, audit = binner.fill(
            list(rows.T), weights, squares=weights is not None, audit=True
        )
        assert audit is not None
        if math.isnan(audit[1]):
            raise NonFiniteError
        squares = None if squares is None else squares[:-1].reshape(binner.shape)
        outside = np.array([max(sums[-1] - audit[0], 0), audit[0]]).astype(sums.dtype)
        return cls(axes, extent, sums[:-1].reshape(binner.shape), squares, outside)

    def add_to(self, target: NDArray[Any], cells: list[Cells | None], *, squares: bool) -> None:
        """Add the sums, or the squares, to an array over cells that hold these."""
        values = self.squares if squares and self.squares is not None else self.sums
        if not values.any():  # An axis that saw no value has cells that mean nothing.
            return
        window = []
        own = self.cells_for(self.axes, self.extent)
        for k, (ours, theirs) in enumerate(zip(own, cells, strict=True)):
            if ours is None or theirs is None:
                window.append(slice(None))
                continue
            places = np.arange(ours.first, ours.last + 1) >> min(
                63, theirs.exponent - ours.exponent
            )
            if theirs.exponent > ours.exponent:
                values = np.add.reduceat(values, np.unique(places, return_index=True)[1], axis=k)
            window.append(slice(places[0] - theirs.first, places[-1] - theirs.first + 1))
        target[tuple(window)] += values

    def marginal(self, columns: list[int]) -> Table:
        """Of those columns, in their order."""
        sums = self.sums.sum(axis=tuple(k for k in range(len(self.axes)) if k not in columns))
        return Table(
            tuple(self.axes[k] for k in columns), self.extent[:, columns], sums, None, self.outside
        )

    def merged(self, *others: Table, extent: Floats | None = None) -> Table:
        """The sum of the tables, on the cells of an `extent` that holds them all."""
        tables = [self, *others]
        if extent is None:
            extent = functools.reduce(joined_extent, [table.extent for table in tables])
        cells = self.cells_for(self.axes, extent)
        shape = [
            axis.bins if x is None else x.last - x.first + 1
            for axis, x in zip(self.axes, cells, strict=True)
        ]
        sums = np.zeros(shape, np.result_type(*(table.sums for table in tables)))
        squares = None if all(table.squares is None for table in tables) else np.zeros(shape)
        for table in tables:
            table.add_to(sums, cells, squares=False)
            if squares is not None:
                table.add_to(squares, cells, squares=True)
        return Table(self.axes, extent, sums, squares, np.sum([x.outside for x in tables], axis=0))


@dataclass(frozen=True)
class Bins:
    """A table, and rows that wait until there are enough to pay for a pass over its cells."""

    axes: tuple[Axis, ...]
    table: Table | None
    waiting: Samples | None

    @staticmethod
    def _worth_binning(axes: tuple[Axis, ...], values: int) -> bool:
        return values > max(_LEAST_WAITING, math.prod(axis.bins for axis in axes) // 4)

    @classmethod
    def of(cls, axes: tuple[Axis, ...], rows: NDArray[Any], weights: Floats | None) -> Bins:
        if cls._worth_binning(axes, rows.size):
            return cls(axes, Table.of(axes, rows, weights), None)
        waiting = Samples.of(rows, weights)
        if axes[0].log and len(rows):
            _extent(waiting.extent, axes)  # A bad value must fail this call, not a later one.
        return cls(axes, None, waiting)

    def merged(self, other: Bins) -> Bins:
        table, waiting = (
            a.merged(b) if a is not None and b is not None else a or b  # type: ignore[arg-type]
            for a, b in [(self.table, other.table), (self.waiting, other.waiting)]
        )
        joined = replace(self, table=table, waiting=waiting)  # type: ignore[arg-type]
        if joined.waiting and self._worth_binning(self.axes, joined.waiting.nbytes // 8):
            return Bins(self.axes, joined.whole(), None)
        return joined

    def whole(self) -> Table:
        if self.waiting is None:
            assert self.table is not None
            return self.table
        points, weights, _, _ = self.waiting.whole()
        recent = Table.of(self.axes, points, weights)
        return recent if self.table is None else self.table.merged(recent)

    def content(self) -> dict[str, Any]:
        return vars(self.whole()) | {"axes": [axis._asdict() for axis in self.axes]}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Bins:
        axes = tuple(Axis(**axis) for axis in content["axes"])
        arrays = (content[name] for name in ("extent", "sums", "squares", "outside"))
        return cls(axes, Table(axes, *arrays), None)
