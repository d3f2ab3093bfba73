"""The part of the view over which a transform is measured."""

import numpy as np

from .pyramid import Pyramid

# Of a dye's light, the share that may lie beyond each side of its extent.
STRAY_LIGHT = 0.05


class Extent:
    """A rectangle, in the frame's pixels."""

    def __init__(self, left: float, top: float, right: float, bottom: float) -> None:
        self.corners = np.array([[left, right, left, right], [top, top, bottom, bottom], [1, 1, 1, 1]])
        self.area = (right - left) * (bottom - top)

    def distance(self, transform: np.ndarray, other: np.ndarray | None = None) -> float:
        """From another transform or from rest, in pixels, as a mean over the corners."""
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
