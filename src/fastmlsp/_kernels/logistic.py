"""The cross-entropy of linear scores and its gradient, in one read of the rows."""

import math
from typing import Any

from numpy import uint64 as unsigned

from fastmlsp._kernels.elementary import exp, log1p
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import kernel
from fastmlsp._kernels.moves import add_to, load, load_first, store
from fastmlsp._kernels.panels import PANEL, panel_of
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.scoring import if_equal, inverse, project, read_panel
from fastmlsp._kernels.tile import lanewise, maximum, mul_add, row_sums


@lanewise
def _loss(own: Register, others: Register, shortfall: Register) -> Register:
    """log(own + others) + shortfall, which keeps its digits where `own` is 1 and the rest tiny."""
    return log1p((others + (own - 1.0)).at_least(0.0)) + shortfall


@kernel
def add_cross_entropy(
    rows: Any, shifts: Any, labels: Any, weights: Any, centre: Any, matrix: Any, bias: Any,
    count: int, panel: Any, scores: Any, square: Any, gradient: Any,
) -> float:  # fmt: skip
    """Return Σ w · -log softmax((x - centre) @ matrix + bias)[label], over `count` classes.

    `gradient` (classes, columns + 1, LANES) gets lanewise sums of the derivatives for the last
    classes: by each slope, then by the bias.
    """
    columns, zero = rows.shape[1], panel_of(0.0)
    loss, first = zero, count - len(gradient)
    for start in range(0, len(labels), PANEL):
        read_panel(rows, shifts, start, len(labels), panel, square)
        project(panel, centre, matrix, bias, count, scores)
        lanes = min(PANEL, len(labels) - start)
        for lane in range(unsigned(lanes)):
            scores[count, lane] = labels[unsigned(start) + lane]
            scores[count + 1, lane] = 1.0 if weights is None else weights[unsigned(start) + lane]
        for padding in range(lanes, PANEL):
            scores[count, padding] = scores[count + 1, padding] = 0.0
        label, weight = load(scores, (count, 0), zero), load(scores, (count + 1, 0), zero)

        top, own, others, shortfall = panel_of(-math.inf), zero, zero, zero
        for j in range(count):
            top = maximum(load(scores, (j, 0), zero), top)
        for j in range(count):
            below = top - load(scores, (j, 0), zero)
            share = exp(zero - below)
            store(scores, (j, 0), share)
            own = if_equal(label, float(j), share, own)
            shortfall = if_equal(label, float(j), below, shortfall)
            others += if_equal(label, float(j), zero, share)
        loss = mul_add(weight, _loss(own, others, shortfall), loss)

        scale = weight * inverse(own + others)
        for j in range(first, count):
            excess = if_equal(label, float(j), zero - others, load(scores, (j, 0), zero))
            store(scores, (j, 0), excess * scale)
            left, right = load_first(scores, (j, 0), LANES), load_first(scores, (j, LANES), LANES)
            sums = gradient[j - first]
            for k in range(unsigned(columns)):
                x, more = load(panel, (k, 0), left), load(panel, (k, LANES), left)
                add_to(sums, (k, 0), 0, mul_add(x - centre[k], left, (more - centre[k]) * right))
            add_to(sums, (columns, 0), 0, left + right)
    return float(row_sums(loss)[0])
