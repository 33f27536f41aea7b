"""Classification by least squares on coded labels."""

import math
from typing import Any

import numpy as np

from fastmlsp._checks import check_real
from fastmlsp._compute.normal_equations import Table
from fastmlsp._fitted import Fitted, Settings
from fastmlsp._kernels.scatter import Groups
from fastmlsp._solvers.linear import ROUNDED_NOISE, Solution
from fastmlsp._sources.chunks import Chunk, Columns
from fastmlsp._summaries.moments import ClassMoments, adopted
from fastmlsp.classification._linear import LinearClassifier, Planes


def _with_targets(moments: ClassMoments) -> Groups:
    """The moments of the columns and the coded labels, less the products of different labels."""
    weights, (total, mean, scatter) = moments.groups.weight, moments.pooled().groups
    codes = np.array([[-1.0], [1.0]]) if len(weights) == 2 else np.eye(len(weights))
    centre, columns = weights @ codes / total, moments.columns
    joint = np.pad(scatter[0], (0, len(centre)))
    joint[:columns, columns:] = (moments.offsets().T * weights) @ (codes - centre)
    np.fill_diagonal(joint[columns:, columns:], weights @ (codes - centre) ** 2)
    return Groups(total, np.dstack([mean, [[centre, 0 * centre]]]), joint[None])


class LeastSquaresClassifier(LinearClassifier[ClassMoments]):
    """Regress coded labels on the columns; the highest response wins.

    Two classes get the targets -1 and +1, the latter for `classes_[1]`; more get one-hot targets.

    Parameters
    ----------
    alpha : float
        The ridge penalty.
    nan_policy, weight_kind : str
        As for `KernelDensity`.
    """

    _summary_type = ClassMoments

    def __init__(
        self, alpha: float = 0.0, *, nan_policy: str = "raise", weight_kind: str = "auto"
    ) -> None:
        self.alpha = alpha
        self.nan_policy = nan_policy
        self.weight_kind = weight_kind

    def _class_moments(self) -> ClassMoments:
        return self._state().summary

    def _check_settings(self, settings: Settings, columns: Columns) -> None:
        check_real(settings.alpha, "alpha", 0, math.inf)

    def _summarise(self, chunk: Chunk, settings: Settings) -> ClassMoments:
        return ClassMoments.of(chunk.rows, chunk.weights, chunk.y)

    def _adopt(self, summary: Any, settings: Settings, columns: Columns) -> ClassMoments:
        return adopted(summary, labelled=True)

    def _solve(self, fitted: Fitted[ClassMoments, Planes]) -> Planes:
        moments, columns = fitted.summary, fitted.columns.count
        self._check_classes(moments)
        table = Table.from_groups(_with_targets(moments))
        solution = Solution(table, columns, fitted.settings.alpha, moments.epsilon, ROUNDED_NOISE)
        means = solution.means
        return Planes(
            means[:, :columns], solution.in_data_units(solution.slopes), means[0, columns:]
        )
