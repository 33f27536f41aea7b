"""How many rows there were, and what their weights amount to."""

import math
from typing import NamedTuple

import numpy as np

from fastmlsp._checks import Floats

WEIGHT_KINDS = ("auto", "frequency", "importance")
_BLOCK = 15_000  # Temporaries this small stay in the cache, and need no new pages.


class Tally(NamedTuple):
    rows: int = 0
    omitted: int = 0
    unit: float = 0.0
    """A power of two near the largest weight, so that the sums below cannot overflow."""
    total: float = 0.0
    squares: float = 0.0
    whole: bool = True

    @classmethod
    def of(cls, rows: int, omitted: int, weights: Floats | None) -> Tally:
        if rows == 0:
            return cls(omitted=omitted)
        if weights is None:
            return cls(rows, omitted, 1.0, float(rows), float(rows))
        unit = math.ldexp(0.5, math.frexp(weights.max())[1])
        blocks = [weights[start : start + _BLOCK] for start in range(0, rows, _BLOCK)]
        scaled = (block / unit for block in blocks)
        sums = [(x.sum(), np.square(x, out=x).sum()) for x in scaled]
        total, squares = map(math.fsum, zip(*sums, strict=True))
        # Every float past 2**53 is whole, which says nothing of its being a count.
        whole = unit < 2.0**53 and all((x == np.rint(x)).all() for x in blocks)
        return cls(rows, omitted, unit, total, squares, whole)

    def merged(self, other: Tally) -> Tally:
        unit = max(self.unit, other.unit)
        ours, theirs = (self.unit / unit, other.unit / unit) if unit else (0.0, 0.0)
        return Tally(
            self.rows + other.rows,
            self.omitted + other.omitted,
            unit,
            self.total * ours + other.total * theirs,
            self.squares * ours**2 + other.squares * theirs**2,
            self.whole and other.whole,
        )

    def has_counts(self, weight_kind: str) -> bool:
        return self.whole if weight_kind == "auto" else weight_kind == "frequency"

    def effective(self, weight_kind: str) -> float:
        """The sum of counts, or Kish's effective sample size for relative weights."""
        if self.has_counts(weight_kind) or not self.rows:
            return self.total * self.unit
        return self.total**2 / self.squares
