"""What a logistic regression keeps. It is a result, so unlike the summaries it does not merge."""

from typing import Any, NamedTuple

from fastmlsp._checks import Floats, checked_array
from fastmlsp._summaries.moments import ClassMoments


class LogisticState(NamedTuple):
    moments: ClassMoments
    """Diagonal: for the classes, and the scale of each column."""
    centre: Floats | None = None
    planes: Floats | None = None
    """A row for each score: its slopes, then its value at the centre. None during the first pass."""
    steps: int = 0

    @property
    def columns(self) -> int:
        return self.moments.columns

    def merged(self, other: LogisticState) -> LogisticState:
        """For the first pass."""
        return LogisticState(self.moments.merged(other.moments))

    def content(self) -> dict[str, Any]:
        return self._asdict() | {"moments": self.moments.content()}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> LogisticState:
        moments = ClassMoments.from_content(content["moments"])
        classes = len(moments.groups.weight)
        planes = checked_array(
            content["planes"], classes if classes > 2 else 1, moments.columns + 1
        )
        return cls(
            moments, checked_array(content["centre"], moments.columns), planes, content["steps"]
        )
