"""Linear and quadratic maps of rows of any type and layout, on the pool."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import blas, pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.column_set import ColumnSet
from fastmlsp._compute.views import as_block, as_floats
from fastmlsp._kernels import scoring
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.logistic import add_cross_entropy
from fastmlsp._kernels.panels import PANEL
from fastmlsp._kernels.scatter import TILE_ROWS
from fastmlsp._kernels.scoring import BEST, HIGHEST, SCORES

_TASK_OPERATIONS = 1 << 24
_TASK_VALUES = 1 << 18
_BLAS_FROM_ENTRIES = 1 << 19  # A larger matrix no longer stays in cache from panel to panel.


def _padded(array: Floats) -> Floats:
    padded = np.zeros((*array.shape[:-1], -(-array.shape[-1] // TILE_ROWS) * TILE_ROWS))
    padded[..., : array.shape[-1]] = array
    return padded


def _strips(matrices: Floats) -> Floats:
    """The layout of `_kernels.scoring`, for the last two axes."""
    split = _padded(matrices).reshape(*matrices.shape[:-1], -1, TILE_ROWS)
    return np.ascontiguousarray(split.swapaxes(-2, -3))


def panel_source(rows: Any) -> tuple[NDArray[Any], Indices]:
    """The rows and shifts that `read_panel` takes."""
    if isinstance(rows, ColumnSet):
        return rows.overlaid()
    return as_floats(rows), np.zeros(rows.shape[1], np.int64)


def panel_scratch(columns: int) -> tuple[Floats, Floats]:
    """The panel and the square that `read_panel` takes."""
    return aligned((columns + LANES, PANEL)), aligned((LANES, LANES))


def _width(count: int, mode: int) -> int:
    return 1 if mode in (BEST, HIGHEST) else count


def from_scores(scores: Floats, mode: int) -> Floats:
    if mode == SCORES:
        return scores
    count, out = scores.shape[1], np.empty((len(scores), _width(scores.shape[1], mode)))

    def convert(span: tuple[int, int]) -> None:
        part = slice(*span)
        scoring.given(*panel_source(scores[part]), mode, *panel_scratch(count), out[part])

    pool.run(convert, pool.spans(len(scores), _TASK_VALUES // count))
    return out


def mark_non_finite(logs: Floats, rows: NDArray[Any], suspects: Indices) -> None:
    """Among the `suspects`, a row with NaN gets NaN, and one with infinity has no density."""
    logs[suspects[np.isinf(rows[suspects]).any(axis=1)]] = -math.inf
    logs[suspects[np.isnan(rows[suspects]).any(axis=1)]] = math.nan


class Scorer:
    """Maps each row to `count` scores."""

    count: int
    _operations = 1

    def _block(self, rows: NDArray[Any], mode: int, out: Floats) -> bool:
        """Write the results, and say whether all scores were finite."""
        raise NotImplementedError

    def _spans(self, rows: NDArray[Any]) -> list[tuple[int, int]]:
        longest = min(_TASK_VALUES // rows.shape[1], _TASK_OPERATIONS // self._operations)
        return pool.spans(len(rows), max(4 * PANEL, longest), PANEL) or [(0, 0)]

    def _scratch(self, columns: int) -> tuple[Floats, Floats, Floats]:
        panel, square = panel_scratch(columns)
        return panel, aligned((self.count + TILE_ROWS, PANEL)), square

    def __call__(self, rows: NDArray[Any], mode: int = SCORES) -> tuple[Floats, Indices]:
        """Return the results, and the rows of any block in which a score was not finite."""
        out = np.empty((len(rows), _width(self.count, mode)))

        def score(span: tuple[int, int]) -> Indices:
            finite = self._block(rows[span[0] : span[1]], mode, out[span[0] : span[1]])
            return np.arange(span[1] if finite else span[0], span[1])

        return out, np.concatenate(pool.run(score, self._spans(rows)))


class Linear(Scorer):
    """(x - mean) @ matrix + bias, where `mean` is the sum of its two rows."""

    def __init__(self, mean: Floats, matrix: Floats, bias: Floats | float = 0.0) -> None:
        self.count, self._operations = matrix.shape[1], max(1, matrix.size)
        self._centre, self._matrix, self._strips = mean[0].copy(), matrix, _strips(matrix)
        self._bias = _padded(bias - mean[1] @ matrix)

    def __call__(self, rows: NDArray[Any], mode: int = SCORES) -> tuple[Floats, Indices]:
        if self._operations < _BLAS_FROM_ENTRIES or mode != SCORES:
            return super().__call__(rows, mode)
        out = np.empty((len(rows), self.count))
        with np.errstate(invalid="ignore", over="ignore"):
            for start, stop in pool.spans(len(rows), 8 * _TASK_VALUES // rows.shape[1]):
                np.matmul(rows[start:stop] - self._centre, self._matrix, out=out[start:stop])
            out += self._bias[: self.count]
        return out, np.flatnonzero(~np.isfinite(out[:, 0]))

    def _block(self, rows: NDArray[Any], mode: int, out: Floats) -> bool:
        scratch = self._scratch(rows.shape[1])
        source, plane = panel_source(rows), (self._centre, self._strips, self._bias)
        return scoring.linear(*source, *plane, self.count, mode, *scratch, out)

    def cross_entropy(self, rows: NDArray[Any], codes: NDArray[Any], weights: Any) -> Floats:
        """Σ w · -log softmax(scores)[code], then its derivatives by each score's slopes and bias.

        Of two scores, only the second has its derivatives.
        """
        shape = (1 if self.count == 2 else self.count, rows.shape[1] + 1, LANES)

        def of_span(span: tuple[int, int]) -> Floats:
            part, gradient = slice(*span), aligned(shape, zeroed=True)
            loss = add_cross_entropy(
                *panel_source(rows[part]), codes[part],
                None if weights is None else as_block(weights[part]), self._centre, self._strips,
                self._bias, self.count, *self._scratch(rows.shape[1]), gradient,
            )  # fmt: skip
            return np.append(loss, gradient.sum(axis=2))

        return sum(pool.run_in_waves(of_span, self._spans(rows), 8 * math.prod(shape[:2])))  # type: ignore[return-value]


class Quadratic(Scorer):
    """constants[c] - |(x - means[c]) @ whiteners[c]|² / 2; a 1-D whitener is a diagonal."""

    def __init__(self, means: Floats, whiteners: list[Floats], constants: Floats) -> None:
        self.count, columns = len(means), means.shape[2]
        diagonal = whiteners[0].ndim == 1
        matrices = np.zeros((self.count, 1 if diagonal else columns, columns))
        with blas.for_solve(columns):  # Turning the outputs to make a triangle halves the work.
            triangles = [
                x[None] if diagonal else np.transpose(np.linalg.qr(x.T, "r")) for x in whiteners
            ]
        for matrix, triangle in zip(matrices, triangles, strict=True):
            matrix[:, : triangle.shape[1]] = triangle * math.sqrt(0.5)
        low = means[:, 1:]
        self._biases = _padded(-(low * matrices if diagonal else low @ matrices)[:, 0])
        self._centres, self._matrices = means[:, 0].copy(), _strips(matrices)
        self._constants, self._operations = np.array(constants, np.float64), matrices.size

    def _block(self, rows: NDArray[Any], mode: int, out: Floats) -> bool:
        return scoring.quadratic(
            *panel_source(rows), self._centres, self._matrices, self._biases, self._constants, mode,
            *self._scratch(rows.shape[1]), out,
        )  # fmt: skip
