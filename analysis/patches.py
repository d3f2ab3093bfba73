"""Reads a labelled cube once, through the live stages, and keeps only a bounded sample of its tiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..pipeline.bands import Band, BandStream
from ..pipeline.calibrate import Calibrate
from ..pipeline.chains import registered_frames
from ..pipeline.classify import provisional_grid
from ..pipeline.stage import run_stages
from ..protocols.cube import Cube
from ..protocols.errors import InputError
from ..protocols.frames import Frame
from ..protocols.model import Bands, Preprocessing
from .examples import Example

TILE = 24
FOLDS = 4
# Pixels this near to a block's border are too like those across it to be scored.
BLOCK_RIM = 2


@dataclass(frozen=True, slots=True)
class Patch:
    """A cube's sampled tiles, one below the other with an invalid row between; or all of a small cube."""

    subject: int
    bands: np.ndarray
    seen: dict[int, np.ndarray]
    """By checkpoint's band count: where the spectrum had no long gaps by then."""
    target: np.ndarray
    """The position of each pixel's class; -1 where unlabelled."""
    weight: np.ndarray
    """How many of the cube's pixels each stands for."""
    block: np.ndarray
    """Each pixel's fold, when the cube is divided into blocks."""
    inside_block: np.ndarray


@dataclass(frozen=True, slots=True)
class Sampler:
    bands: Bands
    classes: Sequence[int]
    preprocessing: Preprocessing
    checkpoints: Sequence[int]
    pixels_per_cube: int

    def sample(
        self, example: Example, subject: int, rng: np.random.Generator, on_band: Callable[[], None]
    ) -> tuple[Patch, Patch]:
        """Patches at full size, and as the provisional maps see the cube."""
        cube, shape = example.cube, example.cube.image.frame_shape
        target = np.full(shape, -1, np.int8)
        for position, value in enumerate(self.classes):
            target[example.labels == value] = position
        blocks = _blocks(target)
        everywhere = np.arange(target.size).reshape(shape)
        patches, places = [], []
        for grid in (everywhere, everywhere[provisional_grid(shape)[1]]):
            place, weight = _choose_tiles(grid, target.take(grid), self.pixels_per_cube, rng)
            values = np.zeros((self.bands.band_count, *place.shape), np.float32)
            own_target = np.where(place >= 0, target.take(place), -1)
            places.append(place)
            patches.append(Patch(subject, values, {}, own_target, weight, *(b.take(place) for b in blocks)))

        stream = BandStream(self.bands.band_indices(cube.image), shape, self.preprocessing)
        for count, band in enumerate(_bands(cube, stream), 1):
            seen = stream.seen_enough() if count in self.checkpoints else None
            for patch, place in zip(patches, places, strict=True):
                patch.bands[band.position] = band.values.take(place)
                if seen is not None:
                    patch.seen[count] = seen.take(place) & (place >= 0)
            on_band()
        if shortfall := stream.shortfall():
            raise InputError(f"{cube.name} cannot be trained on: {shortfall}.")
        return patches[0], patches[1]


def choose_preprocessing(cube: Cube) -> Preprocessing:
    """Logarithms, which turn brightness and absorption into sums, unless many values are negative."""
    _, grid = provisional_grid(cube.image.frame_shape)
    frames = (output for _, output in run_stages([Calibrate()], cube) if isinstance(output, Frame))
    values = np.concatenate([[], *(frame.pixels[grid].flat[::7] for frame in frames)])
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        raise InputError(f"{cube.name} cannot be trained on: it is blank or saturated throughout.")
    level = float(np.median(np.abs(values)))
    return Preprocessing(transform="linear" if np.mean(values < 0) > 0.05 else "log", level=level)


def _bands(cube: Cube, stream: BandStream) -> Iterator[Band]:
    for frame in registered_frames(cube):
        yield from stream.push(frame)
    yield from stream.finish()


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
