"""A grid that ends on walls has its nearest mirror images on a longer grid, which is summed at once."""

import math

import numpy as np

from fastmlsp._checks import Floats
from fastmlsp._solvers.walls import Walls, mirrored

_MOST_POINTS = 1 << 22


class Unfolding:
    def __init__(self, axes: list[Floats], walls: Walls, reach: Floats, widths: Floats) -> None:
        """`axes` lie within the walls. `reach` is how far each point's images matter, in `widths`."""
        self._shape = tuple(map(len, axes))
        reach = reach.reshape(self._shape)
        self._on_wall = np.equal([x[[0, -1]] for x in axes], np.transpose(walls))
        self._margins = np.zeros((len(axes), 2), np.int64)
        for k, end in np.argwhere(self._on_wall).tolist():
            inward = slice(None, None, -1 if end else 1)
            x, farthest = (
                axes[k][inward],
                np.moveaxis(reach, k, 0).max(axis=(*range(1, len(axes)),)),
            )
            # It stops short of the other end, whose image would be there twice.
            matters = np.abs(x - x[0])[:-1] / widths[k] < farthest[inward][:-1]
            self._margins[k, end] = np.flatnonzero(matters).max(initial=0)
        if math.prod((self._shape + self._margins.sum(axis=1)).tolist()) > _MOST_POINTS:
            self._margins[:] = 0
        self.axes = [
            np.concatenate([mirrored(x[a:0:-1], x[0]), x, mirrored(x[-2 : -2 - b : -1], x[-1])])
            for x, (a, b) in zip(axes, self._margins.tolist(), strict=True)
        ]

    @property
    def box(self) -> Walls:
        """The images within it are on the longer grid."""
        return Walls(*np.array([x[[0, -1]] for x in self.axes]).T)

    def unfold(self, values: Floats) -> Floats:
        """Give each image its point's value."""
        return np.pad(values.reshape(self._shape), self._margins, "reflect").reshape(-1)

    def fold(self, logs: Floats) -> Floats:
        """Add each image's sum to its point's. A point on a wall is its own image."""
        logs = logs.reshape([len(x) for x in self.axes])
        for axis, (low, high) in enumerate(self._margins.tolist()):
            lines = np.moveaxis(logs, axis, 0)
            ends = zip((lines, lines[::-1]), (low, high), self._on_wall[axis], strict=True)
            for line, margin, is_on_wall in ends:
                if is_on_wall:
                    inner = line[margin : 2 * margin + 1]
                    np.logaddexp(inner, line[margin::-1], out=inner)
            logs = np.moveaxis(lines[low : len(lines) - high], 0, axis)
        return logs.flatten()
