"""The labelled pixels that are drawn from the patches to fit on, and their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np

from .patches import Patch

TRAINING_PIXELS = 8000


@dataclass(frozen=True)
class PixelSample:
    """A sample of labelled pixels, one a row, shared equally between classes and patches."""

    patch: np.ndarray
    place: np.ndarray
    target: np.ndarray
    subject: np.ndarray
    block: np.ndarray
    local_spectra: np.ndarray
    """The mean of the valid pixels among the nine around it."""
    steps: np.ndarray
    """The difference to the next pixel: noise and fine texture."""

    @classmethod
    def draw(cls, patches: Sequence[Patch], classes: int, rng: np.random.Generator) -> "PixelSample":
        quota = max(100, TRAINING_PIXELS // (classes * len(patches)))
        parts = [_draw(patch, number, classes, quota, rng) for number, patch in enumerate(patches)]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def select(self, rows: np.ndarray) -> "PixelSample":
        return PixelSample(*(getattr(self, field.name)[rows] for field in fields(self)))

    @cached_property
    def weights(self) -> np.ndarray:
        """Sum to 1, and to the same for every class."""
        counts = np.bincount(self.target)
        return 1 / (counts[self.target] * np.count_nonzero(counts))

    def class_means(self, values: np.ndarray) -> np.ndarray:
        return np.array([values[self.target == c].mean(0, np.float64) for c in range(self.target.max() + 1)])

    def scatter(self, deviations: np.ndarray) -> np.ndarray:
        scaled = deviations * np.sqrt(self.weights)[:, None]
        return scaled.T @ scaled

    @cached_property
    def means(self) -> np.ndarray:
        return self.class_means(self.local_spectra)

    @cached_property
    def within_classes(self) -> np.ndarray:
        return self.scatter(self.local_spectra - self.means[self.target])

    @cached_property
    def between_neighbours(self) -> np.ndarray:
        return self.scatter(self.steps)


def _draw(
    patch: Patch, number: int, classes: int, quota: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    seen = patch.seen[len(patch.bands)]
    candidates = (np.flatnonzero(seen & (patch.target == position)) for position in range(classes))
    # Drawn by weight, or the tiles chosen for a rare class would stand for the others' surroundings too.
    lots = rng.exponential(size=seen.size) / patch.weight.ravel()
    place = np.concatenate([each[np.argsort(lots[each])[:quota]] for each in candidates])
    rows, columns = np.unravel_index(place, seen.shape)
    downwards = rng.integers(2, size=len(place))
    neighbour = np.ravel_multi_index((rows + downwards, columns + 1 - downwards), seen.shape, mode="clip")
    neighbour = np.where(seen.take(neighbour), neighbour, place)
    flat, mask = patch.bands.reshape(len(patch.bands), -1), seen.astype(np.float32)
    local = np.array([cv2.blur(band * mask, (3, 3)).take(place) for band in patch.bands])
    local /= cv2.blur(mask, (3, 3)).take(place)
    return (
        np.full(len(place), number),
        place,
        patch.target.take(place),
        np.full(len(place), patch.subject),
        patch.block.take(place),
        local.T,
        (flat[:, place] - flat[:, neighbour]).T,
    )
