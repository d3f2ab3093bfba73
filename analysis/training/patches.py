"""The bounded sample of a cube's tiles that training works on."""

from dataclasses import dataclass

import numpy as np

TILE = 24
FOLDS = 4
# Pixels this near to a block's border are too like those across it to be scored.
BLOCK_RIM = 2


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
