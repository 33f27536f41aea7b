"""Plug-in bandwidths for one column: Sheather-Jones, its improved form, and a choice of them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize

from fastmlsp._checks import Floats
from fastmlsp._solvers.roughness import Roughness
from fastmlsp._solvers.spread import quantiles

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)
_STEP = 1.3
_SMALLEST = 1e-18  # Of the range.
_LARGE_SAMPLE = 20_000
_STEPS_PER_BANDWIDTH = 0.75  # A lattice then ripples by 3e-5.
_FEWEST_ROWS = 4  # With fewer, one row may be half the weight, and quartiles say nothing.
_ATOM = 4
_ODD_PRODUCTS = [math.prod(range(1, 2 * order, 2)) for order in range(8)]


@dataclass(frozen=True)
class Column:
    """One variable. Bandwidths inside this class are in units of its range."""

    roughness: Roughness
    floor: float = 0.0
    """The least bandwidth, in data units, that hides the rounding of the values."""

    @classmethod
    def without_ties(cls, roughness: Roughness, *, has_counts: bool) -> Column:
        """Keep tied values from passing for fine structure.

        A value far more common than its neighbours is cut down to their like. Evenly spaced ties
        are rounding, which sets a floor; other ties are copies, which add no information.
        """
        if roughness.size >= _LARGE_SAMPLE and roughness.looks_continuous():
            return cls(roughness)
        values, weights = roughness.sorted
        distinct = np.diff(values) > np.abs(values[1:]) * 2.0**-50
        if weights is None and len(values) == roughness.size and distinct.all():
            return cls(roughness)
        starts = np.flatnonzero(np.append(True, distinct))
        rows = np.diff(starts, append=len(values)).astype(float)
        masses = rows if weights is None else np.add.reduceat(weights, starts)
        if has_counts:
            rows = masses * (roughness.size / masses.sum())
        if rows.max() < 1.5 or len(starts) < 2:
            return cls(roughness)

        values, around = values[starts], [1, 1, 0, 1, 1]
        usual = ndimage.maximum_filter(rows, footprint=around, mode="constant")
        kept = np.minimum(1.0, _ATOM * np.maximum(usual, 1.0) / rows)
        size = roughness.size * (kept * rows).sum() / rows.sum()
        rows, masses = rows * kept, masses * kept
        gaps = np.pad(np.diff(values), 1, mode="edge")
        steps = np.minimum(gaps[:-1], gaps[1:])
        rounded = (rows > 1.5) & (np.abs(gaps[1:] - gaps[:-1]) <= 0.3 * steps)
        floor = 0.0
        if rows[rounded].sum() > rows.sum() / 3:
            step = quantiles(steps[rounded], rows[rounded], size, [0.5])[0]
            floor = _STEPS_PER_BANDWIDTH * float(step)
        else:
            size = masses.sum() ** 2 / np.square(masses).sum()
        return cls(
            Roughness(values, masses, max(size, 2.0), roughness.extent, roughness.walls), floor
        )

    def quartiles(self) -> Floats:
        roughness = self.roughness
        if roughness.size >= _LARGE_SAMPLE:
            low, high = binned = roughness.binned_quantiles([0.25, 0.75])
            if high - low > 30 * roughness.finest_unsorted * roughness.range:
                return binned
        return quantiles(*roughness.sorted, roughness.size, [0.25, 0.75])


class PlugIn:
    """Bandwidths, in data units, for a sample of `size` rows that is distributed like `column`."""

    def __init__(self, column: Column, deviation: float, size: float | None = None) -> None:
        self._column, self._range = column, column.roughness.range
        self._deviation = deviation / self._range
        self._seen = column.roughness.size
        self._size = self._seen if size is None else min(size, self._seen)
        self._floor = max(column.floor / self._range, _SMALLEST)

    def _roughness(self, order: int, scale: float, size: float | None = None) -> float:
        """What a sample of `size` rows would give: it differs in the share of rows paired with themselves."""
        own = _ODD_PRODUCTS[order] / (_ROOT_TWO_PI * scale ** (2 * order + 1))
        others = (self._seen * self._column.roughness(order, scale) - own) / (self._seen - 1)
        return others + (own - others) / (size or self._size)

    def _best_for(self, curvature: float) -> float:
        return (2 * _ROOT_PI * self._size * max(curvature, 1e-300)) ** -0.2

    def _fixed_points(self, update: Callable[[float], float], start: float) -> Iterator[float]:
        """Each bandwidth that `update` draws its neighbours to, the largest first."""

        def excess(log_h: float) -> float:
            return log_h - math.log(update(math.exp(log_h)))

        h, found, above = start, math.inf, False
        unsorted = self._column.roughness.finest_unsorted
        while h > self._floor / _STEP:
            was_above, above = above, excess(math.log(h)) > 0
            if was_above and not above:
                found = math.exp(
                    optimize.brentq(excess, math.log(h), math.log(h * _STEP), xtol=1e-9)
                )
                yield max(found, self._floor)
            h /= _STEP
            searched = h < found / 32 or h < unsorted < found / 3
            if searched and not above and h < start / 32:
                return

    def _scale(self, quartiles: Floats) -> float:
        return min(self._deviation, (quartiles[1] - quartiles[0]) / 1.349 / self._range or math.inf)

    def sheather_jones(self, quartiles: Floats) -> float:
        """The largest root of Sheather and Jones's equation (1991), with R's constants."""
        size, scale = self._size, self._scale(quartiles)
        unbias = size / (size - 1)
        ratio = self._roughness(2, 1.24 * scale * size ** (-1 / 7))
        ratio /= self._roughness(3, 1.23 * scale * size ** (-1 / 9))

        def update(h: float) -> float:
            return self._best_for(unbias * self._roughness(2, 1.357 * (ratio * h**5) ** (1 / 7)))

        start = 2 * scale * size**-0.2
        while update(start) >= start and start < 2:
            start *= _STEP
        return next(self._fixed_points(update, start), max(self._floor, start / 1000)) * self._range

    def _improved_update(self, h: float) -> float:
        """Botev, Grotowski and Kroese (2010): each derivative gives the scale for the one below."""
        value = self._roughness(7, math.sqrt(2) * h)
        for order in range(6, 1, -1):
            constant = (1 + 0.5 ** (order + 0.5)) / 3 * _ODD_PRODUCTS[order] / _ROOT_TWO_PI
            scale = (2 * constant / (self._size * max(value, 1e-300))) ** (1 / (3 + 2 * order))
            value = self._roughness(order, math.sqrt(2) * min(scale, 10.0))
        return self._best_for(value)

    def _cautious_risk(self, h: float) -> float:
        """Unbiased integrated squared error up to a constant, plus its standard error."""
        square = self._roughness(0, math.sqrt(2) * h)
        noise = math.sqrt(1.24 * max(square, 0.0) / h) / self._seen
        return square - 2 * self._roughness(0, h, math.inf) + noise

    def improved(self, *, or_simpler: bool) -> float:
        """The best fixed point; simpler rules compete if asked to, or if there is none."""
        start = 2 * self._deviation * self._size**-0.2
        if self._seen < _FEWEST_ROWS:
            return max(start / 2, self._floor) * self._range
        candidates = [h * self._range for h in self._fixed_points(self._improved_update, start)]
        if or_simpler or not candidates:
            candidates.append(self.sheather_jones(quartiles := self._column.quartiles()))
            normal = (4 / 3 / self._size) ** 0.2 * self._scale(quartiles)
            candidates.append(max(normal, self._floor) * self._range)
        return min(candidates, key=lambda h: self._cautious_risk(h / self._range))
