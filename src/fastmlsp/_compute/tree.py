"""Kernel sums over the pairs that matter."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.buffers import aligned
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.pairwise import ROUNDING, Extras, Form, PairwiseSum, logs_of
from fastmlsp._compute.views import as_block, places_in
from fastmlsp._kernels import tree
from fastmlsp._kernels.pair_sums import Sums, merge_logs
from fastmlsp._kernels.panels import PANEL, Panels
from fastmlsp._kernels.profiles import Gaussian

_SUBTREE_ROWS = 1 << 14
_CACHED_VALUES = 1 << 16
_TASK_OPERATIONS = 1 << 29  # If nothing could be skipped.


def kd_order(points: Floats, count: int, smallest: int) -> Indices:
    """An order of panelled points in which every aligned power of two from `smallest` up is a box."""
    order, keys = np.arange(count), np.empty(count)
    size = max(smallest, 1 << (count - 1).bit_length())
    while size > smallest:
        part = size // 2 if size > _SUBTREE_ROWS else smallest
        tasks = [(begin, size, part) for begin in range(0, count, size)]
        pool.run(lambda task: tree.kd_split(points, keys, order, *task), tasks)
        size = part
    return order


class TreeSum(PairwiseSum):
    """Leaves out at most `tolerance` of each sum."""

    def __init__(self, cloud: Cloud, rounding: float = ROUNDING, tolerance: float = 0.0) -> None:
        super().__init__(cloud, rounding)
        self._order = kd_order(cloud.query_panels(cloud.points).high, cloud.size, tree.LEAF)
        self._samples: dict[bool, Panels] = {}
        self.boxes = self._bound(self.samples(split=cloud.profile.is_compact).high)
        # Skipped boxes are disjoint, so there are no more of them than leaves.
        self.margin = math.log2(-(-cloud.size // tree.LEAF) / (tolerance or ROUNDING / 10))
        self._values = cloud.value_panels(self._order)

    def samples(self, *, split: bool = False) -> Panels:
        if split not in self._samples:
            self._samples[split] = self.cloud.sample_panels(self._order, split=split)
        return self._samples[split]

    def share_visited(self, queries: NDArray[Any], extras: Extras) -> float:
        """The work that these queries take, as a share of all pairs."""
        some = as_block(queries)
        panels = self.cloud.query_panels(some, split=self.cloud.profile.is_compact)
        visited = self._walk(panels, np.zeros((len(some), *self.cloud.result_shape)), extras)[1]
        return visited * PANEL / (len(some) * self.cloud.size)

    def _bound(self, points: Floats) -> tree.Boxes:
        cloud = self.cloud
        counts = [-(-cloud.size // tree.LEAF)]
        while counts[-1] > PANEL:
            counts.append(-(-counts[-1] // PANEL))
        starts = np.cumsum([0] + [-(-count // PANEL) for count in counts])
        lower, upper = (aligned((starts[-1], cloud.columns, PANEL)) for _ in range(2))
        energies = np.full((starts[-1], PANEL), math.inf)
        weights = np.ones(cloud.size) if cloud.weights is None else cloud.weights[self._order]
        below, group, members = (points, points), tree.LEAF_PANELS, tree.LEAF
        for start, stop, count in zip(starts, starts[1:], counts, strict=False):
            tree.bound(*below, group, lower[start:stop], upper[start:stop])
            weights = np.add.reduceat(weights, np.arange(0, len(weights), members))
            with np.errstate(divide="ignore"):
                energies[start:].flat[:count] = (
                    0.0 if cloud.profile.is_compact else -np.log2(weights)
                )
            below, group, members = (lower[start:stop], upper[start:stop]), 1, PANEL
        return tree.Boxes(lower, upper, energies, starts[:-1])

    @functools.cached_property
    def _places(self) -> Indices:
        return places_in(self._order)

    def _add(self, form: Form, queries: Panels, extras: Extras, offset: float, out: Floats) -> None:
        (total, shift, *_), _ = self._walk(queries, out, extras)
        merge_logs(total[None], None if shift is None else shift[None], offset, logs_of(out))

    def _walk(self, queries: Panels, results: Floats, extras: Extras) -> tuple[Sums, int]:
        cloud, count = self.cloud, len(results)
        samples = self.samples(split=queries.low is not None)
        compact, levels = cloud.profile.is_compact, len(self.boxes.level_starts)
        skip = None if extras.skip is None else self._places[extras.skip]
        sums = Sums(np.zeros(count), None if compact else np.zeros(count), skip)
        floors = np.full(count, math.inf) if extras.floor is None else extras.floor / -math.log(2)
        cached = cloud.size * cloud.columns < _CACHED_VALUES
        order = np.arange(count) if cached else kd_order(queries.high, count, tree.LEAF)

        def add(span: tuple[int, int]) -> int:
            own = self._with_moments(sums, self._values, results)
            return tree.add_near_pairs(
                cloud.profile, Gaussian() if compact else cloud.profile, samples,
                self.boxes, queries, order[slice(*span)], own, floors, self.margin,
                np.empty((levels, PANEL)), np.empty(levels, np.int64),
            )  # fmt: skip

        longest = min(1024, max(128, _TASK_OPERATIONS // (cloud.size * cloud.columns)))
        return sums, sum(pool.run(add, pool.spans(count, longest)))
