"""Smooths an image by a Gaussian of 2 px FWHM, and keeps every second row and column."""

from collections.abc import Iterable

import cv2
import numpy as np

from ...protocols.data.cube import References
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.frames import Frame
from ..stage import Stage

REACH = 2
_WEIGHTS = 0.5 ** (np.arange(-REACH, REACH + 1) ** 2)
GAUSSIAN = (_WEIGHTS / _WEIGHTS.sum()).astype(np.float32)


class Downsample(Stage):
    """Takes calibrated frames. Pixel x, y that it gives is centred on 2x, 2y; NaN spreads to its neighbours.

    A line comes once its neighbours have, and not at all if one of them is missing or unusable.
    """

    topic = "halved"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._recent: dict[int, np.ndarray] = {}

    def passes_on(self, image: ImageDescription) -> ImageDescription:
        bands, rows, columns = image.shape
        size = image.pixel_size_um and tuple(2 * each for each in image.pixel_size_um)
        return image.replace(shape=(bands, (rows + 1) // 2, (columns + 1) // 2), pixel_size_um=size)

    def push(self, frame: Frame) -> Iterable[Frame]:
        return {BAND_FRAMES: self._band, LINE_FRAMES: self._line}[self._image.frame_axes](frame)

    def _band(self, frame: Frame) -> list[Frame]:
        return [Frame(frame.header, np.ascontiguousarray(_smooth(frame.pixels, GAUSSIAN)[::2, ::2]))]

    def _line(self, frame: Frame) -> list[Frame]:
        index, last = frame.header.index, self._image.frame_count - 1
        self._recent = {line: kept for line, kept in self._recent.items() if line >= index - 2 * REACH}
        if frame.header.usable:
            self._recent[index] = np.ascontiguousarray(_smooth(frame.pixels, np.ones(1, np.float32))[:, ::2])
        halved = []
        for centre in range(max(index - REACH, 0), index + 1):
            lines = np.clip(np.arange(centre - REACH, centre + REACH + 1), 0, last).tolist()
            if centre % 2 == 0 and lines[-1] == index and all(line in self._recent for line in lines):
                pixels = np.zeros_like(self._recent[index])
                for weight, line in zip(GAUSSIAN.tolist(), lines, strict=True):
                    cv2.scaleAdd(self._recent[line], weight, pixels, pixels)
                halved.append(Frame(frame.header.model_copy(update={"index": centre // 2}), pixels))
        return halved


def _smooth(pixels: np.ndarray, down: np.ndarray) -> np.ndarray:
    return cv2.sepFilter2D(pixels, cv2.CV_32F, GAUSSIAN, down, borderType=cv2.BORDER_REPLICATE)
