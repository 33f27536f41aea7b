"""Sums of a compact kernel on a grid: each sample adds itself to the points that it reaches."""

from typing import Any, NamedTuple

from numpy import int64
from numpy import uint64 as unsigned

from fastmlsp._kernels.host import LANES
from fastmlsp._kernels.jit import inline, kernel
from fastmlsp._kernels.moves import add_to, load, store
from fastmlsp._kernels.profiles import TINY, finish
from fastmlsp._kernels.tile import full, lane_numbers, mul_add


class Footprint(NamedTuple):
    """A box of grid points that holds a kernel wherever it lies. Tuples have an item for each axis."""

    coordinates: Any  # (axes, longest): of the grid, and a register more.
    inverse: Any  # The rows of F⁻¹, after those of zeros that make it 3 × 3.
    origins: tuple[float, ...]  # A box starts at the point (x - origin) * density,
    densities: tuple[float, ...]
    last_starts: tuple[float, ...]  # or at this one, if that is too late.
    lengths: tuple[int, ...]


@inline
def _start(box: Footprint, k: int, x: float) -> Any:
    place = (x - box.origins[k]) * box.densities[k]
    return unsigned(int64(min(max(place, 0.0), box.last_starts[k])))


@kernel
def add_footprints(
    profile: Any, points: Any, weights: Any, box: Footprint, work: Any, out: Any
) -> None:
    """Add to `out`, by plane, strip, line and lane: lines a power of two apart would share a cache set.

    `work` has two rows like those of the coordinates.
    """
    axes, like, lanes = len(box.lengths), full(0.0, 1, 1), lane_numbers(full(0.0, 1, 1))
    middle, last, coordinates = max(axes - 2, 0), axes - 1, box.coordinates
    planes, lines = box.lengths[0] if axes > 2 else 1, box.lengths[middle] if axes > 1 else 1
    (f00, _, _), (f10, f11, _), (f20, f21, f22) = box.inverse
    for row in range(unsigned(len(points))):
        weight = full(1.0 if weights is None else weights[row], 1, 1)
        x0, x1, x2 = points[row, 0], points[row, middle], points[row, last]
        plane = _start(box, 0, x0) if axes > 2 else unsigned(0)
        line = _start(box, middle, x1) if axes > 1 else unsigned(0)
        first = _start(box, last, x2) & ~unsigned(LANES - 1)  # No access then straddles two lines.
        for i in range(plane, plane + unsigned(planes)):
            gap = coordinates[0, i] - x0 if axes > 2 else 0.0
            for at in range(0, lines, LANES):  # What a line shares, for a register of lines.
                gaps = (
                    load(coordinates, (middle, int64(line) + at), like) - x1 if axes > 1 else like
                )
                z1 = mul_add(gaps, f11, gap * f10)
                store(work, (0, at), mul_add(z1, z1, (gap * f00) ** 2 + TINY))
                store(work, (1, at), mul_add(gaps, f21, gap * f20))
            for k in range(first, first + unsigned(box.lengths[last]), unsigned(LANES)):
                along = (load(coordinates, (last, k), like) - x2) * f22
                for j in range(unsigned(lines)):
                    z2 = along + work[1, j]
                    terms = finish(profile, mul_add(z2, z2, work[0, j]), weight, lanes, None)
                    add_to(out, (i, k // unsigned(LANES), line + j, 0), 0, terms)
