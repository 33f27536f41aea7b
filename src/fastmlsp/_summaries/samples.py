"""The summary of a kernel density estimate: the samples themselves."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, checked_array, input_epsilon
from fastmlsp._compute.copying import copy_rows
from fastmlsp._compute.extents import joined_extent
from fastmlsp._compute.lattice import Lattice
from fastmlsp._summaries.compression import compress, with_fills_merged

_SMALL_BATCH_BYTES = 1 << 20


class Batch(NamedTuple):
    """Consecutive input rows. The dropped ones are set aside for leave-one-out scores."""

    points: Floats
    weights: Floats | None
    dropped: Floats
    dropped_at: Indices

    @classmethod
    def of(cls, points: Floats, weights: Floats | None) -> Batch:
        return cls(points, weights, points[:0].copy(), np.empty(0, np.int64))

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        weights = None
        if any(batch.weights is not None for batch in batches):
            weights = np.concatenate([batch.weights_or_ones() for batch in batches])
        starts = np.cumsum([0] + [len(batch.points) + len(batch.dropped) for batch in batches[:-1]])
        return cls(
            np.concatenate([batch.points for batch in batches]),
            weights,
            np.concatenate([batch.dropped for batch in batches]),
            np.concatenate([b.dropped_at + at for b, at in zip(batches, starts, strict=True)]),
        )

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.points)) if self.weights is None else self.weights

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self if array is not None)


@dataclass(frozen=True)
class Samples:
    batches: tuple[Batch, ...]
    extent: Floats
    epsilon: float
    """The relative rounding of the coarsest input type."""
    lattice: Lattice | None = None
    """Once compressed: cells that hold the rows which `batches` no longer do."""
    is_compressed: bool = False
    """Whether rows have lost their places, which can happen with no cell if many were dropped."""

    @classmethod
    def of(cls, rows: NDArray[Any], weights: Floats | None, *more: Any) -> Samples:
        """`more` are further columns."""
        points, extent = copy_rows(rows, *more)
        epsilon = input_epsilon(rows)
        return cls(
            (Batch.of(points, None if weights is None else weights.copy()),), extent, epsilon
        )

    def with_dropped(self, rows: NDArray[Any], kept: NDArray[np.bool_]) -> Samples:
        """Remember the rows, of the one chunk summarised, that `kept` does not mark."""
        dropped = rows[~kept].astype(np.float64)
        dropped[~np.isfinite(dropped)] = np.nan
        (batch,) = self.batches
        batch = batch._replace(dropped=dropped, dropped_at=np.flatnonzero(~kept))
        return replace(self, batches=(batch,))

    def merged(self, other: Samples) -> Samples:
        batches = [*self.batches, *other.batches]
        # Joining small batches of like size keeps row-by-row fitting linear in time and memory.
        while len(batches) > 1 and batches[-2].nbytes <= min(
            2 * batches[-1].nbytes, _SMALL_BATCH_BYTES
        ):
            batches[-2:] = [Batch.joined(batches[-2:])]
        extent = joined_extent(self.extent, other.extent)
        lattices = [x.lattice for x in (self, other) if x.lattice is not None]
        lattice = functools.reduce(Lattice.merged, lattices) if lattices else None
        return Samples(
            tuple(batches),
            extent,
            max(self.epsilon, other.epsilon),
            lattice,
            self.is_compressed or other.is_compressed,
        )

    @property
    def columns(self) -> int:
        return int(self.extent.shape[1])

    @property
    def nbytes(self) -> int:
        cells = 0 if self.lattice is None else self.lattice.nbytes
        return cells + sum(batch.nbytes for batch in self.batches)

    def compressed(self, max_memory: int, bandwidths: Floats | None) -> Samples:
        pairs = [(batch.points, batch.weights) for batch in self.batches]
        lattice, pairs = compress(
            with_fills_merged(pairs, self.extent), self.lattice, max_memory, bandwidths
        )
        return replace(
            self,
            batches=tuple(Batch.of(*pair) for pair in pairs),
            lattice=lattice,
            is_compressed=True,
        )

    def settled(self) -> Samples:
        """Move the points that came since the last compression into the cells that they lie in."""
        if self.lattice is None:
            return self
        pairs = [(batch.points, batch.weights) for batch in self.batches]
        lattice, loose = self.lattice.absorbing(self.lattice.keys[:, :0], pairs)
        return replace(self, batches=(Batch.of(*loose),), lattice=lattice)

    def in_logs(self) -> Samples:
        """The logarithms of positive samples, for a summary of one chunk."""
        (batch,) = self.batches
        points, extent = copy_rows(np.log(batch.points))
        # A logarithm's absolute error is its argument's relative one.
        epsilon = self.epsilon / min(1.0, float(np.abs(extent).max(axis=0).min()) + self.epsilon)
        return Samples((batch._replace(points=points),), extent, epsilon)

    def marginal(self, columns: list[int]) -> Samples:
        points, weights, dropped, dropped_at = self.whole()
        batch = Batch(points.take(columns, axis=1), weights, dropped[:, columns], dropped_at)
        lattice = None if self.lattice is None else self.lattice.marginal(columns)
        return Samples((batch,), self.extent[:, columns], self.epsilon, lattice, self.is_compressed)

    def whole(self) -> Batch:
        """All batches as one, which then replaces them so that memory is not held twice."""
        batch = Batch.joined(self.batches)
        object.__setattr__(self, "batches", (batch,))
        return batch

    def content(self) -> dict[str, Any]:
        batch, lattice = self.whole()._asdict(), self.lattice and vars(self.lattice)
        return vars(self) | {"batches": [batch], "lattice": lattice}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Samples:
        batches = tuple(Batch(**batch) for batch in content["batches"])
        columns = checked_array(content["extent"], 2, None).shape[1]
        for points, weights, _, _ in batches:
            checked_array(points, None, columns)
            checked_array(points[:, 0] if weights is None else weights, len(points))
        lattice = content["lattice"] and Lattice(**content["lattice"]).checked(columns)
        return cls(
            batches, content["extent"], content["epsilon"], lattice, content["is_compressed"]
        )
