"""Which blocks of the grid a Gauss transform needs, and what they will cost."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cells import CellSet
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.views import as_block
from fastmlsp._compute.windows import windows
from fastmlsp._kernels import gridding
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.panels import PANEL

LEAST_TOLERANCE = 1e-11
"""Below this, rounding in the grid could exceed the tolerance."""

RELATIVE_SHARE = 0.75
"""Of the tolerance. The rest is for the absolute error and rounding."""

_SURVEYED_ROWS = 1 << 15
_BYTES_PER_QUERY = 1600  # A block pays off once it has a query for so many of its bytes.
_LEAST_HITS = 4  # Fewer, in a sample of the rows, are too often chance.
_BESIDE_FROM = 3
_MOST_BYTES = 1 << 29
_CORE_SHARE = 1 / 2048


class Geometry:
    """The windows and the block size for a tolerance."""

    def __init__(self, cloud: Cloud, tolerance: float) -> None:
        self.axes, self.amplification = cloud.columns, cloud.amplification()
        relative = RELATIVE_SHARE * tolerance / self.axes
        # Wider windows allow a coarser grid, which matters more with each axis.
        least = {1: (1e-7, 2e-8, 1e-11), 2: (1e-4, 2e-7, 3e-10), 3: (1e-3, 2e-5, 2e-8)}[self.axes]
        width = (6, 8, 12, 16)[sum(relative < limit for limit in least)]
        self.windows = windows(relative, width)
        self.lanes = -(-width // 8) * 8
        # Nothing then reaches past a neighbouring block.
        self.side = -(-(len(self.windows.taps) // 2 + width + self.lanes - 2) // 8) * 8
        self.cells = self.side - self.lanes + 1
        self.block_nodes = self.side**self.axes
        self.layout = gridding.Layout(
            cloud.frame._replace(scale=1 / self.windows.spacing),
            self.cells,
            self.side,
            *((0,) * count for count in (self.axes, width, self.lanes // LANES)),
        )

    def scratch(self, *, split: bool) -> gridding.Scratch:
        batch, axes = gridding.BATCH, self.axes
        numbers = aligned((6 + self.lanes, axes, batch))
        high, low = numbers[:2].reshape(2, -1, axes, PANEL)
        windows = numbers[6:].reshape(axes, batch, self.lanes)
        return gridding.Scratch(
            high,
            low if split else None,
            numbers[2],
            numbers[3],
            numbers[4],
            numbers[5, 0],
            windows,
            np.empty(batch, np.int64),
        )

    def occupied(self, points: Floats) -> CellSet:
        """The blocks of those points that have one."""
        blocks = np.empty((self.axes, len(points)), np.int64)
        gridding.find_blocks(as_block(points), self.layout, self.scratch(split=True), blocks)
        if blocks.max(initial=0) == gridding.OUTSIDE:
            blocks = blocks[:, (blocks != gridding.OUTSIDE).all(axis=0)]
        return CellSet(blocks)

    def point_cost(self) -> float:
        """Nanoseconds to spread or to interpolate one point."""
        lines = self.windows.width ** (self.axes - 1) * self.lanes / LANES
        return 2.0 * self.axes + 0.45 * lines

    def block_cost(self) -> float:
        return self.block_nodes * (2.0 + 0.25 * self.axes * len(self.windows.taps) / LANES)


def with_neighbours(keys: Indices) -> Indices:
    """Each key, then each moved by every step of -1, 0 or 1 along the axes."""
    steps = np.array(list(itertools.product((0, -1, 1), repeat=len(keys)))).T
    return (steps[:, :, None] + keys[:, None, :]).reshape(len(keys), -1)


class Blocks:
    """Blocks that answer queries, numbered first, and the halo whose samples reach them.

    `crowded` marks the first of them, which hold the samples. `core` has the crowded ones in the
    midst of those: queries that the grid cannot answer are far from it.
    """

    def __init__(self, active: Indices, crowded: NDArray[np.bool_] | None = None) -> None:
        self.active = active.shape[1]
        around = CellSet(with_neighbours(active))
        self.set = CellSet(around.keys)
        self.neighbours = around.numbers.reshape(3 ** len(active), self.active)
        self.core = np.zeros(len(self.set), np.bool_)
        if crowded is not None:
            count = len(crowded)
            self.core[:count] = crowded & (self.neighbours[:, :count] < count).all(axis=0)

    def __len__(self) -> int:
        return len(self.set)

    def spread_along(self, marked: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
        """Mark also the blocks next to a marked one along `axis`."""
        step = np.eye(len(self.set.keys), dtype=np.int64)[:, [axis]]
        keys, result = self.set.keys[:, marked], np.append(marked, False)
        result[self.set.find(np.hstack([keys - step, keys + step]))] = True
        return result[:-1]

    def runs(self, marked: NDArray[np.bool_], axis: int) -> tuple[Indices, Indices]:
        """The marked blocks in unbroken lines along `axis`, and where each line starts."""
        slots = np.flatnonzero(marked)
        keys = np.roll(self.set.keys[:, slots], -axis, axis=0)
        order = np.lexsort(keys)
        steps = np.diff(keys[:, order], axis=1)
        breaks = np.flatnonzero((steps[0] != 1) | steps[1:].any(axis=0)) + 1
        return slots[order], np.concatenate([[0], breaks, [len(slots)]])


def survey(cloud: Cloud, geometry: Geometry, queries: float) -> tuple[Blocks, float]:
    """Choose the blocks worth having for queries drawn like the samples; say what share they hold."""
    least = geometry.block_nodes * 8 / _BYTES_PER_QUERY * cloud.size / max(queries, cloud.size)
    stride = max(int(least / _LEAST_HITS), cloud.size // _SURVEYED_ROWS) | 1
    some = cloud.points[::stride]
    occupied = geometry.occupied(some)
    hits: NDArray[Any] = np.bincount(occupied.numbers, minlength=len(occupied))
    least = max(least / stride, min(stride, _LEAST_HITS))
    most_blocks = max(_MOST_BYTES, 128 * cloud.size) / (8 * geometry.block_nodes)
    while True:
        busy = hits >= math.floor(least)
        if busy.sum() <= most_blocks:
            # Beside a sharp edge of the data, a query off the grid would have many samples to sum.
            beside = with_neighbours(occupied.keys[:, hits >= _BESIDE_FROM**geometry.axes * least])
            active = CellSet(np.hstack([occupied.keys[:, busy], beside])).keys
            blocks = Blocks(active, hits[busy] >= _CORE_SHARE * len(some))
            if len(blocks) <= most_blocks:
                return blocks, float(hits[busy].sum()) / len(some)
        least *= 1.5
