"""How stored or streamed data is handed to the stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from .frames import Frame
from .image import ImageDescription

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, slots=True)
class Dark:
    """A covered sensor reads `offset + rate * exposure_ms`; both are float32, a value for each pixel."""

    offset: "np.ndarray"
    rate: "np.ndarray"


class References(Protocol):
    """The references of one image, fetched for one frame at a time by that frame's index."""

    def dark(self, index: int) -> Dark | None: ...

    def white(self, index: int) -> Frame | None:
        """Raw counts, with their own exposure in the header."""
        ...


class Cube(Protocol):
    """One image on disk: a scan's acquisition, or another program's cube."""

    @property
    def name(self) -> str:
        """What to call it in a message."""
        ...

    @property
    def image(self) -> ImageDescription: ...

    @property
    def references(self) -> References | None: ...

    def frames(self) -> Iterator[Frame]:
        """The frames that exist, as stored, by index, one in memory at a time."""
        ...

    def band(self, index: int) -> "np.ndarray": ...

    def spectrum(self, x: int, y: int) -> "np.ndarray": ...
