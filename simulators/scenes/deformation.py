"""How soft tissue changes shape: smoothly over the view, with each breath and with a slower settling."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

_WAVES = 5
# As shares of the view's longer side.
_WAVELENGTHS = (0.4, 1.5)
_SETTLING_SHARE = 0.3
_GRID_SIDE = 96


class Deformation:
    """No point strays further than `largest_px` from where the subject's pose alone would put it."""

    def __init__(self, shape: tuple[int, int], largest_px: float, seed: int | Sequence[int]) -> None:
        rng = np.random.default_rng(seed)
        self._shape = shape
        self._period_s = rng.uniform(2.0, 4.0)
        self._settling_s = rng.uniform(2.0, 6.0)
        breath, settling = _waves(shape, rng), _SETTLING_SHARE * _waves(shape, rng)
        furthest = max(np.linalg.norm(each, axis=-1).max() for each in (breath, settling, breath + settling))
        self._breath, self._settling = breath * largest_px / furthest, settling * largest_px / furthest

    def shifts(self, seconds: float) -> np.ndarray:
        """Rows, columns, 2: the x, y by which the tissue that each pixel now sees has been displaced."""
        breath = math.sin(math.pi * seconds / self._period_s) ** 2
        now = breath * self._breath - math.expm1(-seconds / self._settling_s) * self._settling
        return cv2.resize(now.astype(np.float32), self._shape[::-1], interpolation=cv2.INTER_LINEAR)


def resting_places(pose: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Rows, columns, 2: where in the scene at rest the tissue lies that each pixel sees."""
    return cv2.transform(_pixel_places(shifts) - shifts, cv2.invertAffineTransform(pose))


def true_field(pose: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Rows, columns, 2: the x, y shift from each pixel of the scene at rest to its place in the frame."""
    rest = _pixel_places(shifts)
    places = posed = cv2.transform(rest, pose)
    for _ in range(5):
        x, y = cv2.split(places)
        places = posed + cv2.remap(shifts, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return places - rest


def _pixel_places(image: np.ndarray) -> np.ndarray:
    return np.dstack(list(np.indices(image.shape[:2], np.float32)[::-1]))


def _waves(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(0, side / max(shape), _GRID_SIDE) for side in shape), indexing="ij")
    total = np.zeros((*x.shape, 2))
    for _ in range(_WAVES):
        heading, phase = rng.uniform(0, 2 * np.pi, 2)
        length = rng.uniform(*_WAVELENGTHS)
        wave = np.sin(2 * np.pi * (x * np.cos(heading) + y * np.sin(heading)) / length + phase)
        total += wave[..., None] * rng.normal(0, 1, 2)
    return total / np.linalg.norm(total, axis=-1).max()
