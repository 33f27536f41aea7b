"""Points in panels: `PANEL` rows at a time, stored by column, so that a load spans points."""

from typing import Any, NamedTuple

from numpy import uint64 as unsigned

from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import load, store
from fastmlsp._kernels.register import Register
from fastmlsp._kernels.tile import full, lanewise, mul_add

PANEL_REGISTERS = 2
PANEL = PANEL_REGISTERS * LANES

CLIP = 1e150
"""Whitened coordinates are clipped here, so that squared distances stay finite."""


class Frame(NamedTuple):
    """Whitened coordinates: `scale` F⁻¹ (x - centre)."""

    centre: Any
    factor: Any  # F: lower triangular, or the single column of a diagonal.
    scale: float


class Panels(NamedTuple):
    """Whitened points, `high + low`, and one more number for each."""

    high: Any  # (panels, columns, PANEL)
    low: Any  # The same, or None where `high` alone is accurate enough.
    weight: Any  # (panels, PANEL), in the form that the kernel's profile wants.

    def after(self, count: int) -> Panels:
        """All but the first `count` points, which fill whole panels."""
        return Panels(*(None if array is None else array[count // PANEL :] for array in self))


@inline
def panel_of(value: Any) -> Any:
    """A tile one panel wide."""
    return full(value, 1, PANEL_REGISTERS)


@inline
def transpose(points: Any, order: Any, first: int, panels: Any, columns: int) -> None:
    """Fill `panels` with `points[order[first:]]`, repeating the last row to fill the last one."""
    last = (len(points) if order is None else len(order)) - 1
    for panel in range(len(panels)):
        start = first + panel * PANEL
        for k in range(columns):
            if order is None and start + PANEL <= last:
                for lane in range(PANEL):
                    # Rows are contiguous; flat indices tell LLVM the stride when it is constant.
                    panels[panel, k, lane] = points[0, unsigned((start + lane) * columns + k)]
            else:
                for lane in range(PANEL):
                    row = min(start + lane, last)
                    panels[panel, k, lane] = points[
                        unsigned(row if order is None else order[row]), k
                    ]


@kernel
def fill_panels(points: Any, order: Any, panels: Any) -> None:
    transpose(points, order, 0, panels, points.shape[1])


@lanewise
def _exact_difference(x: Register, centre: Register) -> Any:
    return two_sum(x, -centre)


@lanewise
def _add_exact_product(
    high: Register, low: Register, x_high: Register, x_low: Register, factor: Register
) -> Any:
    product = x_high * factor
    total, error = two_sum(high, product)
    return total, low + error + x_low.mul_add(factor, x_high.product_error(factor, product))


@lanewise
def _exact_quotient(high: Register, low: Register, divisor: Register, inverse: Register) -> Any:
    guess = (high + low) * inverse
    product = guess * divisor
    rest = ((high - product) + low - guess.product_error(divisor, product)) * inverse
    return guess, rest.where(abs(guess) < CLIP, 0.0)


@lanewise
def gap_to(x: Register, lower: Register, upper: Register) -> Register:
    """The distance from x to an interval."""
    return (lower - x).at_least(x - upper).at_least(0.0)


@lanewise
def _clip(x: Register) -> Register:
    return x.at_most(CLIP).at_least(-CLIP)


@inline
def whiten_in_place(high: Any, low: Any, frame: Frame) -> None:
    """Move panels into the frame by forward substitution; with `low`, to twice the precision."""
    zero = panel_of(0.0)
    diagonal = frame.factor.shape[1] == 1
    for k in range(len(frame.centre)):
        row, centre = frame.factor[k], frame.centre[k]
        earlier = 0 if diagonal else k
        divisor, inverse = row[earlier], 1.0 / row[earlier]
        for panel in range(len(high)):
            x = load(high, (panel, k, 0), zero)
            if low is None:
                z = (x - centre) * frame.scale
                for j in range(earlier):
                    z = mul_add(load(high, (panel, j, 0), zero), -row[j], z)
                z *= inverse
            else:
                x, x_low = _exact_difference(x, centre)
                z, z_low = _add_exact_product(zero, zero, x, x_low, frame.scale)
                for j in range(earlier):
                    x, x_low = load(high, (panel, j, 0), zero), load(low, (panel, j, 0), zero)
                    z, z_low = _add_exact_product(z, z_low, x, x_low, -row[j])
                z, z_low = _exact_quotient(z, z_low, divisor, inverse)
                store(low, (panel, k, 0), z_low)
            store(high, (panel, k, 0), _clip(z))


@kernel
def whiten(
    points: Any, order: Any, frame: Frame, high: Any, low: Any, norms: Any, first: int, last: int
) -> None:
    """Fill panels `first:last` with the whitened `points[order]` and their squared norms."""
    columns = points.shape[1]
    step = max(2, 64 // columns)  # What was just transposed is still in L1.
    for start in range(first, last, step):
        stop = min(start + step, last)
        transpose(points, order, start * PANEL, high[start:stop], columns)
        if low is None:
            whiten_in_place(high[start:stop], None, frame)
        else:
            whiten_in_place(high[start:stop], low[start:stop], frame)
        if norms is not None:
            for panel in range(start, stop):
                norm = panel_of(0.0)
                for k in range(columns):
                    z = load(high, (panel, k, 0), norm)
                    norm = mul_add(z, z, norm)
                store(norms, (panel, 0), norm)
