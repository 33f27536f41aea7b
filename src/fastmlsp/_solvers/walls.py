"""Bounds on the columns, which reflect the kernels' mass back inside."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, as_numbers
from fastmlsp._compute.pairwise import REMOTE
from fastmlsp._compute.views import pick

_MOST_REFLECTIONS = 20_000


def mirrored(x: Floats, wall: float) -> Floats:
    return wall - (x - wall)


class Walls(NamedTuple):
    """Infinite where a side is open."""

    low: Floats
    high: Floats

    @classmethod
    def parse(cls, bounds: Any, columns: int) -> Walls | None:
        if bounds is None:
            return None
        wrong = ValueError(
            f"bounds must be (low, high) or one such pair for each of the {columns} columns, "
            f"with low < high and None for an open side; got {bounds!r}."
        )
        try:
            shared = len(bounds) == 2 and all(np.ndim(side) == 0 for side in bounds)
            pairs = [
                (None, None) if x is None else x for x in ([bounds] * columns if shared else bounds)
            ]
            sides = [
                (-math.inf if a is None else a, math.inf if b is None else b) for a, b in pairs
            ]
            low, high = as_numbers(sides, "bounds").astype(np.float64).T
        except TypeError, ValueError:
            raise wrong from None
        if low.shape != (columns,) or not (low < high).all():
            raise wrong
        return cls(low, high) if np.isfinite([low, high]).any() else None

    def pairs(self, columns: list[int]) -> list[tuple[float, float]]:
        """The `bounds` argument for those columns alone."""
        return [(float(self.low[k]), float(self.high[k])) for k in columns]

    def in_logs(self) -> Walls:
        with np.errstate(divide="ignore"):
            return Walls(*np.log(np.maximum(self, 0.0)))

    def outside(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        columns = zip(points.T, self.low, self.high, strict=True)
        return np.logical_or.reduce([(x < low) | (x > high) for x, low, high in columns])

    def fold(self, points: Floats) -> Floats:
        """Reflect points until they lie inside."""
        for x, low, high in zip(points.T, self.low, self.high, strict=True):
            rows = (x < low) | (x > high)
            wall = np.where(x[rows] < low, low, high)
            depth, length = np.abs(x[rows] - wall), high - low
            if length < math.inf:
                depth = length - np.abs(depth % (2 * length) - length)
            x[rows] = np.clip(wall + np.where(wall == low, depth, -depth), low, high)
        return points

    def reflections(self, x: Floats, axis: int, side: int) -> Iterator[Floats]:
        """The images of coordinates `x` beyond the low (-1) or high (1) wall, nearest first."""
        wall = (self.low if side < 0 else self.high)[axis]
        length = self.high[axis] - self.low[axis]
        if not math.isfinite(wall):
            return
        yield (image := mirrored(x, wall))
        for count in range(2, _MOST_REFLECTIONS if length < math.inf else 0, 2):
            yield x + side * count * length
            yield image + side * count * length
        if length < math.inf:
            raise ValueError(
                f"A query needs over {_MOST_REFLECTIONS} reflections in the bounds of column {axis}: "
                "it is too far from the data, or the bandwidth is too wide for the bounds."
            )

    def images(
        self, queries: Floats, reach: Floats, extent: Floats, widths: Floats,
        *, upright: bool, summed: Walls | None = None,
    ) -> Iterator[tuple[Indices, Floats]]:  # fmt: skip
        """Yield rows and their mirror images, if within `reach` bandwidths of the data's extent.

        Images within the box `summed` are left out.
        """

        @np.errstate(over="ignore")
        def gaps(x: Floats, axis: int, side: int) -> Floats:
            """Squared, for coordinates on that side of the data."""
            return np.square((x - extent[max(side, 0), axis]) / widths[axis])

        def walk(first: int, rows: Indices, points: Floats, room: Floats) -> Iterator[Any]:
            for axis, side in itertools.product(range(first, len(widths)), (-1, 1)):
                for x in self.reflections(points[:, axis], axis, side):
                    left = room - gaps(x, axis, side)
                    if not len(near := np.flatnonzero(left > 0)):
                        break
                    owners, moved = rows[near], pick(points, near)
                    moved[:, axis] = x[near]
                    if summed is None:
                        yield owners, moved
                    elif len(new := np.flatnonzero(summed.outside(moved))):
                        yield owners[new], pick(moved, new)
                    yield from walk(axis + 1, owners, moved, (left if upright else room)[near])

        box = summed or self
        low, high = np.minimum(self.low, box.low), np.maximum(self.high, box.high)
        with np.errstate(over="ignore"):
            clearance = (np.minimum(extent[0] - low, high - extent[1]) / widths).min()
        rows = np.flatnonzero(reach > clearance)
        points, room = pick(queries, rows), np.square(np.minimum(reach[rows], REMOTE))
        for axis in np.flatnonzero(np.isinf(self.low) & np.isinf(self.high)).tolist():
            x, (first, last) = points[:, axis], extent[:, axis]
            left = room - gaps(np.minimum(x, first), axis, -1) - gaps(np.maximum(x, last), axis, 1)
            room = left if upright else np.where(left > 0, room, 0.0)
        return walk(0, rows, points, room)
