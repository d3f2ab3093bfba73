"""A frame at the reduced sizes at which its motion is measured, and the part of it that is measured."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .glare import hide_glare
from .search import EdgeSpectrum

# The longest side, in pixels, that each level may have.
FINE_SIDE = 720
COARSE_SIDE = 180
THUMBNAIL_SIDE = 100
SHORTEST_SIDE = 32
# A frame with less `detail` is featureless.
LEAST_DETAIL = 1.2

_BLUR = np.array([0.25, 0.5, 0.25], np.float32)
# Of a dye's light, the share that may lie beyond each side of its extent.
STRAY_LIGHT = 0.05


@dataclass(frozen=True, slots=True)
class Level:
    pixels: np.ndarray
    """Slightly blurred, and scaled to a brightness of about 1."""
    reduction: int

    @property
    def to_frame(self) -> np.ndarray:
        """The 3x3 matrix that takes this level's x, y to the frame's."""
        size, centre = self.reduction, (self.reduction - 1) / 2
        return np.array([[size, 0, centre], [0, size, centre], [0, 0, 1]])


@dataclass(frozen=True)
class Pyramid:
    sharper: tuple[Level, ...]
    """Of a very large frame: the levels between `fine` and half size, the smallest first."""
    fine: Level
    coarse: Level
    unblurred_thumbnail: np.ndarray
    thumbnail_reduction: int

    @cached_property
    def softer(self) -> Level:
        """Half the size of `fine`, where a smooth or faint subject stands further above its noise."""
        halved = _halved(kernel_input(self.fine.pixels))
        return Level(cv2.sepFilter2D(halved, -1, _BLUR, _BLUR), 2 * self.fine.reduction)

    @cached_property
    def edges(self) -> EdgeSpectrum:
        return EdgeSpectrum(
            cv2.sepFilter2D(self.unblurred_thumbnail, -1, _BLUR, _BLUR), self.thumbnail_reduction
        )


def build_pyramid(pixels: np.ndarray, brightness: float) -> Pyramid:
    def level(pixels: np.ndarray, reduction: int) -> Level:
        return Level(cv2.sepFilter2D(pixels, -1, _BLUR / np.float32(brightness), _BLUR), reduction)

    levels: list[Level] = []
    sharper: list[Level] = []
    reduction = 1
    for side in (FINE_SIDE, min(COARSE_SIDE, max(pixels.shape) // 2), THUMBNAIL_SIDE):
        while max(pixels.shape) > side and min(pixels.shape) >= 2 * SHORTEST_SIDE:
            halved = _halved(kernel_input(pixels))
            if not levels and reduction > 1:
                hide_glare(pixels)
                sharper.insert(0, level(pixels, reduction))
            pixels, reduction = halved, 2 * reduction
        if not levels:
            pixels = pixels.copy() if reduction == 1 else pixels
            hide_glare(pixels)
        if len(levels) < 2:
            levels.append(level(pixels, reduction))
    return Pyramid(tuple(sharper), levels[0], levels[1], pixels / np.float32(brightness), reduction)


def _halved(pixels: np.ndarray) -> np.ndarray:
    out = np.empty((pixels.shape[0] // 2, pixels.shape[1] // 2), np.float32)
    in_halves(lambda rows: _halve(pixels[2 * rows.start :], out[rows]), len(out), pixels.size)
    return out


def detail(band: Pyramid) -> float:
    """Scores how much detail a band shows.

    About 1 for noise, which bends alike over any distance; less for shading; 2 for a clear picture.
    """
    near, far = (_mean_bend(band.unblurred_thumbnail, gap) for gap in (1, 3))
    return far / (near + 0.002)


def is_sparse(band: Pyramid) -> bool:
    """Whether it shows bright things on a black ground, as a dye does."""
    known = band.unblurred_thumbnail[np.isfinite(band.unblurred_thumbnail)]
    ground, bright = np.percentile(known, [25, 99]) if known.size else (1, 0)
    return bool(ground < 0.1 * bright)


def _mean_bend(pixels: np.ndarray, gap: int) -> float:
    bends = [
        (p[2 * gap :] - 2 * p[gap:-gap] + p[: -2 * gap]).ravel()
        for p in (pixels, pixels.T)
        if len(p) > 2 * gap
    ]
    sizes = np.abs(np.concatenate([np.empty(0), *bends]))
    return float(np.nansum(sizes) / max(1, np.isfinite(sizes).sum()))


@compiled(error_model="numpy")
def _halve(pixels: np.ndarray, out: np.ndarray) -> None:
    """Means of the known pixels in each 2x2, so that holes shrink with the picture instead of spreading."""
    zero, one = np.float32(0), np.float32(1)
    for y in range(out.shape[0]):
        upper, lower = pixels[2 * y], pixels[2 * y + 1]
        for x in range(out.shape[1]):
            total, known = zero, zero
            for value in (upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]):
                total += value if value == value else zero
                known += one if value == value else zero
            out[y, x] = total / known


class Extent:
    """A rectangle, in the frame's pixels."""

    def __init__(self, left: float, top: float, right: float, bottom: float) -> None:
        self.corners = np.array([[left, right, left, right], [top, top, bottom, bottom], [1, 1, 1, 1]])
        self.area = (right - left) * (bottom - top)

    def distance(self, transform: np.ndarray, other: np.ndarray | None = None) -> float:
        """Gives a transform's distance from another or from rest, in pixels, as a mean over the corners."""
        gaps = (transform - (np.eye(3) if other is None else other)) @ self.corners
        return float(np.hypot(gaps[0], gaps[1]).mean())

    def shift(self, transform: np.ndarray) -> float:
        """How far the middle moves, in pixels."""
        middle = self.corners.mean(axis=1)
        return float(np.linalg.norm(transform @ middle - middle))


def whole_view(band: Pyramid) -> Extent:
    rows, columns = np.array(band.fine.pixels.shape) * band.fine.reduction
    return Extent(0, 0, columns, rows)


def lit_part(band: Pyramid, transform: np.ndarray) -> Extent:
    """Finds where a dye fluoresces, back through the rough transform. Black ground cannot be misplaced."""
    pixels = np.nan_to_num(band.unblurred_thumbnail)
    light = np.maximum(pixels - np.median(pixels), 0)
    shares = np.array([STRAY_LIGHT, 1 - STRAY_LIGHT]) * light.sum()
    ends = np.array([np.searchsorted(light.sum(axis).cumsum(), shares) for axis in (0, 1)])
    ends = (ends + np.array([0, 1])) * band.thumbnail_reduction
    return Extent(*(np.linalg.inv(transform)[:2] @ np.vstack([ends, [1, 1]])).T.ravel())
