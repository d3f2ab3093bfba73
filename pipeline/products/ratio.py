"""Red over green autofluorescence, which rises in neoplastic tissue under 405 nm light."""

from collections.abc import Iterable

import numpy as np
from pydantic import PositiveFloat

from ...protocols.base import UserConfig
from ...protocols.data.image import COLOURS, ImageDescription
from ...protocols.frames import Frame
from ...protocols.products import Product, ProductHeader
from ..calibrate import DIMMEST_WHITE_COUNTS
from ..scan_stage import ScanStage


class RedToGreen(ScanStage):
    """Gives each colour fluorescence image's ratio as a frame and, if it could be aligned, as a product."""

    topic = "ratio"

    class Options(UserConfig):  # pyright: ignore[reportIncompatibleVariableOverride]
        least_green_counts: PositiveFloat = DIMMEST_WHITE_COUNTS

    def wants(self, image: ImageDescription) -> bool:
        return image.colour and image.mode == "fluorescence"

    def push(self, frame: Frame) -> Iterable[Frame | Product]:
        header, colour = frame.header, COLOURS[frame.header.index]
        if colour == "red":
            self._red = frame.pixels
        if colour != "green":
            return ()
        dimmest = self.options.least_green_counts / ((header.exposure_ms or 1) * header.gain)
        ratio = np.full(frame.pixels.shape, np.nan, np.float32)
        np.divide(self._red, frame.pixels, out=ratio, where=frame.pixels >= dimmest)
        product = [Product(ProductHeader(name=self.topic), ratio)] if header.usable else []
        return [Frame(header.replace(index=0), ratio), *product]
