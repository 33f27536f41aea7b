"""Gaussian sums at points of a grid, a patch at a time."""

import itertools
import math

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.raster import Raster, any_in_tiles
from fastmlsp._compute.tree import TreeSum
from fastmlsp._compute.views import as_block
from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.panels import PANEL
from fastmlsp._kernels.patches import BATCH, Patches, Scratch, sum_patches
from fastmlsp._kernels.profiles import Gaussian
from fastmlsp._kernels.tree import LEAF

_MOST_RADIUS = 12.0  # Whitened. Most larger patches would prove too steep.
_REACH = 6.0  # The whitened distance within which a sample usually matters.
_DISCOUNT = 0.4  # The rival, a Gauss transform, leaves the tails to patches anyway.
_TASK_PAIRS = 1 << 21


class PatchSum:
    @np.errstate(over="ignore")
    def __init__(self, cloud: Cloud, raster: Raster) -> None:
        self._cloud, self._raster = cloud, raster
        self._sides = np.array([PANEL, PANEL] if cloud.columns == 2 else [LANES, LANES, PANEL])
        self._counts = -(-np.array(raster.shape) // self._sides)
        self._directions = cloud.bandwidth.inverse.T * cloud.profile.scale
        self._lengths = np.minimum(self._sides, raster.shape) * raster.steps
        self._radius = float(np.linalg.norm(self._lengths / 2 @ np.abs(self._directions)))

    @classmethod
    def if_suited(cls, cloud: Cloud, raster: Raster) -> PatchSum | None:
        if not isinstance(cloud.profile, Gaussian) or cloud.columns == 1:
            return None
        return patches if (patches := cls(cloud, raster))._radius < _MOST_RADIUS else None

    @property
    @np.errstate(over="ignore")
    def sample_cost(self) -> float:
        """Nanoseconds, if every patch is needed."""
        reach = math.hypot(_REACH, self._radius) / self._cloud.profile.scale
        visited = np.minimum(
            1 + 2 * reach * self._cloud.bandwidth.widths / self._lengths, self._counts
        )
        return float(_DISCOUNT * visited.prod() * (4.0 + 0.15 * self._sides.prod() / LANES))

    def _patches(self, numbers: Indices) -> Patches:
        columns = self._cloud.columns
        offsets, ends = np.zeros((len(numbers), 3, PANEL)), np.empty((len(numbers), 3, columns))
        for k, patch in enumerate(np.unravel_index(numbers, self._counts)):
            places = patch[:, None] * self._sides[k] + np.minimum(range(PANEL), self._sides[k] - 1)
            values = self._raster.axes[k].take(places, mode="clip")
            ends[:, 0, k], ends[:, 1, k] = values[:, 0], values[:, -1]
            ends[:, 2, k] = values[:, 0] / 2 + values[:, -1] / 2
            offsets[:, k - columns] = values - ends[:, 2, k, None]
        choices = [(2,) * columns, *itertools.product((0, 1), repeat=columns)]
        marks = self._cloud.query_panels(
            as_block(ends[:, choices, range(columns)].reshape(-1, columns))
        )
        directions = np.zeros((3, columns))
        directions[-columns:] = self._directions
        return Patches(marks, offsets, np.maximum(-offsets[..., 0], offsets[..., -1]), directions)

    def log_sums(self, tree: TreeSum) -> Floats:
        """NaN for the queries that need another method."""
        cloud, raster = self._cloud, self._raster
        is_queried = np.zeros(raster.shape, np.bool_)
        is_queried.reshape(-1)[raster.places] = True
        is_needed = any_in_tiles(is_queried, self._sides)
        patches, marks = self._patches(np.flatnonzero(is_needed)), 1 + 2**cloud.columns
        out = aligned((len(patches.offsets), *(1, *self._sides.tolist())[-3:]), zeroed=True)

        def add(span: tuple[int, int]) -> None:
            bounds = aligned((-(-cloud.size // (LEAF * PANEL)), PANEL))
            factors = aligned((3, BATCH + PANEL, PANEL))
            factors[0] = 1.0
            work = Scratch(bounds, np.empty(marks), np.empty((4, PANEL)), factors)
            margin = tree.margin + math.log2(LEAF)  # Samples are left out singly.
            sum_patches(
                cloud.profile, tree.samples(), tree.boxes, margin, patches, *span, work, out
            )

        longest = min(-(-len(out) // 4), _TASK_PAIRS // cloud.size)
        pool.run(add, pool.spans(len(out), max(longest, 1)))
        norms = patches.marks.weight.reshape(-1)[: len(out) * marks].reshape(-1, marks)
        out[~tree.is_plain(norms.max(axis=1))] = math.nan
        logs = np.empty(self._counts * self._sides)
        tiles = logs.reshape(np.c_[self._counts, self._sides].ravel())
        order = np.arange(tiles.ndim).reshape(-1, 2).T.ravel()
        tiles.transpose(order)[is_needed] = out.reshape(-1, *self._sides)
        return raster.at_queries(logs[tuple(map(slice, raster.shape))])
