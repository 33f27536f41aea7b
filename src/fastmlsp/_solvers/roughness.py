"""Estimates of ∫ (f⁽ˢ⁾)² for one column, at any smoothing scale, from binned power spectra.

Scales are in units of the column's range. The first spectrum bins the whole range. Finer ones,
made on demand, shorten the gaps that are wide for their scale, so outliers cost no resolution.
"""

import functools
import math

import numpy as np
from scipy import fft

from fastmlsp._checks import Floats
from fastmlsp._compute import pool
from fastmlsp._kernels.spectrum import bin_linearly, close_gaps, spectral_moment

_BINS_PER_SCALE = 3
_REFINEMENT = 16
_WIDEST_GAP = 12 * _BINS_PER_SCALE * _REFINEMENT  # In bins.
_MOST_BINS = 1 << 17
_ROWS_PER_TASK = 1 << 17


def _bin(
    values: Floats, weights: Floats | None, origin: float, per_unit: float, size: int
) -> Floats:
    def count(span: tuple[int, int]) -> Floats:
        rows, bins = slice(*span), np.zeros(size)
        bin_linearly(
            values[rows], None if weights is None else weights[rows], origin, per_unit, bins
        )
        return bins

    longest = max(_ROWS_PER_TASK, len(values) // 64)
    bins: Floats = functools.reduce(np.add, pool.run(count, pool.spans(len(values), longest)))
    return bins / bins.sum()


@functools.lru_cache(maxsize=16)
def _sharpening(size: int) -> Floats:
    """Undoes the blur of linear binning."""
    return np.sinc(np.arange(size // 2 + 1) / size) ** -4


class Roughness:
    """`walls` says which ends of `extent` reflect the density, so that they are no edges of it."""

    def __init__(
        self, values: Floats, weights: Floats | None, size: float, extent: Floats,
        walls: tuple[bool, bool] = (False, False),
    ) -> None:  # fmt: skip
        self.values, self.weights, self.size = values, weights, size
        self.extent, self.walls, self.range = extent, walls, float(extent[1] - extent[0])
        count = 1 << min(16, max(10, math.ceil(5 + 0.4 * math.log2(size))))
        self._bin_width = 1 / count
        self.bins = _bin(values, weights, extent[0], count / self.range, 2 * count)
        self.finest_unsorted = _BINS_PER_SCALE * self._bin_width
        padding = 2 if all(walls) else 8 if size < 100 else 4
        self._powers = {0: self._power(self.bins, count * padding, count)}

    def _power(self, bins: Floats, size: int, length: int) -> Floats:
        """The spectrum of bins that span `length`; a wall keeps only the part even about it."""
        if self.walls == (False, True):
            bins = np.roll(np.pad(bins, (0, size - len(bins))), -length)
        spectrum = fft.rfft(bins, size)
        other = spectrum.real if any(self.walls) else spectrum.imag
        return (spectrum.real**2 + other**2) * _sharpening(size)

    def __call__(self, order: int, scale: float) -> float:
        """The mean over all pairs, each row with itself too, of |φ^(2 order)| at that scale."""
        level = 0
        if scale < self.finest_unsorted:
            level = math.ceil(math.log(self.finest_unsorted / scale, _REFINEMENT))
        width = self._bin_width / _REFINEMENT**level
        if level not in self._powers:
            self._powers[level] = self._finer_power(width)
        power = self._powers[level]
        period = 2 * (len(power) - 1) * width
        return (
            spectral_moment(power, 2 * math.pi * scale / period, order)
            / period
            / scale ** (2 * order)
        )

    @functools.cached_property
    def sorted(self) -> tuple[Floats, Floats | None]:
        if self.weights is None:
            return np.sort(self.values), None
        order = np.argsort(self.values)
        return self.values[order], self.weights[order]

    def _finer_power(self, width: float) -> Floats:
        values, weights = self.sorted
        places = np.append(values, self.extent[1])
        first = close_gaps(places, self.extent[0], self.range, width, float(_WIDEST_GAP))
        size = min(_MOST_BINS, 2 << int(places[-1] + _WIDEST_GAP).bit_length())
        if first >= 0:  # Stretch that gap to put the far end on an axis of symmetry.
            places[first:] += -places[-1] % (size // 2)
        elif all(self.walls):
            size = min(size, 2 * round(places[-1]))
        return self._power(_bin(places[:-1], weights, 0.0, 1.0, size), size, round(places[-1]))

    def looks_continuous(self) -> bool:
        """Whether neighbouring bins differ no more than independent draws make them."""
        return bool(np.square(np.diff(self.bins)).sum() * self.size < 1.25)

    def binned_quantiles(self, shares: list[float]) -> Floats:
        places = np.interp(shares, np.cumsum(self.bins), np.arange(len(self.bins)) + 0.5)
        return self.extent[0] + places * self._bin_width * self.range
