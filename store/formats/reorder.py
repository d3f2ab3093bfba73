"""Turns pieces that cut across all bands into whole bands, in little memory."""

import tempfile
import weakref
from collections.abc import Iterable

import numpy as np

from ...protocols.errors import BandloomError


class BandFile:
    """A temporary copy of a cube in band order, filled from strips: its next rows, of all bands."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, strips: Iterable[np.ndarray]) -> None:
        self._shape, self._dtype = shape, dtype
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        row = 0
        for strip in strips:
            self._write(row, strip)
            row += strip.shape[1]

    def band(self, index: int) -> np.ndarray:
        pixels = np.empty(self._shape[1:], self._dtype)
        self._file.seek(index * pixels.nbytes)
        self._file.readinto(pixels.data)
        return pixels

    def _write(self, row: int, strip: np.ndarray) -> None:
        import cv2

        bands, rows, _ = strip.shape
        by_pixel = strip.transpose(1, 2, 0)
        if by_pixel.flags.c_contiguous and strip.itemsize <= 4:
            # OpenCV transposes in blocks that fit the cache, several times faster than numpy.
            words = by_pixel.reshape(-1, bands).view(f"i{strip.itemsize}")
            strip = cv2.transpose(words).view(strip.dtype).reshape(bands, rows, -1)
        try:
            for band, pixels in enumerate(strip):
                self._file.seek((band * self._shape[1] + row) * pixels[0].size * self._dtype.itemsize)
                self._file.write(np.ascontiguousarray(pixels, self._dtype).data)
            self._file.flush()
        except OSError as error:
            raise BandloomError(
                f"Putting the cube in band order needs room for a copy in {tempfile.gettempdir()} "
                f"({error.strerror}): make room, or set TMPDIR to a larger disk."
            ) from None
