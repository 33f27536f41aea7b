"""Finding many values among rising numbers, and drawing by weight."""

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.binning import Binner

_MANY_VALUES = 1 << 11


class Ladder:
    """A search that, for many values, pays for a table in place of a branch for each halving."""

    def __init__(self, rungs: Floats) -> None:
        self.rungs = rungs
        self._binner: Binner | None = None

    @classmethod
    def of_weights(cls, weights: Floats) -> Ladder:
        return cls(np.append(0.0, np.cumsum(weights, dtype=np.float64)))

    def below(self, values: Floats) -> Indices:
        """The last rung at or below each value, but never the top one. Values lie on the ladder."""
        if len(values) < _MANY_VALUES:
            places = np.searchsorted(self.rungs, values, side="right") - 1
        else:
            self._binner = self._binner or Binner([self.rungs], 1 << 20)
            places = self._binner.slots([values]).astype(np.intp)
        return np.minimum(places, len(self.rungs) - 2, out=places)

    def choose(self, count: int, rng: np.random.Generator) -> Indices:
        """Rungs, each as likely as the gap above it is wide."""
        return self.below(rng.random(count) * self.rungs[-1])
