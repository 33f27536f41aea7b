"""The moments of rows, on the GPU."""

import math
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, Indices, NonFiniteError
from fastmlsp._compute import pool
from fastmlsp._compute.cells import sort_by_group
from fastmlsp._compute.cuda import memory
from fastmlsp._compute.cuda.arrays import DeviceArray, to_host, wrap
from fastmlsp._compute.cuda.card import card, launch
from fastmlsp._compute.scatter import Labels, no_rows
from fastmlsp._kernels.cuda.runtime import cuda
from fastmlsp._kernels.cuda.scatter import PRODUCTS, SQUARE, SUM, WEIGHT, Variant, scatter_kernel
from fastmlsp._kernels.exact import two_sum
from fastmlsp._kernels.scatter import Groups, merge_groups

_GUESS_ROWS = 64
_ATTEMPTS = 3
_SMALL_TILE, _LARGE_TILE = 4, 8
_LEAST_TURNS = 4  # Of a run, to outweigh writing its tiles.


def moments(
    rows: Any, weights: Any, labels: Labels | None = None, *, diagonal: bool = False
) -> Groups:
    """As `fastmlsp._compute.scatter.moments`, for arrays that are each on the host or the GPU."""
    rows, weights = wrap(rows), wrap(weights)
    (count, columns), groups = rows.shape, 1 if labels is None else labels.count
    whole = no_rows(groups, columns, diagonal=diagonal)
    longest = card().chunk_bytes // (8 if memory.is_readable(rows) else 8 * columns)
    if memory.is_readable(rows) and weights is None and labels is None:
        longest = count
    for span in pool.spans(count, longest):
        part = slice(*span)
        order, starts = None, np.array([0, span[1] - span[0]])
        if labels is not None:
            codes = to_host(labels.codes[part]).astype(np.int64) - labels.first
            order, starts = sort_by_group(codes, groups)
        shares = None if weights is None else memory.readable(weights[part], (np.float64,))
        chunk = _Chunk(memory.readable(rows[part]), shares, order, diagonal=diagonal)
        present = np.flatnonzero(np.diff(starts))
        for first, last in pool.spans(len(present), chunk.most_groups):
            places = present[first:last]
            merge_groups(whole, places, chunk.summarise(starts[places], starts[places + 1]), 1.0)
    return whole


