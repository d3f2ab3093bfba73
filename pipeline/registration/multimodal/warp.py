"""Puts a picture or a mask on another picture's pixels."""

import cv2
import numpy as np

from .picture import magnification


def square(transform: object) -> np.ndarray:
    """A 2x3 transform as 3x3, which can be chained and inverted."""
    return np.vstack([np.array(transform, float)[:2], [0, 0, 1]])


def carry(pixels: np.ndarray, transform: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`transform` takes the result's x, y to those of `pixels`.

    Floats are interpolated, and are NaN outside the view. Integers and booleans are labels: they keep
    their values, and are 0 outside.
    """
    if pixels.shape == shape and np.array_equal(transform[:2], np.eye(3)[:2]):
        return pixels
    if pixels.dtype.kind != "f":
        y, x = np.ogrid[: shape[0], : shape[1]]
        column, row = (np.rint(a * x + b * y + c).astype(np.intp) for a, b, c in transform[:2])
        inside = (row >= 0) & (row < pixels.shape[0]) & (column >= 0) & (column < pixels.shape[1])
        return pixels[row * inside, column * inside] * inside
    pixels = np.ascontiguousarray(pixels, np.float32)
    if (scale := magnification(transform)) > 1.5:
        # Without this, most of the finer pixels would be skipped and their light wasted.
        pixels = cv2.GaussianBlur(pixels, (2 * int(scale / 2 + 0.5) + 1,) * 2, 0.3 * scale)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, transform[:2], shape[::-1], None, flags, cv2.BORDER_CONSTANT, (np.nan,))
