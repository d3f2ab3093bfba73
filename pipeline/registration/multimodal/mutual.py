"""Affine registration by mutual information, coarse to fine, with a verdict."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from ....protocols.data.registration import Alignment, as_affine
from ..search import EdgeSpectrum
from .information import Information
from .picture import FINEST_SIDE, Picture, magnification, warp_onto

SMALLEST_SIDE = 32
LEAST_PROMINENCE = 10.0
# The best of many tries is likelier to be chance, so a wide search must show more.
LEAST_PROMINENCE_OF_A_SEARCH = 20.0
LEAST_OVERLAP = 0.25
# The standard error allowed at the worst corner: a pixel, but within these shares of the longer side.
MOST_ERROR_SHARES = 0.002, 0.005
STILL_PX = 0.2
SCALES = 1.06 ** np.arange(-7, 8)
ROTATIONS_DEGREES = range(-12, 13, 4)

_AFFINE = np.eye(6)

THUMBNAIL_SIDE = 96
# Lets the views be a third of their size apart without wrapping round.
PADDING = 0.5


def match(fixed: Picture, moving: Picture, guesses: Sequence[np.ndarray] = ()) -> Alignment:
    """Finds the transform from the fixed picture's x, y to the moving one's.

    A guess needs to be right only in size and angle. Without one, both are taken to show the same field.
    """
    if min(*fixed.shape, *moving.shape) < SMALLEST_SIDE:
        return Alignment(method="mi", problem=f"it is under {SMALLEST_SIDE} pixels on a side")
    result = Alignment(method="mi", problem="the two show nothing in common")
    for start, least_prominence in _starts(fixed, moving, guesses or [same_field(fixed, moving)]):
        if found := _refine(fixed, moving, start, least_prominence):
            if found.transform:
                return found
            result = found
    return result


def same_field(
    fixed: Picture, moving: Picture, across: float | None = None, down: float | None = None
) -> np.ndarray:
    """Gives the transform between two pictures of the same field.

    Centre on centre, with this many of the moving picture's pixels to one of the fixed one's.
    """
    across = across or moving.shape[1] / fixed.shape[1]
    transform = np.diag([across, down or across, 1.0])
    transform[:2, 2] = (moving.centre - transform @ fixed.centre)[:2]
    return transform


def _starts(
    fixed: Picture, moving: Picture, guesses: Sequence[np.ndarray]
) -> Iterator[tuple[np.ndarray, float]]:
    yield best_shifts(fixed, moving, guesses)[0], LEAST_PROMINENCE
    yield guesses[0], LEAST_PROMINENCE
    wide = (rotated(fixed, guesses[0], scale, angle) for scale in SCALES for angle in ROTATIONS_DEGREES)
    for start in best_shifts(fixed, moving, wide)[:2]:
        yield start, LEAST_PROMINENCE_OF_A_SEARCH


def _refine(
    fixed: Picture, moving: Picture, transform: np.ndarray, least_prominence: float
) -> Alignment | None:
    """Refines a transform, coarse to fine; None if the match is no better than chance."""
    side = max(fixed.shape)
    coarsest, finest = max(1, side / THUMBNAIL_SIDE), max(1, side / FINEST_SIDE)
    most_error = float(np.clip(1.0, *np.multiply(MOST_ERROR_SHARES, side)))
    # Zoom, rotation and shift. Steps act on places within -1 to 1, so the aspect ratio enters.
    aspect = fixed.shape[0] / fixed.shape[1]
    rigid = np.array([[1, 0, 0, 0, aspect, 0], [0, -aspect, 0, 1, 0, 0], _AFFINE[2], _AFFINE[5]])
    fits: list[tuple[float, np.ndarray]] = []
    for reduction in np.geomspace(coarsest, finest, 1 + int(np.ceil(np.log2(coarsest / finest) - 0.2))):
        information = Information(fixed, moving, transform, reduction)
        for basis in (_AFFINE, rigid):
            step = information.maximise(basis)
            if (
                information.measure(step, False)[2] < LEAST_OVERLAP
                or information.prominence(step) < least_prominence
            ):
                break
            fits.append((information.standard_error(step, basis), information.transform(step)))
            if fits[-1][0] <= most_error * reduction / finest:
                break
        # Noise may drown the finest detail, so the most certain size wins, not the last.
        transform = (
            min(fits, key=lambda fit: fit[0])[1]
            if fits
            else information.transform(information.maximise(rigid))
        )
    if not fits:
        return None
    error, transform = min(fits, key=lambda fit: fit[0])
    if error > most_error:
        return Alignment(method="mi", problem="the two share too little detail to place the whole view")
    # Resampling blurs, which a shift this small does not repay.
    if np.hypot(*((transform - np.eye(3)) @ fixed.corners)[:2]).max() < STILL_PX:
        transform = np.eye(3)
    return Alignment(method="mi", transform=as_affine(transform), error_px=error)


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache."""
    picture = Picture(np.random.default_rng(0).random((32, 32)))
    Information(picture, picture, np.eye(3), 1).measure(np.zeros(6))


def rotated(fixed: Picture, guess: np.ndarray, scale: float, degrees: float) -> np.ndarray:
    """The guess, after a rotation and a change of size about the fixed picture's centre."""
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
        edges = EdgeSpectrum(warp_onto(other, between, thumbnail.shape), padding=PADDING)
        x, y = next(edges.shifts_from(wanted))
        shift = np.linalg.inv(to_thumbnail) @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ to_thumbnail
        found.append((edges.peak(wanted), guess @ shift))
    return [transform for _, transform in sorted(found, key=lambda each: -each[0])]
