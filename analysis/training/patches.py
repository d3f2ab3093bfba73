"""What training works on: a bounded sample of each cube's tiles, and labelled pixels drawn from those."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import cv2
import numpy as np

TILE = 24
FOLDS = 4
# Pixels this near to a block's border are too like those across it to be scored.
BLOCK_RIM = 2
TRAINING_PIXELS = 8000


@dataclass(frozen=True, slots=True)
class Patch:
    """A cube's sampled tiles, one below the other with an invalid row between; or all of a small cube."""

    subject: int
    """Numbered among the samples that are fitted together."""
    bands: np.ndarray
    seen: dict[int, np.ndarray]
    """By partial model's band count: where the spectrum had no long gaps by then."""
    target: np.ndarray
    """The position of each pixel's class; -1 where unlabelled."""
    weight: np.ndarray
    """How many of the cube's pixels each stands for."""
    block: np.ndarray
    """Each pixel's fold, when the cube is divided into blocks."""
    inside_block: np.ndarray


def empty_patch(
    target: np.ndarray, grid: tuple[slice, slice], bands: int, budget: int, rng: np.random.Generator
) -> tuple[Patch, np.ndarray]:
    """A patch of about `budget` of the grid's pixels, yet without values; and their flat indices, or -1."""
    indices = np.arange(target.size).reshape(target.shape)[grid]
    place, weight = _choose_tiles(indices, target[grid], budget, rng)
    values = np.zeros((bands, *place.shape), np.float32)
    own_target = np.where(place >= 0, target.take(place), -1)
    return Patch(0, values, {}, own_target, weight, *(each.take(place) for each in _blocks(target))), place


def _blocks(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Folds of square blocks, as large as still spreads every class over them; and the blocks' insides."""
    rows, columns = np.arange(target.shape[0])[:, None], np.arange(target.shape[1])
    labelled = target >= 0
    side = max(8, int(np.sqrt(target.size)) // 6)
    while True:
        fold = (rows // side % 2 * 2 + columns // side % 2).astype(np.int8)
        inside = ((rows + BLOCK_RIM) % side >= 2 * BLOCK_RIM) & (
            (columns + BLOCK_RIM) % side >= 2 * BLOCK_RIM
        )
        counts = np.zeros((target.max() + 1, FOLDS), bool)
        counts[target[labelled & inside], fold[labelled & inside]] = True
        if side == 8 or counts[np.unique(target[labelled])].sum(axis=1).min() >= 3:
            return fold, inside
        side = max(8, side * 2 // 3)


def _choose_tiles(
    grid: np.ndarray, target: np.ndarray, budget: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The sample's pixels as values of `grid`, -1 for padding; and the inverse of each one's chance."""
    labelled = target >= 0
    if grid.size <= budget:
        return grid, np.ones(grid.shape, np.float32)
    if not labelled.any():
        return grid[:2, :2], np.ones(grid[:2, :2].shape, np.float32)
    rows, columns = np.nonzero(labelled)
    across = -(-grid.shape[1] // TILE)
    tiles, classes = rows // TILE * across + columns // TILE, target[labelled]
    # Every class gets the same share of the tiles, however small it is.
    share = np.bincount(tiles, 1 / np.bincount(classes)[classes])
    chance = np.minimum(1, share / share.sum() * max(budget // TILE**2, 3 * len(np.unique(classes))))
    chosen = set(np.flatnonzero(np.diff(np.floor(np.cumsum([rng.random(), *chance])))).tolist())
    for position in np.unique(classes):
        own = tiles[classes == position]
        if chosen.isdisjoint(np.unique(own).tolist()):
            chosen.add(int(rng.choice(own)))
    places = np.full((len(chosen), TILE + 1, TILE), -1)
    for slot, tile in enumerate(sorted(chosen)):
        top, left = tile // across * TILE, tile % across * TILE
        part = grid[top : top + TILE, left : left + TILE]
        places[slot, : part.shape[0], : part.shape[1]] = part
    weight = np.broadcast_to(1 / chance[sorted(chosen), None, None], places.shape).astype(np.float32)
    return places.reshape(-1, TILE), weight.reshape(-1, TILE)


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
        """The pixels' weights, which sum to 1, and to the same for every class."""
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
