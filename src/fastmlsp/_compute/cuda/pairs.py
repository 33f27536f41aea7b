"""Passes over all pairs, and the precision that each query needs.

A query is first summed in the cheapest arithmetic that is likely to do. Its result bounds its
error, and only if that bound is too large does it go on to the next.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmlsp._checks import Floats, Indices
from fastmlsp._compute import pool
from fastmlsp._compute.cloud import Cloud
from fastmlsp._compute.cuda import memory
from fastmlsp._compute.cuda.arrays import DeviceArray
from fastmlsp._compute.cuda.card import card, free_bytes, launch
from fastmlsp._compute.pairwise import ROUNDING
from fastmlsp._kernels.cuda.arithmetic import EXP2_ERRORS
from fastmlsp._kernels.cuda.pairs import Fold, Form, Queries, Samples, Variant, pair_kernel
from fastmlsp._kernels.cuda.runtime import cuda
from fastmlsp._kernels.profiles import Gaussian

_WAVE_QUERIES = 1 << 20
_LAUNCH_PAIRS = 1 << 37  # Ctrl-C takes effect only between launches.
_SURVEYED = 64


class Pairs:
    """A cloud on the GPU, with `values` of shape (samples, any) for the moments."""

    def __init__(self, cloud: Cloud, tolerance: float, values: Floats | None = None) -> None:
        self.cloud, self._values, self.card = cloud, values, card()
        self._allowed = tolerance + ROUNDING
        bandwidth, columns = cloud.bandwidth, cloud.columns
        self._inverse = bandwidth.inverse * cloud.profile.scale
        self._frame = [memory.upload(x, np.float64) for x in (cloud.frame.centre, self._inverse)]
        self._weights = cloud.weight_panels().reshape(-1)[: cloud.size]
        degree = min(n for n, error in EXP2_ERRORS.items() if error <= self._allowed / 4)
        correlated = bandwidth.factor is not None
        self.careful = Variant(
            type(cloud.profile), Form.UNCENTRED, np.float64, degree, columns, correlated,
            self.card.threads, values=0 if values is None else values.shape[1],
        )  # fmt: skip
        if not self.careful.tile:
            raise ValueError(f"{columns} columns are too many for a kernel sum on the GPU.")
        self._chunks = pool.spans(cloud.size, self.card.chunk_bytes // (8 * self.careful.record))

    def shortcuts(self) -> list[Variant]:
        """The variants, cheapest first, that would certify a query in the midst of the samples."""
        cloud = self.cloud
        if cloud.profile.is_compact:  # Near the edge, no error in a coordinate is small.
            return []
        with np.errstate(all="ignore"):
            some = cloud.points[:: cloud.size // _SURVEYED + 1] - cloud.frame.centre
            norm = np.median(np.square(some @ self._inverse.T).sum(axis=1))
        forms = [Form.EXPANDED, Form.PLAIN] if isinstance(cloud.profile, Gaussian) else [Form.PLAIN]
        variants = [
            self.careful._replace(form=form, real=real)
            for real in (np.float32, np.float64)
            for form in forms
        ]
        return [variant for variant in variants if self.certifies(variant, norm, 0.0)]

    def certifies(self, variant: Variant, norms: Any, log2_sums: Any) -> Any:
        """Whether rounding kept those sums within the tolerance, at queries of squared `norms`.

        A log-sum errs by the mean error of its energies, weighted by their terms. That error is
        concave in the energy, whose mean is at most log2(samples / sum).
        """
        columns, unit = variant.columns, float(np.finfo(variant.real).eps) / 2
        whitening = (columns + 2 if variant.correlated else 2) * self.cloud.amplification()
        coordinate = unit + 2.0**-53 * whitening
        single = variant.real is np.float32
        terms = (variant.tile + 4) * unit if single else EXP2_ERRORS[variant.degree]
        with np.errstate(all="ignore"):
            energy = np.maximum(math.log2(self.cloud.size) - log2_sums, 1.0)
            radius = np.sqrt(energy)
            lengths = 2 * np.sqrt(norms) + radius  # Of the query and of a sample, together.
            reach = lengths * lengths if variant.form is Form.EXPANDED else energy
            error = 2 * coordinate * radius * lengths + (columns + 4) * unit * reach
            return math.log(2) * error + terms <= self._allowed

    def waves(self, count: int, outputs: int = 1) -> Iterator[Indices]:
        """The queries, in groups whose coordinates and results fit a chunk."""
        longest = self.card.chunk_bytes // (8 * (self.careful.record + outputs))
        longest = min(longest, _WAVE_QUERIES, _LAUNCH_PAIRS // self._chunks[0][1])
        return (np.arange(*span) for span in pool.spans(count, longest))

    def sums(
        self, variant: Variant, queries: DeviceArray, skip: Indices | None, anchors: Any = None
    ) -> tuple[Floats, Floats]:
        """The outputs, of shape (outputs, queries), and the squared norms of the queries."""
        total: Any = 0.0
        norms = cuda.device_array(len(queries), np.float64)
        for out in self._visit(variant, queries, skip, anchors, norms):
            total = total + memory.summed(out, [0, out.shape[0]])[0]
        return total, norms.copy_to_host()

    def shifted_sums(
        self, variant: Variant, queries: DeviceArray, skip: Indices | None
    ) -> tuple[Floats, Floats, Floats]:
        """Sums relative to each query's largest term and to its values, so that none underflows.

        Return also the anchors, as in `Queries`, and the norms. With no term, the shift is inf.
        """
        anchors = np.zeros((len(queries), 1 + variant.values))
        shifts, nearest = np.full(len(queries), math.inf), np.zeros(len(queries), np.int64)
        search = variant._replace(fold=Fold.NEAREST, degree=max(EXP2_ERRORS), values=0, spread=0)
        norms = cuda.device_array(len(queries), np.float64)
        for out in self._visit(search, queries, skip, None, norms):
            for energies, samples in out.copy_to_host():
                better = energies < np.minimum(shifts, np.finfo(np.float64).max / 2)
                shifts[better], nearest[better] = energies[better], samples[better]
        anchors[:, 0] = np.where(np.isinf(shifts), 0.0, shifts)
        if self._values is not None:
            anchors[:, 1:] = self._values[nearest]
        sums, norms = self.sums(variant._replace(fold=Fold.MOMENTS), queries, skip, anchors)
        anchors[:, 0] = shifts
        return sums, anchors, norms

    def _visit(
        self, variant: Variant, points: DeviceArray, skip: Indices | None, anchors: Any, norms: Any
    ) -> Iterator[Any]:
        """Yield the kernel's output for each chunk of the samples."""
        variant = variant._replace(skips=skip is not None)
        queries = Queries(
            memory.strided(points),
            memory.upload(skip, np.int64),
            memory.upload([[0]] if anchors is None else anchors, np.float64),
        )
        blocks = -(-len(points) // (variant.held * variant.threads))
        for samples in self._resident or map(self._samples, self._chunks):
            # Slabs of the samples fill the card when the queries alone would not.
            tiles = -(-len(samples.weights) // variant.tile)
            fitting = self.card.chunk_bytes // (8 * variant.outputs * len(points))
            slabs = max(1, min(2 * self.card.blocks // blocks, tiles, fitting))
            out = cuda.device_array((slabs, variant.outputs, len(points)), np.float64)
            arguments = samples, queries, *self._frame, out, norms
            launch(pair_kernel(variant), (blocks, slabs), variant.threads, *arguments)
            yield out

    @functools.cached_property
    def _resident(self) -> list[Samples]:
        """The samples stay on the GPU if they leave most of its memory free."""
        fits = 8 * self.careful.record * self.cloud.size < free_bytes() / 4
        return list(map(self._samples, self._chunks)) if fits else []

    def _samples(self, span: tuple[int, int]) -> Samples:
        rows = slice(*span)
        return Samples(
            memory.strided(memory.readable(self.cloud.points[rows])),
            memory.upload(self._weights[rows], np.float64),
            memory.upload([[0]] if self._values is None else self._values[rows], np.float64),
            span[0],
        )


def select(queries: Any, rows: Indices) -> DeviceArray:
    """Those of the queries, by ascending number, where a kernel can read them."""
    if rows[-1] - rows[0] == len(rows) - 1:
        return memory.readable(queries[rows[0] : rows[-1] + 1])
    return memory.taken(queries, rows)