class _Chunk:
    """Rows on the GPU, of which each group is a stretch of `order`."""

    def __init__(
        self, rows: DeviceArray, weights: DeviceArray | None, order: Indices | None, *,
        diagonal: bool,
    ) -> None:  # fmt: skip
        self._rows, self._order, self._card = rows, order, card()
        columns, threads = rows.shape[1], self._card.threads
        most_side = 1 << (threads.bit_length() - 1) // 2
        tile = _SMALL_TILE if columns <= _SMALL_TILE * most_side else _LARGE_TILE
        side = min(1 << (-(-columns // tile) - 1).bit_length(), most_side, threads // tile)
        corners = range(0, columns, side * tile)
        self._squares = [
            (i, j) for i in corners for j in corners if j == i or (j < i and not diagonal)
        ]
        self._variant = Variant(
            rows.dtype.type, threads, side, tile, len(corners) > 1, diagonal,
            weighted=weights is not None, ordered=order is not None,
        )  # fmt: skip
        self._by_columns = abs(rows.steps[0]) < abs(rows.steps[1]) and order is None
        self._inputs = (
            memory.strided(rows),
            memory.strided(rows if weights is None else weights),
            memory.upload(order, np.int64),
        )
        self._run_shape = (len(self._squares), self._variant.outputs, threads)
        self.most_groups = max(1, self._card.chunk_bytes // (8 * math.prod(self._run_shape)))

    def summarise(self, starts: Indices, stops: Indices) -> Groups:
        """A guessed centre comes out of the sums exactly; if that cancels, sum about the mean."""
        centres = self._guess(starts, stops)
        for _ in range(_ATTEMPTS):
            with np.errstate(all="ignore"):
                weight, moved, raw = self._sums(starts, stops, centres)
                shift = moved / np.where(weight > 0, weight, 1.0)[:, None]
                centres, low = two_sum(centres, shift)
                if not np.isfinite(centres).all():
                    raise NonFiniteError
                if self._variant.diagonal:
                    scatter = raw - (moved * shift)[:, None]
                else:
                    lower = np.tril(raw - moved[:, :, None] * shift[:, None, :])
                    scatter = lower + np.tril(lower, -1).swapaxes(1, 2)
                k = np.arange(centres.shape[1])
                diagonal = (slice(None), k % raw.shape[1], k)
                cancelled = (scatter[diagonal] < raw[diagonal] / 2).any()
                scatter[diagonal] = np.maximum(scatter[diagonal], 0.0)
            if not cancelled:
                break
        return Groups(weight, np.stack([centres, low], axis=1), np.ascontiguousarray(scatter))

    def _guess(self, starts: Indices, stops: Indices) -> Floats:
        places = starts[:, None] + (stops - starts)[:, None] * np.arange(_GUESS_ROWS) // _GUESS_ROWS
        chosen = places if self._order is None else self._order[places]
        some = memory.taken(self._rows, chosen.reshape(-1)).astype(np.float64)
        some = some.reshape(len(starts), _GUESS_ROWS, -1)
        with np.errstate(all="ignore"):  # Averaging differences leaves a constant column exact.
            return some[:, 0] + (some - some[:, :1]).mean(axis=1)

    def _sums(self, starts: Indices, stops: Indices, centres: Floats) -> tuple[Floats, ...]:
        """Each group's weight, and its sums and products about its centre."""
        variant, squares = self._variant, self._squares
        wanted, lengths = max(1, self._card.blocks // len(squares)), stops - starts
        turns = max(-(-int(lengths.sum()) // (wanted * variant.depth)), _LEAST_TURNS)
        longest = turns * variant.depth
        firsts = np.append(0, np.cumsum(-(-lengths // longest)))
        groups = np.repeat(np.arange(len(starts)), np.diff(firsts))
        begins = starts[groups] + (np.arange(len(groups)) - firsts[groups]) * longest
        runs = np.column_stack([groups, begins, np.minimum(begins + longest, stops[groups])])
        out = cuda.device_array((len(runs), *self._run_shape), np.float64)
        launch(
            scatter_kernel(variant), len(runs) * len(squares), variant.threads, *self._inputs,
            memory.upload(runs, np.int64), memory.upload(squares, np.int64),
            memory.upload(centres, np.float64), self._by_columns, out,
        )  # fmt: skip
        return self._unpacked(memory.summed(out, firsts), centres.shape[1])

    def _unpacked(self, sums: Floats, columns: int) -> tuple[Floats, ...]:
        """From what each thread holds to matrices."""
        variant, (groups, count) = self._variant, sums.shape[:2]
        width, side, tile = variant.width, variant.side, variant.tile
        fetchers = (width, -1) if self._by_columns else (-1, width)
        by_column = sums[:, :, :PRODUCTS].reshape(groups, count, PRODUCTS, *fetchers)
        on_diagonal = [i == j for i, j in self._squares]
        by_column = by_column.sum(axis=4 if self._by_columns else 3)[:, on_diagonal]
        vectors = by_column.swapaxes(1, 2).reshape(groups, PRODUCTS, -1)
        weight, moved = vectors[:, WEIGHT, 0].copy(), vectors[:, SUM, :columns]
        if variant.diagonal:
            return weight, moved, vectors[:, None, SQUARE, :columns]
        tiles = sums[:, :, PRODUCTS:].reshape(groups, count, tile, tile, -1, side, side).sum(axis=4)
        products = np.zeros((groups, vectors.shape[2], vectors.shape[2]))
        for (i, j), square in zip(self._squares, tiles.transpose(1, 0, 2, 4, 3, 5), strict=True):
            products[:, i : i + width, j : j + width] = square.reshape(groups, width, width)
        return weight, moved, products[:, :columns, :columns]
