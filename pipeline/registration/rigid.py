"""One shift and turn for the whole picture: the most that a band which is mostly noise can tell."""

import cv2
import numpy as np

from .pyramid import Level

# In a level's pixels. Shading that is broader than this differs between bands.
SHADING_SIGMA = 3.0
# Times the root of the pixel count: a correlation that blurred noise does not reach.
LEAST_CORRELATION = 14.0


def rigid_fit(noisy: Level, clear: Level, start: np.ndarray) -> np.ndarray | None:
    """The 3x3 transform from the noisy band's x, y to the clear one's, if they are alike."""
    to_frame = clear.to_frame
    back = np.linalg.inv(start @ to_frame) @ to_frame
    matrix = np.column_stack(
        [np.eye(2), (back - np.eye(3))[:2] @ [*np.divide(clear.pixels.shape[::-1], 2), 1]]
    )
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
    try:
        correlation, found = cv2.findTransformECC(
            _without_shading(clear.pixels),
            _without_shading(noisy.pixels),
            matrix.astype(np.float32),
            cv2.MOTION_EUCLIDEAN,
            stop,
            np.isfinite(noisy.pixels).view(np.uint8),
            1,
        )
    except cv2.error:
        return None  # It diverged.
    if correlation * np.sqrt(clear.pixels.size) < LEAST_CORRELATION:
        return None
    return to_frame @ np.linalg.inv(to_frame @ np.vstack([found, [0, 0, 1]]))


def _without_shading(pixels: np.ndarray) -> np.ndarray:
    known = np.isfinite(pixels)
    filled = np.where(known, pixels, np.float32(0))
    total, weight = (cv2.GaussianBlur(each, (0, 0), SHADING_SIGMA) for each in (filled, known.astype("f4")))
    return (filled - total / (weight + np.float32(1e-6))) * known
