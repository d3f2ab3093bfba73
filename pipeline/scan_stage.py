"""A stage that looks across the images of a scan."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from ..protocols.data.image import ImageDescription
from ..protocols.frames import Frame
from ..protocols.scan import ScanDescription
from .stage import Output


class ScanStage(ABC):
    """Sees the calibrated bands of every image that it wants, on the pixels of the scan's first image.

    It is named among a host's stages like any other. Its outputs are results, and go to no further stage.
    """

    topic: ClassVar[str]

    def start(self, description: ScanDescription) -> None:  # noqa: B027
        """Forgets the last scan."""

    def wants(self, image: ImageDescription) -> bool:
        """Asked of each band-by-band image, as calibration passes it on."""
        return True

    @abstractmethod
    def push(self, frame: Frame) -> Iterable[Output]:
        """A band that could not be aligned comes on its own pixels, with `usable` cleared."""

    def finish(self) -> Iterable[Output]:
        """Called once after the last image, also when the scan ended early."""
        return ()
