"""Decisions and reweighting, which check the posteriors in the same read."""

from typing import Any

from numpy import uint64 as unsigned

from fastmlsp._kernels.jit import kernel
from fastmlsp._kernels.moves import load, store
from fastmlsp._kernels.panels import PANEL, panel_of
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.scoring import SCORES, read_panel, write_panel
from fastmlsp._kernels.tile import bit_mask, lanewise, minimum, trailing_zeros

SUM_TOLERANCE = 1e-3


@kernel
def least_risks(shares: Any, risks: Any, best: Any, least: Any) -> int:
    """Write each row's best action and its risk; return how many leading rows are probabilities.

    `risks` has the risk of each action, or is None for the 0-1 loss.
    """
    for row in range(unsigned(len(shares))):
        total = smallest = 0.0
        for k in range(unsigned(shares.shape[1])):
            total, smallest = total + shares[row, k], min(smallest, shares[row, k])
        if not (abs(total - 1) < SUM_TOLERANCE and smallest >= 0):
            return int(row)
        choice: Any = unsigned(0)
        lowest = -shares[row, 0] if risks is None else risks[row, 0]
        for j in range(unsigned(1), unsigned(shares.shape[1] if risks is None else risks.shape[1])):
            value = -shares[row, j] if risks is None else risks[row, j]
            choice, lowest = j if value < lowest else choice, min(value, lowest)
        if risks is None:
            lowest = 0.0  # One less the highest posterior would cancel.
            for j in range(unsigned(shares.shape[1])):
                lowest += shares[row, j] * (j != choice)
        best[row], least[row] = choice, lowest
    return len(shares)


@lanewise
def _are_fit(total: Register, least: Register, reweighted: Register) -> Register:
    return (abs(total - 1.0) < SUM_TOLERANCE) & (least >= 0.0) & (reweighted > 0.0)


@lanewise
def _share(part: Register, total: Register) -> Register:
    return part / total


@kernel
def reweight(shares: Any, shifts: Any, ratios: Any, panel: Any, square: Any, out: Any) -> int:
    """Write `shares * ratios`, normalised; return for how many leading rows that could be done."""
    zero = panel_of(0.0)
    for start in range(0, len(out), PANEL):
        read_panel(shares, shifts, start, len(out), panel, square)
        total = least = reweighted = zero
        for k in range(len(ratios)):
            share = load(panel, (k, 0), zero)
            total, least = total + share, minimum(share, least)
            store(panel, (k, 0), share * ratios[k])
            reweighted += share * ratios[k]
        fit = trailing_zeros(~bit_mask(_are_fit(total, least, reweighted)))
        if fit < PANEL:
            return int(start + fit)
        for k in range(len(ratios)):
            store(panel, (k, 0), _share(load(panel, (k, 0), zero), reweighted))
        write_panel(panel, len(ratios), SCORES, start, square, out)
    return len(out)
