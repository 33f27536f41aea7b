"""The summary of a kernel regression: the rows with their targets, compressed if need be."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, checked_array
from fastmlsp._compute.lattice import Lattice
from fastmlsp._summaries.compression import compress
from fastmlsp._summaries.samples import Batch, Samples
from fastmlsp._summaries.targets import Targets


class Cells(NamedTuple):
    lattice: Lattice
    origin: Floats
    """A value of each target."""
    moments: Floats
    """(targets, *lattice.moments.shape): as the lattice's, for the weights w (y - origin)."""

    def of_target(self, k: int, origin: Floats) -> Lattice:
        shift = (self.origin[k] - origin[k]) * self.lattice.moments
        return replace(self.lattice, moments=self.moments[k] + shift)

    @classmethod
    def gathered(cls, lattice: Lattice, origin: Floats, parts: list[Cells]) -> Cells:
        """The targets of `parts`, in the cells of a lattice that holds them all."""
        moments = np.zeros((len(origin), *lattice.moments.shape))
        for k, own in enumerate(moments):
            for part in parts:
                replace(lattice, moments=own).add_cells(part.of_target(k, origin))
        return cls(lattice, origin, moments)


@dataclass(frozen=True)
class Examples:
    samples: Samples
    """The columns, then the targets. Rows that went into cells still count in the extent."""
    targets: Targets
    cells: Cells | None = None
    proportions: Floats | None = None
    """The bandwidths as of the first compression, where they have to be estimated."""

    @classmethod
    def of(
        cls, rows: NDArray[Any], y: NDArray[Any], weights: Floats | None, targets: Targets
    ) -> Examples:
        return cls(Samples.of(rows, weights, y.reshape(len(rows), targets.width)), targets)

    @property
    def columns(self) -> int:
        return self.samples.columns - self.targets.width

    @property
    def lattice(self) -> Lattice | None:
        return self.cells.lattice if self.cells else None

    @property
    def nbytes(self) -> int:
        cells = self.cells.lattice.nbytes + self.cells.moments.nbytes if self.cells else 0
        return self.samples.nbytes + cells

    def merged(self, other: Examples) -> Examples:
        targets = self.targets.merged(other.targets)
        cells = self.cells or other.cells
        if self.cells and other.cells:
            lattice = self.cells.lattice.merged(other.cells.lattice)
            cells = Cells.gathered(lattice, self.cells.origin, [self.cells, other.cells])
        proportions = other.proportions if self.proportions is None else self.proportions
        return Examples(self.samples.merged(other.samples), targets, cells, proportions)

    def compressed(self, max_memory: int, bandwidths: Floats | None) -> Examples:
        columns, batches = self.columns, self.samples.batches
        bandwidths = self.proportions if bandwidths is None else bandwidths
        pairs = [(np.ascontiguousarray(x.points[:, :columns]), x.weights) for x in batches]
        lattice, _ = compress(
            pairs, self.lattice, max_memory // (1 + self.targets.width), bandwidths
        )
        if lattice is None:
            return self
        origin = self.cells.origin if self.cells else self.samples.extent[0, columns:]
        cells, loose = Cells.gathered(lattice, origin, [self.cells] if self.cells else []), []
        for batch, (points, weights) in zip(batches, pairs, strict=True):
            for k, own in enumerate(cells.moments):
                excess = (batch.points[:, columns + k] - origin[k]) * batch.weights_or_ones()
                left = replace(lattice, moments=own).add_points(points, excess)
            loose.append(Batch.of(batch.points[left], None if weights is None else weights[left]))
        samples = replace(self.samples, batches=(Batch.joined(loose),), is_compressed=True)
        return replace(self, samples=samples, cells=cells)

    def content(self) -> dict[str, Any]:
        cells = self.cells and self.cells._asdict() | {"lattice": vars(self.cells.lattice)}
        return {
            "samples": self.samples.content(),
            "targets": self.targets._asdict(),
            "cells": cells,
            "proportions": self.proportions,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Examples:
        examples = cls(Samples.from_content(content["samples"]), Targets(**content["targets"]))
        if not (cells := content["cells"]):
            return examples
        lattice, width = (
            Lattice(**cells["lattice"]).checked(examples.columns),
            examples.targets.width,
        )
        moments = checked_array(cells["moments"], width, *lattice.moments.shape)
        return replace(
            examples,
            proportions=content["proportions"],
            cells=Cells(lattice, checked_array(cells["origin"], width), moments),
        )
