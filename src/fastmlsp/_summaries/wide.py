"""Rows themselves while there are fewer of them than columns, and their moments after that."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from fastmlsp._checks import Floats
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.samples import Samples


@dataclass(frozen=True)
class RowsOrMoments:
    held: Samples | ClassMoments

    @classmethod
    def of(cls, rows: NDArray[Any], weights: Floats | None) -> RowsOrMoments:
        return cls((Samples if len(rows) < rows.shape[1] else ClassMoments).of(rows, weights))

    @property
    def columns(self) -> int:
        return self.held.columns

    def moments(self, *, diagonal: bool = False) -> ClassMoments:
        if isinstance(self.held, ClassMoments):
            return self.held
        points, weights, _, _ = self.held.whole()
        return replace(
            ClassMoments.of(points, weights, diagonal=diagonal), epsilon=self.held.epsilon
        )

    def merged(self, other: RowsOrMoments) -> RowsOrMoments:
        if not (isinstance(self.held, Samples) and isinstance(other.held, Samples)):
            return RowsOrMoments(self.moments().merged(other.moments()))
        joined = RowsOrMoments(samples := self.held.merged(other.held))
        rows = sum(len(batch.points) for batch in samples.batches)
        return joined if rows < samples.extent.shape[1] else RowsOrMoments(joined.moments())

    def content(self) -> dict[str, Any]:
        return {"rows" if isinstance(self.held, Samples) else "moments": self.held.content()}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> RowsOrMoments:
        if "rows" in content:
            return cls(Samples.from_content(content["rows"]))
        return cls(ClassMoments.from_content(content["moments"]))
