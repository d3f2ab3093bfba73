"""A picture's local contrast at several sizes, for matching; and its warp onto another's pixels."""

from functools import cached_property

import cv2
import numpy as np

# Finer detail than this many pixels across adds time, and little accuracy.
FINEST_SIDE = 720
BACKGROUND_SIGMA = 6.0


class Picture:
    """A picture to register, with its local contrast at several sizes.

    Transforms between pictures are 3x3, and act on x, y, 1 of the pixels as given.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self.shape: tuple[int, int] = pixels.shape[0], pixels.shape[1]
        self._pixels = np.asarray(pixels, np.float32)
        self._levels: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    @property
    def corners(self) -> np.ndarray:
        rows, columns = np.subtract(self.shape, 1)
        return np.array([[0, columns, 0, columns], [0, 0, rows, rows], [1.0, 1, 1, 1]])

    @property
    def centre(self) -> np.ndarray:
        return self.corners.mean(axis=1)

    @cached_property
    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        known = np.isfinite(self._pixels)
        return np.where(known, self._pixels, np.float32(0)), known.astype(np.float32)

    def level(self, reduction: float) -> tuple[np.ndarray, np.ndarray]:
        """Local contrast from -1 to 1, NaN where unknown; and the transform from the pixels as given to it.

        Shading belongs to the lamp and stays put when the subject moves, so it must have no say.
        """
        rows, columns = (max(2, round(side / max(reduction, 1))) for side in self.shape)
        if (rows, columns) not in self._levels:
            values, weights = (
                cv2.resize(each, (columns, rows), None, 0, 0, cv2.INTER_AREA) for each in self._known
            )
            contrast = _blur(values, weights, 0.8) - _blur(values, weights, BACKGROUND_SIGMA)
            known = weights > 0.7
            sizes = np.abs(contrast[known][::3])
            # Rounding alone leaves a pattern in a flat picture.
            usual = max(np.quantile(sizes, 0.8), 1e-4 * np.abs(values).mean(), 1e-30) if sizes.size else 1
            contrast /= np.abs(contrast) + np.float32(usual)
            contrast[~known] = np.nan
            x, y = columns / self.shape[1], rows / self.shape[0]
            self._levels[rows, columns] = (
                contrast,
                np.array([[x, 0, x / 2 - 0.5], [0, y, y / 2 - 0.5], [0, 0, 1]]),
            )
        return self._levels[rows, columns]


def magnification(transform: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(transform[:2, :2]))))


def _blur(values: np.ndarray, weights: np.ndarray, sigma: float) -> np.ndarray:
    total, weight = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (values, weights))
    return total / np.maximum(weight, np.float32(1e-6))


def square(transform: object) -> np.ndarray:
    """A 2x3 transform as 3x3, which can be chained and inverted."""
    return np.vstack([np.array(transform, float)[:2], [0, 0, 1]])


def warp_onto(pixels: np.ndarray, transform: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Puts a picture or a mask on other pixels. `transform` takes the result's x, y to those of `pixels`.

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
