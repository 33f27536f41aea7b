"""Decisions and reweighting of posteriors, on the pool."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.scoring import Linear, panel_scratch, panel_source
from fastmlsp._compute.views import as_floats
from fastmlsp._kernels import decisions

_VALUES_PER_TASK = 1 << 17


def _each_block(shares: NDArray[Any], function: Callable[[Floats, slice], int]) -> None:
    """`function` returns how many leading rows of a block it could do."""

    def run(span: tuple[int, int]) -> None:
        row = span[0] + int(function(as_floats(shares[slice(*span)]), slice(*span)))
        if row == span[1]:
            return
        if abs(shares[row].sum() - 1) < decisions.SUM_TOLERANCE and shares[row].min() >= 0:
            raise ValueError(f"new leaves row {row} of posteriors no possible class.")
        raise ValueError(
            f"posteriors must be probabilities that sum to 1, but row {row} is {shares[row]}."
        )

    pool.run(run, pool.spans(len(shares), _VALUES_PER_TASK // max(shares.shape[1], 1)))


def least_risks(shares: NDArray[Any], loss: Floats | None) -> tuple[Indices, Floats]:
    """Each row's best action and its risk; None is the 0-1 loss."""
    best, least = np.empty(len(shares), np.int64), np.empty(len(shares))
    risks = None if loss is None else Linear(np.zeros((2, len(loss))), loss)(shares)[0]
    _each_block(
        shares,
        lambda block, rows: decisions.least_risks(
            block, None if risks is None else risks[rows], best[rows], least[rows]
        ),
    )
    return best, least


def reweighted(shares: NDArray[Any], ratios: Floats) -> Floats:
    out = np.empty(shares.shape)

    def reweight(block: Floats, rows: slice) -> int:
        return decisions.reweight(
            *panel_source(block), ratios, *panel_scratch(len(ratios)), out[rows]
        )

    _each_block(shares, reweight)
    return out
