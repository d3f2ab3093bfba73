"""What one file marks, before its classes have their values."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

MAX_LABEL = 2**31 - 1
MAX_PIXELS = 2**28
# Marked, but with no one class: neither labelled nor background.
UNDECIDED = -1


@dataclass(frozen=True)
class LabelRegion:
    name: str
    """No other region of its file has it."""
    class_name: str | None
    window: tuple[slice, slice]
    """The rows and columns that hold it."""
    inside: np.ndarray
    """For each pixel of the window, whether it belongs to the region."""
    normal: bool = False
    """The scan's normal tissue, against which other regions are judged."""

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask[self.window] = self.inside
        return mask


@dataclass
class Marks:
    path: Path
    codes: np.ndarray
    """Rows, columns; int32, 0 where unmarked."""
    names: dict[int, str | None]
    """Each code's class; None for the bare numbers of an image."""
    wishes: dict[int, int] = field(default_factory=dict)
    """The value that the file itself gives to a code's class."""
    regions: list[LabelRegion] | None = None
    """As drawn; None for an image."""
