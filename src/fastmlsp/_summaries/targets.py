"""What a regression's y looks like."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Targets(NamedTuple):
    shape: tuple[int, ...]
    """Of one row of y: empty if y is flat."""
    names: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1

    def check_like(self, other: Targets) -> None:
        if self.width != other.width:
            raise ValueError(f"y has {other.width} column(s), but earlier rows had {self.width}.")
        if self.names and other.names and self.names != other.names:
            raise ValueError(
                f"y has the columns {list(other.names)}, but earlier rows had {list(self.names)}."
            )

    def merged(self, later: Targets) -> Targets:
        self.check_like(later)
        return self._replace(names=self.names or later.names)

    def shaped(self, values: NDArray[Any]) -> Any:
        """Drop the last axis, which runs over the targets, if y was flat."""
        return values if self.shape else values[..., 0][()]
