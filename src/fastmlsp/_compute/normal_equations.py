"""The moments of [X y], with the digits that least squares needs of them."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.bandwidth_matrix import powers_of_two
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.copying import copy_rows
from fastmlsp._compute.scatter import moments
from fastmlsp._kernels import normal_equations
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.scatter import TILE_ROWS, Groups
from fastmlsp._kernels.triangular import cholesky

# Float64 sums are kept if the correlations of X have no eigenvalue below the first number, and X
# leaves at least the second as the unexplained share of each target.
_LEAST_EIGENVALUE = 0.02
_LEAST_RESIDUAL = 1e-6

_ALWAYS_EXACT_PRODUCTS = 1 << 17  # So few cost less than judging whether they are needed.
_PROBED_ROWS = 1 << 10
_LEAST_UNIT = 2.0**-1000
_TASK_VALUES = 1 << 17
_LEAST_TASK_ROWS = 1 << 11


class Table(NamedTuple):
    """Weight, mean and scatter, laid out as `_kernels.normal_equations` says."""

    entries: Floats
    units: Floats
    """Powers of two: of the weights, then of each column. So no square leaves the floats' range."""

    @classmethod
    def from_groups(cls, groups: Groups) -> Table:
        (weight,), (mean,), (scatter,) = groups
        sizes = np.hypot(mean[0], np.sqrt(scatter.diagonal() / weight))
        units = _units(np.append(weight, sizes))
        entries = np.zeros((2, len(units), len(units)))
        entries[0, 0, 0], entries[:, 0, 1:] = weight / units[0], mean / units[1:]
        entries[0, 1:, 1:] = scatter / units[0] / units[1:] / units[1:, None]
        return cls(entries, units)

    def merged(self, later: Table, fading: float = 1.0) -> Table:
        """`fading` multiplies the weights of this table."""
        units, entries = np.maximum(self.units, later.units), np.zeros_like(self.entries)
        normal_equations.merge_tables(
            self._in_units(units), self.units[0] / units[0] * fading,
            later._in_units(units), later.units[0] / units[0], entries,
        )  # fmt: skip
        return Table(entries, units)

    def _in_units(self, units: Floats) -> Floats:
        """The entries in other units of the columns."""
        scales = self.units / units
        scales[0] = 1.0
        return self.entries if scales.min() == 1 else self.entries * scales * scales[:, None]

    def uncentred(self) -> Table:
        normal_equations.uncentre(entries := self.entries.copy())
        return Table(entries, self.units)


def _units(sizes: Floats | float) -> Floats:
    return powers_of_two(np.maximum(sizes, _LEAST_UNIT))


def is_conditioned(scatter: Floats, features: int, eigenvalue: float, residual: float) -> bool:
    """Whether the correlations of the features, and each target's unexplained share, reach those."""
    roots = np.sqrt(scatter.diagonal())
    roots[roots == 0] = np.inf  # The zeros of a constant column are exact.
    correlation = scatter[:features] / roots / roots[:features, None]
    np.fill_diagonal(correlation, 1.0)
    shifted = correlation[:, :features] - eigenvalue * np.eye(features)
    if cholesky(shifted) < features:
        return False
    if not residual:
        return True
    return bool(cholesky(correlation) == features) and bool(
        (1 - np.square(correlation[:, features:]).sum(axis=0)).min() > residual
    )


def _exact_table(rows: NDArray[Any], targets: NDArray[Any], weights: Floats | None) -> Table:
    size = 1 + rows.shape[1] + targets.shape[1]
    block, extent = copy_rows(np.broadcast_to(1.0, (len(rows), 1)), rows, targets)
    # Values within a factor of two subtract exactly. Others lie near enough to zero as they are.
    near, far = np.sort(np.abs(extent), axis=0)
    centre = np.where((far / 2 <= near) & ((extent[0] > 0) | (extent[1] < 0)), block[-1], 0.0)
    centre[0], units = 0.0, _units(far)

    padded = -(-size // TILE_ROWS) * TILE_ROWS
    frame, sums = np.zeros((3, padded)), aligned((2, padded, padded), zeroed=True)
    frame[0, :size], frame[1, :size] = centre, 1 / units
    centred, weighted, weighted_low = aligned((3, min(len(rows), 64), padded))
    scaled_centre = centre / units
    if weights is not None:
        units[0] = _units(weights.max())
        weights = weights / units[0]
    normal_equations.add_exact_products(
        block, weights, frame, centred, centred if weights is None else weighted,
        None if weights is None else weighted_low,
        np.empty((2, TILE_ROWS, LANES)), sums,
    )  # fmt: skip
    normal_equations.centre_sums(sums, scaled_centre, entries := np.empty((2, size, size)))
    return Table(entries, units)


def _rounded_table(rows: NDArray[Any], targets: NDArray[Any], weights: Any) -> Table | None:
    """From float64 sums, if they lose nothing that matters."""
    try:
        groups = moments(rows, weights, targets=targets)
    except NonFiniteError:  # Or an overflow, which the exact sums avoid.
        return None
    squares, means = groups.scatter[0].diagonal(), np.abs(groups.mean[0, 0])
    # A square of zero may be an underflow, unless even the last bit of the mean would show.
    in_range = (squares < 1e250) & ((squares > 1e-250) | (means**2 * groups.weight > 1e-200))
    features = rows.shape[1]
    for k in np.flatnonzero(~in_range):
        if (rows[:, k] if k < features else targets[:, k - features]).any():
            return None
    if not is_conditioned(groups.scatter[0], features, _LEAST_EIGENVALUE, _LEAST_RESIDUAL):
        return None
    return Table.from_groups(groups)


def table_of(rows: NDArray[Any], targets: NDArray[Any], weights: Floats | None) -> Table:
    """Of one or more rows; raises `NonFiniteError` unless they are finite.

    Rounding in a well-conditioned scatter is small beside it in every direction, and so beside
    any sum that it becomes part of. Each chunk can therefore be judged alone.
    """
    count, size = len(rows), rows.shape[1] + targets.shape[1]
    is_worth_trying = count > size and count * size**2 > _ALWAYS_EXACT_PRODUCTS
    with np.errstate(over="ignore", invalid="ignore"):
        if (stride := count // max(_PROBED_ROWS, 8 * size)) > 100:  # A sample spares a vain pass.
            is_worth_trying = bool(
                _rounded_table(rows[:: stride | 1], targets[:: stride | 1], None)
            )
        if is_worth_trying and (table := _rounded_table(rows, targets, weights)):
            return table

    def exact(span: tuple[int, int]) -> Table:
        part = slice(*span)
        return _exact_table(rows[part], targets[part], None if weights is None else weights[part])

    spans = pool.spans(count, max(_TASK_VALUES // size, _LEAST_TASK_ROWS))
    return functools.reduce(Table.merged, pool.run_in_waves(exact, spans, 64 * size**2))
