"""The search for a bandwidth, in doublings of a first guess."""

import functools
from collections.abc import Callable

_FEWEST, _MOST = -60, 5
_FLAT = 1e-7  # On a plateau, rounding must not lead to ever narrower kernels.


def descend(loss: Callable[[float], float], best: int = 0) -> float:
    """A minimum of a smooth loss, downhill from `best`."""
    loss = functools.cache(loss)
    while (better := min(best, best - 2, best - 1, best + 1, key=loss)) != best:
        if not _FEWEST < better < _MOST or (better < best and loss(best) - loss(better) < _FLAT):
            break
        best = better
    # Parabolas through ever closer points move smoothly with the data, as a bracket would not.
    middle = float(best)
    for step in (0.5, 0.15, 0.04):
        left, centre, right = (loss(middle + k * step) for k in (-1, 0, 1))
        move = (left - right) / (2 * max(left - 2 * centre + right, 1e-12))
        middle += step * max(-2.0, min(2.0, move))
    return middle
