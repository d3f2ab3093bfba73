"""Where to start: thumbnails are correlated by the directions of their edges, which survive any contrast."""

from collections.abc import Iterable

import cv2
import numpy as np

from .picture import Picture, magnification

THUMBNAIL_SIDE = 96


def turned(fixed: Picture, guess: np.ndarray, scale: float, degrees: float) -> np.ndarray:
    """The guess, after a turn and a change of size about the fixed picture's centre."""
    about_centre = cv2.getRotationMatrix2D(tuple(fixed.centre[:2]), degrees, scale)
    return guess @ np.vstack([about_centre, [0, 0, 1]])


def best_shifts(fixed: Picture, moving: Picture, guesses: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Each guess with the shift that suits it best, the best match first."""
    reduction = max(1.0, max(fixed.shape) / THUMBNAIL_SIDE)
    thumbnail, to_thumbnail = fixed.level(reduction)
    # Padding by half lets the views be a third of their size apart without wrapping round.
    size = [cv2.getOptimalDFTSize(side * 3 // 2) for side in thumbnail.shape]
    wanted = np.fft.fft2(_directions(thumbnail), size).conj()
    found = []
    for guess in guesses:
        # In steps of a third of an octave, so that many guesses share one thumbnail.
        other, to_other = moving.level(2 ** (round(3 * np.log2(reduction * magnification(guess))) / 3))
        between = to_other @ guess @ np.linalg.inv(to_thumbnail)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        seen = _directions(
            cv2.warpAffine(
                other, between[:2], thumbnail.shape[::-1], None, flags, cv2.BORDER_CONSTANT, (np.nan,)
            )
        )
        match = np.fft.ifft2(np.fft.fft2(seen, size) * wanted).real
        place = np.array(np.unravel_index(match.argmax(), match.shape))
        y, x = (place + np.array(size) // 2) % size - np.array(size) // 2
        shift = np.linalg.inv(to_thumbnail) @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ to_thumbnail
        found.append((match.max() / (np.linalg.norm(seen) + 1e-9), guess @ shift))
    return [transform for _, transform in sorted(found, key=lambda each: -each[0])]


def _directions(contrast: np.ndarray) -> np.ndarray:
    """Gradients with their angles doubled, so that an edge equals its inverse."""
    down, across = np.gradient(contrast)
    gradient = np.nan_to_num(across + 1j * down)
    power = np.abs(gradient) ** 2
    return gradient**2 / (power + power.mean() + 1e-12)
