"""Estimates that decide between methods of summing kernels.

Costs are nanoseconds of one core. They follow the vector width but not the number of threads, so
neither does the result.
"""

import math
from typing import Any

from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.cuda.arrays import wants_gpu
from fastmlsp._kernels.host import HAS_AVX512, LANES

CALL = 30e3  # What Python adds to any call.
SET_UP = 1e6  # The same for preparing any method other than the direct sum.
LINE_PER_SAMPLE = 100.0  # To prepare runs along a line.
_PATIENCE = 8
_EXPONENTIAL = 1.2 if HAS_AVX512 else 2.4  # Without its table, `exp2` takes twice the instructions.

GPU_SHARE = LANES / 400
"""What a GPU pays of `direct_cost`. This is no measurement: at its peak, a data-centre card matches
some 200 cores of 8 lanes, and the methods that it is weighed against run on several."""


class Demand:
    """Counts queries, so that many small batches come to justify what one large batch would."""

    def __init__(self) -> None:
        self._calls = self._queries = 0

    def expected(self, queries: int) -> int:
        self._calls += 1
        self._queries += queries
        return self._queries if self._calls > _PATIENCE else queries


def price_of_pairs(*queries: Any) -> float:
    """What scales `direct_cost`, for the device that would sum the pairs."""
    return GPU_SHARE if wants_gpu(*queries) else 1.0


def tree_cost(cloud: Cloud) -> float:
    """To build it."""
    return cloud.size * (4 * cloud.columns + 5 * math.log2(cloud.size / 32 + 2))


def direct_cost(cloud: Cloud, queries: float) -> float:
    base, per_column = (0.4, 0.33) if cloud.profile.is_compact else (_EXPONENTIAL, 0.16)
    return (queries + 1) * cloud.size * (base + per_column * cloud.columns) / LANES
