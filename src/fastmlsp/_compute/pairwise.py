"""What the methods that sum pairs share: choosing how precisely to form each distance."""

import bisect
import enum
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import Raster
from fastmlsp._compute.views import as_block, pick
from fastmlsp._kernels.local import Local
from fastmlsp._kernels.pair_sums import QUERY_ROWS, RUN_PANELS, Sums
from fastmlsp._kernels.panels import PANEL, Panels
from fastmlsp._kernels.profiles import Gaussian
from fastmlsp._progress import Progress

ROUNDING = 5e-13
"""The error in a log-density that forming distances may always cause."""

REMOTE = 1e100
"""The scaled distance from the centre beyond which whitening could overflow."""

_EPSILON = 2.0**-53
_BEYOND_TWO_FLOATS = 1e17
_NEAR = 4.0  # The scaled distance within which the terms that matter usually lie.
_EXPAND_FROM_COLUMNS = 4
_WAVE_VALUES = 1 << 20


class Form(enum.IntEnum):
    """Ways to form a distance. Each holds farther from the centre than the one before."""

    EXPANDED = 0  # |x|² - 2 x·q + |q|²
    PLAIN = 1  # |x - q|²
    SPLIT = 2  # The same, with x and q in two floats each.
    REMOTE = 3  # Not finite, or so far out that whitening would overflow.


class Extras(NamedTuple):
    """What may come with each query."""

    skip: Indices | None = None
    """A sample to leave out."""
    floor: Floats | None = None
    """The log of an amount that the caller will add, and that the tolerance also applies to."""
    raster: Raster | None = None
    """Its place, if the queries are points of a grid."""

    def of(self, rows: Any) -> Extras:
        return Extras._make(None if part is None else part[rows] for part in self)


NO_EXTRAS = Extras()


def logs_of(results: Floats) -> Floats:
    """A view of the log-sums among results that may have moments too."""
    return results if results.ndim == 1 else results[:, 0]


class PairwiseSum:
    """Log-sums over a cloud, to `rounding`. Subclasses say which pairs are visited."""

    can_expand = False
    most_queries = 1 << 16

    def __init__(self, cloud: Cloud, rounding: float = ROUNDING) -> None:
        self.cloud = cloud
        # Whitening errs by an ulp of a coordinate, not of a distance. Near the edge of a compact
        # kernel no such error is small.
        ulps = 0.0 if cloud.profile.is_compact else rounding / (_EPSILON * cloud.amplification())
        plain = ulps / (10 * _NEAR)
        expanded = 0.0
        gaussian = isinstance(cloud.profile, Gaussian)
        if self.can_expand and gaussian and cloud.columns >= _EXPAND_FROM_COLUMNS:
            expanded = min(plain, max(0.0, math.sqrt(ulps / (2 + cloud.columns**0.5)) - _NEAR))
        self._limits = (expanded**2, plain**2, REMOTE**2)

    def is_plain(self, norms: Floats) -> NDArray[np.bool_]:
        """Whether one float holds each whitened coordinate of queries with those squared norms."""
        return norms < self._limits[Form.PLAIN]

    def log_sums(
        self, queries: NDArray[Any], extras: Extras = NO_EXTRAS, offset: float = 0.0
    ) -> Floats:
        """Return `offset` + log Σ at each query, in the cloud's `result_shape`."""
        out = np.zeros((len(queries), *self.cloud.result_shape))
        wave = max(64, min(self.most_queries, _WAVE_VALUES // self.cloud.columns))
        with Progress("rows", len(queries)) as progress:
            for span in pool.spans(len(queries), wave):
                rows = slice(*span)
                self._wave(as_block(queries[rows]), extras.of(rows), offset, out[rows])
                progress.reach(span[1])
        return out

    def _wave(self, queries: Floats, extras: Extras, offset: float, out: Floats) -> None:
        panels = self.cloud.query_panels(queries, split=self.cloud.profile.is_compact)
        norms = panels.weight.reshape(-1)[: len(queries)]
        form = Form(bisect.bisect(self._limits, norms.max()))
        if form > Form.EXPANDED and (inner := norms < self._limits[form - 1]).any():
            for rows in (np.flatnonzero(inner), np.flatnonzero(~inner)):
                out[rows] = self.log_sums(pick(queries, rows), extras.of(rows), offset)
        elif form == Form.REMOTE:
            out[:] = self._remote(queries, extras.skip) + offset
        else:
            if form == Form.SPLIT and panels.low is None:
                panels = self.cloud.query_panels(queries, split=True)
            self._add(form, panels, extras, offset, out)
            if form == Form.SPLIT and self.cloud.bandwidth.factor is not None:
                self._redo_among_fills(queries, norms, extras, offset, out)

    def _redo_among_fills(
        self, queries: Floats, norms: Floats, extras: Extras, offset: float, out: Floats
    ) -> None:
        """A correlation carries the rounding of a far coordinate into the other columns.

        That shows only if a sample is near, so the centre moves to each such group of queries.
        """
        squares = np.where(np.isfinite(logs_of(out)), offset - logs_of(out), math.inf)
        rows = np.flatnonzero(norms / _BEYOND_TWO_FLOATS**2 > np.maximum(squares, 1.0))
        while len(rows):
            moved = self.cloud.centred_on(queries[rows[0]].copy())
            own = moved.query_panels(as_block(queries[rows])).weight.reshape(-1)[: len(rows)]
            near, rows = rows[own < _BEYOND_TWO_FLOATS**2], rows[own >= _BEYOND_TWO_FLOATS**2]
            out[near] = type(self)(moved).log_sums(queries[near], extras.of(near), offset)

    def _add(self, form: Form, queries: Panels, extras: Extras, offset: float, out: Floats) -> None:
        raise NotImplementedError

    def _with_moments(self, sums: Sums, values: Floats | None, results: Floats) -> Sums:
        """For one task: make `sums` keep the moments of the panelled `values` in `results`."""
        if values is None:
            return sums
        local = Local(values, self.cloud.spread, results, np.empty(values.shape[1]))
        return sums._replace(local=local, terms=aligned((RUN_PANELS, QUERY_ROWS * PANEL)))

    def _remote(self, queries: Floats, skip: Indices | None) -> Floats:
        """Move the centre to each query in turn; if nothing is near, the nearest sample decides."""
        cloud = self.cloud
        out = np.zeros((len(queries), *cloud.result_shape))
        logs_of(out)[:] = np.where(np.isnan(queries).any(axis=1), math.nan, -math.inf)
        for row in np.flatnonzero(np.isfinite(queries).all(axis=1)):
            left_out = None if skip is None else skip[row : row + 1]
            with np.errstate(over="ignore", invalid="ignore"):
                whitened = cloud.bandwidth.whiten(cloud.points / 2 - queries[row] / 2)
                distances = 2 * np.hypot.reduce(np.abs(whitened), axis=1)
            if left_out is not None:
                distances[left_out] = math.inf
            nearest = float(np.fmin.reduce(distances, initial=math.inf))
            if nearest < REMOTE:
                moved = cloud.centred_on(queries[row].copy())
                out[row] = type(self)(moved).log_sums(queries[row : row + 1], Extras(left_out))[0]
            else:
                logs_of(out)[row] = cloud.profile.far_log_height(nearest)
                if cloud.values is not None:
                    closest = cloud.values[np.nan_to_num(distances, nan=math.inf).argmin()]
                    out[row, 1 : 1 + len(closest)] = closest
        return out
