"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Row:
    """Less is better in every unit."""

    name: str
    ours: float
    peer: float
    """The peer's figure, or the limit where there is no peer."""
    unit: str
    target: float | None
    """The least ratio that is wanted; None for a figure that is only reported."""
    note: str = ""

    @property
    def ratio(self) -> float:
        """How many times better ours is."""
        return self.peer / self.ours
