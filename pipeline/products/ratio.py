"""Red over green autofluorescence, which rises in neoplastic tissue under 405 nm light."""

from collections.abc import Iterable

import numpy as np

from ...protocols.data.image import COLOURS, ImageDescription
from ...protocols.frames import Frame
from ..calibrate import DIMMEST_WHITE_COUNTS
from ..scan_stage import ScanStage


class RedToGreen(ScanStage):
    """Gives one frame for each colour fluorescence image, under that image's name."""

    topic = "ratio"

    def wants(self, image: ImageDescription) -> bool:
        return image.colour and image.mode == "fluorescence"

    def push(self, frame: Frame) -> Iterable[Frame]:
        header, colour = frame.header, COLOURS[frame.header.index]
        if colour == "red":
            self._red = frame.pixels
        if colour != "green":
            return ()
        dimmest = DIMMEST_WHITE_COUNTS / ((header.exposure_ms or 1) * header.gain)
        ratio = np.full(frame.pixels.shape, np.nan, np.float32)
        np.divide(self._red, frame.pixels, out=ratio, where=frame.pixels >= dimmest)
        return (Frame(header.replace(index=0), ratio),)
