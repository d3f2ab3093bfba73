"""Resamples a band onto the reference band's pixels."""

import cv2
import numpy as np
from numba import njit

# Small pictures are sharp at the scale of a pixel, where bilinear weights blur; they are also cheap.
MOST_PIXELS_FOR_LANCZOS = 300_000

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def warp(pixels: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    """Fills `out`, with NaN where a pixel has left the view or would draw on a NaN."""
    _resample(pixels, transform, cv2.INTER_LINEAR, out)
    if pixels.size <= MOST_PIXELS_FOR_LANCZOS:
        sharp = _resample(pixels, transform, cv2.INTER_LANCZOS4)
        # Held within the nearest pixels' range, so that it cannot ring beside glare.
        lowest = _resample(cv2.erode(pixels, _NEIGHBOURS), transform, cv2.INTER_NEAREST)
        highest = _resample(cv2.dilate(pixels, _NEIGHBOURS), transform, cv2.INTER_NEAREST)
        np.minimum(np.maximum(sharp, lowest, out=sharp), highest, out=sharp)
        np.copyto(out, sharp, where=sharp == sharp)
    _clear_outside(transform, out)


def _resample(
    pixels: np.ndarray, transform: np.ndarray, method: int, out: np.ndarray | None = None
) -> np.ndarray:
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, transform[:2], pixels.shape[::-1], out, flags, cv2.BORDER_REPLICATE)


@njit(cache=True, nogil=True)
def _clear_outside(transform: np.ndarray, out: np.ndarray) -> None:
    """The view is convex, so each row is cleared from its two ends."""
    rows, columns = out.shape
    for row in range(rows):
        for column, step in ((0, 1), (columns - 1, -1)):
            while 0 <= column < columns:
                x = transform[0, 0] * column + transform[0, 1] * row + transform[0, 2]
                y = transform[1, 0] * column + transform[1, 1] * row + transform[1, 2]
                if -0.5 <= x <= columns - 0.5 and -0.5 <= y <= rows - 0.5:
                    break
                out[row, column] = np.nan
                column += step
