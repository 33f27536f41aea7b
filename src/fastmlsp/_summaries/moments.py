"""The summary behind every linear and Gaussian model: weight, mean and scatter of each class."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlsp._checks import Floats, checked_array, input_epsilon
from fastmlsp._compute import pool
from fastmlsp._compute.scatter import moments, no_rows
from fastmlsp._kernels.scatter import Groups, merge_groups
from fastmlsp._summaries import labels as class_labels
from fastmlsp._summaries.fading import SLAB_ROWS, faded, fading

MOST_BYTES = 1 << 32
_ONLY = np.zeros(1, np.int64)


def check_size(classes: NDArray[Any] | None, columns: int, *, diagonal: bool) -> None:
    count = 1 if classes is None else len(classes)
    size = 8 * count * columns * (3 if diagonal else columns + 2)
    if classes is None and size <= MOST_BYTES:
        return
    needs = f"The moments of {count} class(es) of {columns} columns need {size:,} bytes"
    if classes is not None and class_labels.is_continuous(classes):
        raise ValueError(f"Unknown label type: y is continuous, not class labels. {needs}.")
    if size > MOST_BYTES:
        raise ValueError(f"{needs}; the limit is {MOST_BYTES:,}. Does y hold class labels?")


@dataclass(frozen=True)
class ClassMoments:
    classes: NDArray[Any] | None
    """None without labels, when there is one group."""
    groups: Groups
    epsilon: float
    """The relative rounding of the coarsest input type."""
    halflife: float | None = None
    rows: int = 0
    norm: float = 0.0
    """With a half-life, the root of the sum of the squared, faded weights."""

    @classmethod
    def of(
        cls, rows: Any, weights: Floats | None, labels: NDArray[Any] | None = None, *,
        diagonal: bool = False, halflife: float | None = None,
    ) -> ClassMoments:  # fmt: skip
        def of_slab(span: tuple[int, int]) -> ClassMoments:
            part, count = slice(*span), span[1] - span[0]
            shares, norm = faded(None if weights is None else weights[part], count, halflife)
            classes, codes = (None, None) if labels is None else class_labels.encode(labels[part])
            check_size(classes, rows.shape[1], diagonal=diagonal)
            groups = moments(rows[part], shares, codes, diagonal=diagonal)
            if classes is not None and not groups.weight.all():
                seen = (
                    np.isin(classes, labels[part])
                    if halflife and labels is not None
                    else groups.weight > 0
                )
                classes, groups = classes[seen], Groups(*(array[seen] for array in groups))
            return cls(classes, groups, input_epsilon(rows), halflife, count, norm)

        if len(rows) <= SLAB_ROWS or (labels is None and halflife is None):
            return of_slab((0, len(rows)))
        return functools.reduce(cls.merged, map(of_slab, pool.spans(len(rows), SLAB_ROWS)))

    @property
    def columns(self) -> int:
        return int(self.groups.mean.shape[2])

    @property
    def is_diagonal(self) -> bool:
        return bool(self.groups.scatter.shape[1] < self.columns)

    def merged(self, other: ClassMoments) -> ClassMoments:
        if (self.classes is None) != (other.classes is None):
            raise ValueError("Some rows came with labels y and some without.")
        classes = None
        if self.classes is not None and other.classes is not None:
            classes = class_labels.union(self.classes, other.classes)
            check_size(classes, self.columns, diagonal=self.is_diagonal)
        kept = fading(other.rows, self.halflife)
        if kept == 1 and classes is self.classes:
            groups, added = Groups(*map(np.ndarray.copy, self.groups)), [(other, 1.0)]
        else:
            count = 1 if classes is None else len(classes)
            groups = no_rows(count, self.columns, diagonal=self.is_diagonal)
            added = [(self, kept), (other, 1.0)]
        for part, scale in added:
            places = (
                _ONLY
                if classes is None or part.classes is None
                else np.searchsorted(classes, part.classes)
            )
            merge_groups(groups, places, part.groups, scale)
        norm, epsilon = math.hypot(self.norm * kept, other.norm), max(self.epsilon, other.epsilon)
        both = ClassMoments(classes, groups, epsilon, self.halflife, self.rows + other.rows, norm)
        both.check_finite()  # Later, the rows so far would be lost with it.
        return both

    def pooled(self) -> ClassMoments:
        """Without regard to class."""
        if self.classes is None:
            return self
        groups = no_rows(1, self.columns, diagonal=self.is_diagonal)
        merge_groups(groups, np.zeros(len(self.classes), np.int64), self.groups, 1.0)
        return replace(self, classes=None, groups=groups)

    def selected(self, columns: Any = slice(None), *, diagonal: bool = False) -> ClassMoments:
        weight, mean, scatter = self.groups
        if diagonal or self.is_diagonal:
            scatter = self.squares()[:, None, columns]
        else:
            scatter = scatter[:, columns][:, :, columns]
        groups = Groups(weight, *map(np.ascontiguousarray, (mean[:, :, columns], scatter)))
        return replace(self, groups=groups)

    def squares(self) -> Floats:
        """The diagonal of each class's scatter."""
        scatter = self.groups.scatter
        return scatter[:, 0] if self.is_diagonal else scatter.diagonal(axis1=1, axis2=2)

    def offsets(self) -> Floats:
        """From the mean of all rows to that of each class, with no digit lost to the origin."""
        return (self.groups.mean - self.pooled().groups.mean).sum(axis=1)

    def effective(self, unfaded: float) -> float:
        """The effective number of rows, which a half-life makes Kish's."""
        return (
            float(self.groups.weight.sum() / self.norm) ** 2
            if self.halflife and self.norm
            else unfaded
        )

    def check_finite(self) -> None:
        if not np.isfinite(self.squares()).all():
            raise ValueError("The squares of X overflow float64; give it in smaller units.")

    def content(self) -> dict[str, Any]:
        return vars(self) | {"groups": self.groups._asdict()}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> ClassMoments:
        groups, classes = Groups(**content["groups"]), content["classes"]
        count, columns = 1 if classes is None else len(classes), groups.mean.shape[2]
        checked_array(groups.weight, count)
        checked_array(groups.mean, count, 2, columns)
        checked_array(groups.scatter, count, columns if groups.scatter.shape[1] > 1 else 1, columns)
        fields: dict[str, Any] = content | {"groups": groups}
        return cls(**fields)


def adopted(summary: Any, *, labelled: bool) -> ClassMoments:
    """The summary of a `Moments` estimator, for a model that is fitted from it."""
    if not isinstance(summary, ClassMoments) or summary.is_diagonal:
        raise TypeError("X must be data or a fitted Moments, not another estimator.")
    if labelled and summary.classes is None:
        raise ValueError("A classifier needs Moments that were fitted with labels y.")
    return summary if labelled else summary.pooled()
