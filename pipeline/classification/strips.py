"""Gathers a push-broom image's lines into strips, each of which is then a small image taken band by band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError
from ...protocols.frames import Frame
from ...protocols.models.model import Preprocessing
from .bands import Band, BandStream

STRIP_VALUES = 2**24


@dataclass(frozen=True, slots=True)
class Strip:
    top: int
    stream: BandStream
    bands: Iterator[Band]
    """To be used up before the next line is pushed."""


class Strips:
    """A line that is unusable, or skipped, is missing in every band."""

    def __init__(self, image: ImageDescription, indices: Sequence[int], preprocessing: Preprocessing) -> None:
        self._image, self._indices, self._preprocessing = image, np.array(indices), preprocessing
        _, self._rows, columns = image.shape
        self.height = max(1, min(self._rows // 10, STRIP_VALUES // (len(indices) * columns)))
        self._values = np.empty((len(indices), self.height, columns), np.float32)
        self._next, self._arrived = 0, 0

    def push(self, frame: Frame) -> Iterator[Strip]:
        index = frame.header.index
        if not self._next <= index < self._rows:
            raise BandloomError(f"Line {index} came twice or out of turn: start the stages again.")
        if frame.pixels.shape != self._image.frame_shape:
            raise BandloomError(f"A line of {frame.pixels.shape} came for {self._image.frame_shape}.")
        self._arrived += 1
        while self._next <= index:
            row, usable = self._next % self.height, self._next == index and frame.header.usable
            self._values[:, row] = frame.pixels[self._indices] if usable else np.nan
            self._next += 1
            if row + 1 == self.height or self._next == self._rows:
                values = self._values[:, : row + 1]
                stream = BandStream(range(len(values)), values.shape[1:], self._preprocessing)
                yield Strip(self._next - row - 1, stream, map(stream.band, range(len(values)), values))

    def shortfall(self) -> str | None:
        return (
            f"only {self._arrived} of its {self._rows} lines were taken" if self._next < self._rows else None
        )
