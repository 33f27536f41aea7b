"""The summary of a Bayes classifier: one part for each independent group of columns."""

from dataclasses import dataclass
from typing import Any

from fastmlsp._summaries.bins import Bins
from fastmlsp._summaries.moments import ClassMoments
from fastmlsp._summaries.samples import Samples
from fastmlsp._summaries.tally import Tally

_KINDS: dict[str, Any] = {"Bins": Bins, "Samples": Samples}


def _tagged(summary: Any) -> tuple[str, dict[str, Any]]:
    return type(summary).__name__, summary.content()


@dataclass(frozen=True)
class PerClass:
    """For densities that are not solved from moments: a tally and a summary for each label."""

    members: dict[Any, tuple[Tally, Any]]

    def merged(self, other: PerClass) -> PerClass:
        members = self.members | other.members
        for label in self.members.keys() & other.members.keys():
            (tally, summary), (more, rest) = self.members[label], other.members[label]
            members[label] = tally.merged(more), summary.merged(rest)
        return PerClass(members)

    def content(self) -> dict[str, Any]:
        return {
            "members": [
                [label, tuple(tally), *_tagged(x)] for label, (tally, x) in self.members.items()
            ]
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> PerClass:
        return cls(
            {
                label: (Tally(*tally), _KINDS[kind].from_content(x))
                for label, tally, kind, x in content["members"]
            }
        )


@dataclass(frozen=True)
class Parts:
    """Each part has its classes' moments, and more if its density needs more."""

    moments: tuple[ClassMoments, ...]
    others: tuple[PerClass | None, ...]

    def merged(self, other: Parts) -> Parts:
        others = (a and b and a.merged(b) for a, b in zip(self.others, other.others, strict=True))
        return Parts(
            tuple(map(ClassMoments.merged, self.moments, other.moments, strict=True)), tuple(others)
        )

    def content(self) -> dict[str, Any]:
        return {
            "moments": [x.content() for x in self.moments],
            "others": [x and x.content() for x in self.others],
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Parts:
        others = tuple(x and PerClass.from_content(x) for x in content["others"])
        return cls(tuple(map(ClassMoments.from_content, content["moments"])), others)
