"""A stage that looks across the images of a scan."""

from ..protocols.data.image import ImageDescription
from ..protocols.scan import ScanDescription
from .stage import BaseStage


class ScanStage(BaseStage):
    """Sees the calibrated bands of every image that it wants, on the pixels of the scan's first image.

    It is named among a host's stages like any other. Its outputs are results, and go to no further stage.
    A band that could not be aligned comes on its own pixels, with `usable` cleared. `finish` ends the scan.
    """

    def start(self, description: ScanDescription) -> None:
        """Forgets the last scan."""

    def wants(self, image: ImageDescription) -> bool:
        """Whether the stage takes this image.

        Asked of each band-by-band image, as calibration passes it on.
        """
        return True
