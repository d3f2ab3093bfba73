"""Where to start: thumbnails are correlated by the directions of their edges, which survive any contrast."""

from collections.abc import Iterable

import cv2
import numpy as np

from ..search import EdgeSpectrum
from .picture import Picture, magnification
from .warp import carry

THUMBNAIL_SIDE = 96
# Lets the views be a third of their size apart without wrapping round.
PADDING = 0.5


def turned(fixed: Picture, guess: np.ndarray, scale: float, degrees: float) -> np.ndarray:
    """The guess, after a turn and a change of size about the fixed picture's centre."""
    about_centre = cv2.getRotationMatrix2D(tuple(fixed.centre[:2]), degrees, scale)
    return guess @ np.vstack([about_centre, [0, 0, 1]])


def best_shifts(fixed: Picture, moving: Picture, guesses: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Each guess with the shift that suits it best, the best match first."""
    reduction = max(1.0, max(fixed.shape) / THUMBNAIL_SIDE)
    thumbnail, to_thumbnail = fixed.level(reduction)
    wanted, found = EdgeSpectrum(thumbnail, padding=PADDING), []
    for guess in guesses:
        # In steps of a third of an octave, so that many guesses share one thumbnail.
        other, to_other = moving.level(2 ** (round(3 * np.log2(reduction * magnification(guess))) / 3))
        between = to_other @ guess @ np.linalg.inv(to_thumbnail)
        edges = EdgeSpectrum(carry(other, between, thumbnail.shape), padding=PADDING)
        x, y = next(edges.shifts_from(wanted))
        shift = np.linalg.inv(to_thumbnail) @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ to_thumbnail
        found.append((edges.peak(wanted), guess @ shift))
    return [transform for _, transform in sorted(found, key=lambda each: -each[0])]
