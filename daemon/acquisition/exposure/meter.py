"""How well a frame is exposed, judged on a subsample and with glare left aside."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

SAMPLED_PIXELS = 60_000
PERCENTILE = 99.5
# One colour is a quarter of a mosaic's pixels, and a spectral peak only a few rows of a line.
SPARSE_PERCENTILE = 99.9
# A highlight's skirt is bright without clipping; it reaches about this far, as a share of the frame's width.
SKIRT = 0.012
# More than this is a bright subject, not highlights on one.
MOST_GLARE = 0.15


@dataclass(frozen=True)
class MeterReading:
    """Levels are shares of the usable range; `clipped` and `glare` are shares of the pixels."""

    level: float
    median: float
    clipped: float
    glare: float


class Meter:
    def __init__(
        self, shape: tuple[int, ...], saturation: float, offset: float, sparse: bool = False
    ) -> None:
        stride = max(1, round(math.sqrt(math.prod(shape) / SAMPLED_PIXELS)))
        # An even stride would see one colour of a mosaic.
        self._stride = stride | 1 if sparse else stride
        self._percentile = SPARSE_PERCENTILE if sparse else PERCENTILE
        self._offset = offset
        self._range = saturation - offset
        self._highlights: np.ndarray | None = None

    def find_highlights(self, pixels: np.ndarray, white_level: float) -> None:
        """Marks specular spots, which alone outshine the white target's `white_level` at this exposure."""
        highlights = self._sample(pixels) > min(1.1 * white_level, 0.999)
        self._highlights = highlights if 0 < highlights.mean() < MOST_GLARE else None

    def read(self, pixels: np.ndarray) -> MeterReading:
        levels = self._sample(pixels)
        clipped = levels >= 1
        glare = self._glare(clipped)
        # numpy sorts several times as fast as it partitions at two ranks.
        kept = np.sort(levels if self._highlights is None else levels[~glare], axis=None)
        median, level = kept[[kept.size // 2, round((kept.size - 1) * self._percentile / 100)]].tolist()
        clipped_share = np.count_nonzero(kept >= 1) / kept.size
        return MeterReading(level, median, clipped_share, np.count_nonzero(clipped & glare) / glare.size)

    def _sample(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels[:: self._stride, :: self._stride].astype(np.float32) - self._offset) / self._range

    def _glare(self, clipped: np.ndarray) -> np.ndarray:
        """Masks the highlights, whatever has clipped around them, and their skirts."""
        if self._highlights is None:
            return np.zeros_like(clipped)
        count, patches = cv2.connectedComponents((clipped | self._highlights).view(np.uint8))
        patches = np.asarray(patches, np.int32)
        is_glare = np.zeros(count, bool)
        is_glare[patches[self._highlights]] = True
        grown = is_glare[patches]
        # In an overexposed frame the clipping runs on into the tissue.
        core = grown if grown.sum() < 6 * self._highlights.sum() + 20 else self._highlights
        reach = 2 * math.ceil(SKIRT * max(core.shape)) + 1
        glare = cv2.dilate(core.view(np.uint8), np.ones((reach, reach), np.uint8)).view(bool)
        return glare if glare.mean() < 0.8 else core
