"""The summary of a least-squares problem."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from fastmlsp._checks import Floats, checked_array, input_epsilon
from fastmlsp._compute import pool
from fastmlsp._compute.cuda.arrays import to_host
from fastmlsp._compute.normal_equations import Table, table_of
from fastmlsp._summaries.fading import SLAB_ROWS, faded, fading
from fastmlsp._summaries.moments import ClassMoments, check_size
from fastmlsp._summaries.targets import Targets


@dataclass(frozen=True)
class NormalEquations:
    """The last four fields are as in `ClassMoments`."""

    table: Table | None
    """Of the features, then the targets; None until there is a row."""
    targets: Targets
    is_rounded: bool
    """Whether some sums were rounded to float64 with no regard to their conditioning."""
    epsilon: float
    halflife: float | None
    rows: int
    norm: float

    @classmethod
    def of(
        cls, rows: NDArray[Any], y: NDArray[Any], weights: Floats | None, targets: Targets,
        halflife: float | None,
    ) -> NormalEquations:  # fmt: skip
        rows, y = to_host(rows), y.reshape(len(rows), targets.width)
        check_size(None, rows.shape[1] + targets.width, diagonal=False)

        def of_slab(span: tuple[int, int]) -> NormalEquations:
            part, count = slice(*span), span[1] - span[0]
            shares, norm = faded(None if weights is None else weights[part], count, halflife)
            table = table_of(rows[part], y[part], shares) if count else None
            return cls(table, targets, False, input_epsilon(rows), halflife, count, norm)

        spans = pool.spans(len(rows), SLAB_ROWS if halflife else len(rows)) or [(0, 0)]
        return functools.reduce(cls.merged, map(of_slab, spans))

    @classmethod
    def from_moments(cls, moments: ClassMoments, targets: Targets) -> NormalEquations:
        """The last columns of `moments`, which have no classes, are the targets."""
        moments.check_finite()
        table = Table.from_groups(moments.groups) if moments.groups.weight[0] else None
        return cls(
            table, targets, True, moments.epsilon, moments.halflife, moments.rows, moments.norm
        )

    def merged(self, other: NormalEquations) -> NormalEquations:
        targets = self.targets.merged(other.targets)
        table, scale = self.table or other.table, fading(other.rows, self.halflife)
        if self.table and other.table:
            table = self.table.merged(other.table, scale)
        return NormalEquations(
            table,
            targets,
            self.is_rounded or other.is_rounded,
            max(self.epsilon, other.epsilon),
            self.halflife,
            self.rows + other.rows,
            math.hypot(self.norm * scale, other.norm),
        )

    @property
    def columns(self) -> int | None:
        return self.table and len(self.table.units) - 1 - self.targets.width

    def effective(self, unfaded: float) -> float:
        """The effective number of rows, which a half-life makes Kish's."""
        if self.table is None or not self.halflife:
            return unfaded
        return float(self.table.entries[0, 0, 0] * (self.table.units[0] / self.norm)) ** 2

    def content(self) -> dict[str, Any]:
        table = self.table and self.table._asdict()
        return vars(self) | {"table": table, "targets": self.targets._asdict()}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> NormalEquations:
        if table := content["table"] and Table(**content["table"]):
            checked_array(table.entries, 2, *checked_array(table.units, None).shape * 2)
        fields: dict[str, Any] = content | {
            "table": table,
            "targets": Targets(**content["targets"]),
        }
        return cls(**fields)
