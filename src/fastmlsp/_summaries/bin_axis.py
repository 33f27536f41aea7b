"""One axis of a histogram: fixed edges, or cells of a lattice that doubles to hold every value."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmlsp._checks import Floats, as_numbers, as_ranges, check_count
from fastmlsp._compute.binning import check_cells

_AUTO_CELLS = 24  # As a power of two.
_LARGEST = float(np.finfo(float).max)


class Cells(NamedTuple):
    """Cells `first` to `last` of width 2**exponent, in the values or their base-2 logarithms."""

    exponent: int
    first: int
    last: int


class Axis(NamedTuple):
    bins: int
    log: bool
    edges: Floats | None
    """None for an axis that grows."""

    def _edge(self, cell: Any, exponent: int) -> Any:
        with np.errstate(over="ignore"):
            edge = np.ldexp(np.asarray(cell, np.float64), exponent)
            return (
                np.clip(np.exp2(edge), 5e-324, _LARGEST)
                if self.log
                else np.clip(edge, -_LARGEST, _LARGEST)
            )

    def cells(self, low: float, high: float) -> Cells:
        """The finest cells that hold the values; they depend on nothing else, such as chunking."""
        if not low <= high:
            low = high = 1.0
        ends = (math.log2(low), math.log2(high)) if self.log else (low, high)
        size = max(*map(abs, ends), 8.0 if self.log else 2.0**-970)
        exponent = math.frexp(size)[1] - (51 if self.log else 53)  # Edges stay distinct.
        if self.log and low < 2.0**-1021:  # Subnormal numbers have fewer digits to tell edges by.
            exponent = 1
        if ends[1] > ends[0]:
            exponent = max(exponent, math.frexp((ends[1] / 2 - ends[0] / 2) / self.bins)[1] - 1)
        while True:
            first, last = self._cell(low, ends[0], exponent), self._cell(high, ends[1], exponent)
            if last - first < self.bins:
                return Cells(exponent, first, last)
            exponent += 1

    def _cell(self, value: float, position: float, exponent: int) -> int:
        cell = math.floor(scaled := math.ldexp(position, -exponent))
        if scaled and not self.log:  # Only a logarithm or an underflow can round it.
            return cell
        while value < self._edge(cell, exponent):
            cell -= 1
        while _LARGEST > self._edge(cell + 1, exponent) <= value:
            cell += 1
        return cell

    def edges_of(self, cells: Cells | None) -> Floats:
        if cells is None:
            assert self.edges is not None
            return self.edges
        return self._edge(np.arange(cells.first, cells.last + 2), cells.exponent)


def _axis(bins: Any, ends: Floats | None, log: bool) -> Axis:
    if np.ndim(bins):
        edges = as_numbers(bins, "bins").astype(np.float64)
    elif ends is None:
        return Axis(check_count(bins, "bins, with no range,", 2), log, None)
    elif log and ends[0] <= 0:
        raise ValueError(f'range must be positive when scale="log", got {ends.tolist()}.')
    else:
        edges = (np.geomspace if log else np.linspace)(ends[0], ends[1], bins + 1)
    if (
        edges.ndim != 1
        or len(edges) < 2
        or not np.isfinite(edges).all()
        or (edges[1:] <= edges[:-1]).any()
    ):
        raise ValueError("bins must give two or more finite edges, each above the one before.")
    return Axis(len(edges) - 1, log, edges)


def parse_axes(bins: Any, ranges: Any, scale: str, columns: int) -> tuple[Axis, ...]:
    """`bins` is "auto", a count, edges, or a count or edges for each column."""
    if isinstance(bins, str):
        if bins != "auto":
            raise ValueError(f'bins must be "auto", a count or edges, got {bins!r}.')
        if columns > _AUTO_CELLS:
            raise ValueError(f'bins="auto" allows up to {_AUTO_CELLS} columns; X has {columns}.')
        bins = min(256, int(2 ** (_AUTO_CELLS / columns) + 1e-9))
    each = list(bins) if np.iterable(bins) else [bins] * columns
    nested = any(map(np.iterable, each))
    if not nested and not (
        len(each) == columns and all(isinstance(x, int | np.integer) for x in each)
    ):
        each = [bins] * columns
    if len(each) != columns:
        raise ValueError(f"bins has {len(each)} entries, but X has {columns} columns.")
    check_cells([len(list(x)) - 1 if np.iterable(x) else check_count(x, "bins", 1) for x in each])
    pairs = zip(each, as_ranges(ranges, columns), strict=True)
    return tuple(_axis(x, ends, scale == "log") for x, ends in pairs)
