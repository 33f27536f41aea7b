"""One density for each class over one group of columns, whatever the kind of density."""

import functools
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, Indices, finite_rows
from fastmlsp._compute.cells import sort_by_group
from fastmlsp._compute.column_set import whole
from fastmlsp._compute.extents import joined_extent
from fastmlsp._compute.scoring import from_scores
from fastmlsp._fitted import Settings
from fastmlsp._kernels.scoring import HIGHEST, SCORES
from fastmlsp._solvers import bandwidth
from fastmlsp._solvers.discrete import Discrete
from fastmlsp._solvers.gaussians import CLASS_FLOOR, GaussianClasses, within_classes
from fastmlsp._solvers.histogram import CellLogs
from fastmlsp._solvers.kde import KernelEstimate
from fastmlsp._solvers.walls import Walls
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries import labels
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.per_class import PerClass
from fastmlsp._summaries.tally import Tally
from fastmlsp.density._parametric import Parametric
from fastmlsp.density.discrete import DiscreteDensity
from fastmlsp.density.gaussian import Gaussian
from fastmlsp.density.histogram import Histogram
from fastmlsp.density.kde import KernelDensity

type Scores = Callable[[NDArray[Any], int], tuple[Floats, Indices]]
type Solved = Callable[[Floats, bool], Scores]
"""From log-priors, and whether scores must be true log-densities, to a function like a `Scorer`."""


def summed(terms: Callable[[NDArray[Any]], Floats]) -> Scores:
    """Make a function of rows to scores behave like a `Scorer`."""

    def scores(rows: NDArray[Any], mode: int) -> tuple[Floats, Indices]:
        with np.errstate(invalid="ignore"):
            values = terms(rows)
            fine = np.isfinite(from_scores(values, HIGHEST)[:, 0]) & finite_rows(rows)
            return from_scores(values, mode), np.flatnonzero(~fine)

    return scores


def _of_logs(logs: Callable[[NDArray[Any]], Floats], live: list[int]) -> Solved:
    """`logs` maps the `live` columns to a new array with the log-density of each class."""

    def terms(rows: NDArray[Any], log_priors: Floats) -> Floats:
        values = logs(whole(rows if len(live) == rows.shape[1] else rows[:, live]))
        values += log_priors
        return values

    return lambda log_priors, _: summed(functools.partial(terms, log_priors=log_priors))


class Factor(NamedTuple):
    density: Any
    settings: Settings
    places: Any
    columns: Columns

    def summarise(self, chunk: Chunk) -> tuple[ClassMoments, PerClass | None]:
        chunk = chunk._replace(rows=chunk.rows[:, self.places], columns=self.columns)
        if isinstance(self.density, Parametric):
            return self.density._summarise(chunk, self.settings), None
        assert chunk.y is not None
        rows = chunk.rows
        if self.settings.scale == "log":  # The floors apply where the bandwidth does.
            rows = np.log(np.maximum(rows, math.ulp(0.0), dtype=np.float64))
        moments = ClassMoments.of(rows, chunk.weights, chunk.y, diagonal=True)
        classes, (codes, first, count) = labels.encode(chunk.y)
        order, starts = sort_by_group(codes.astype(np.int64) - first, count)
        members = {}
        for label, own in zip(classes.tolist(), np.split(order, starts[1:-1]), strict=False):
            if len(own):
                part = chunk.subset(own)
                members[label] = (
                    Tally.of(len(own), 0, part.weights),
                    self.density._summarise(part, self.settings),
                )
        return moments, PerClass(members)

    def within_budget(self, classes: PerClass | None) -> PerClass | None:
        fit = self.density._within_budget
        return classes and PerClass(
            {
                x: (tally, fit(summary, self.settings, self.columns))
                for x, (tally, summary) in classes.members.items()
            }
        )

    def solve(
        self, moments: ClassMoments, classes: PerClass | None, size: float, *, tied: bool
    ) -> Solved:
        if not isinstance(self.density, Histogram):
            moments.check_finite()
        settings = self.settings
        if isinstance(self.density, Gaussian):
            gaussians = GaussianClasses(
                moments, settings.covariance_type, settings.shrinkage, tied=tied
            )
            return lambda log_priors, normalised: gaussians.scorer(
                log_priors, normalised=normalised
            )
        if isinstance(self.density, DiscreteDensity):
            return self._discrete(moments, size)
        assert classes is not None and moments.classes is not None
        members = [classes.members[label] for label in moments.classes.tolist()]
        varies, means = moments.squares().any(axis=0), moments.groups.mean[:, 0]
        live = np.flatnonzero(varies | (means != means[0]).any(axis=0)).tolist()
        if not live:
            return lambda log_priors, _: summed(lambda rows: np.tile(log_priors, (len(rows), 1)))
        if isinstance(self.density, KernelDensity):
            estimates = self._kernel_estimates(moments, members, live)
            return _of_logs(lambda rows: np.column_stack([x.logpdf(rows) for x in estimates]), live)
        tables = [summary.whole() for _, summary in members]
        extent = functools.reduce(joined_extent, [table.extent for table in tables])
        return _of_logs(CellLogs([x.merged(extent=extent).marginal(live) for x in tables]), live)

    def _discrete(self, moments: ClassMoments, size: float) -> Solved:
        model = Discrete(
            moments, size, self.density._family, self.settings.alpha, self.columns.label
        )
        pooled = moments.pooled()
        ignored = (pooled.squares()[0] == 0) & (
            (pooled.groups.mean[0, 0] == 0) | (model.family == "Bernoulli")
        )

        def solved(log_priors: Floats, normalised: bool) -> Scores:
            scorer = model.scorer(log_priors, normalised=normalised, ignored=ignored)

            def scores(rows: NDArray[Any], mode: int = SCORES) -> tuple[Floats, Indices]:
                model.check(rows)
                return scorer(rows, mode)

            return scores

        return solved

    def _kernel_estimates(
        self, moments: ClassMoments, members: list[Any], live: list[int]
    ) -> list[Any]:
        weights, settings = moments.groups.weight, SimpleNamespace(**vars(self.settings))
        within = within_classes(moments, moments.squares().sum(axis=0) / weights.sum())
        floor = math.sqrt(CLASS_FLOOR) / within.matrix[live]
        if len(live) < moments.columns:
            walls = Walls.parse(settings.bounds, moments.columns)
            settings.bounds = walls and walls.pairs(live)
            if not isinstance(settings.bandwidth, str):
                settings.bandwidth = bandwidth.from_numbers(
                    settings.bandwidth, moments.columns
                ).marginal(live)
            members = [(tally, samples.marginal(live)) for tally, samples in members]
        label = self.columns.subset(live).label
        return [
            KernelEstimate(samples.settled(), tally, settings, label, floor)
            for tally, samples in members
        ]
