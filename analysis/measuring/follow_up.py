"""Registers a later scan of a subject onto an earlier one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...cubes.cube import Cube, as_cube
from ...cubes.derived import DerivedCube, DerivedFrames
from ...pipeline.registration.multimodal.mutual import match, same_field
from ...pipeline.registration.multimodal.picture import Picture, square, warp_onto
from ...pipeline.registration.overlay import ReferenceImage
from ...protocols.errors import InputError
from ...protocols.frames import Affine, Frame, FrameHeader
from ..cubes import CubeLike, frame_source


@dataclass(frozen=True)
class Aligned:
    cube: Cube
    """The later cube on the earlier one's pixels; NaN where it did not see them."""
    transform: Affine
    """Takes the earlier cube's x, y to the later one's."""


def align(later: CubeLike, earlier: CubeLike) -> Aligned:
    """Lays a `later` cube on an `earlier` one, with one affine transform found by mutual information.

    Measure sizes on the cubes themselves, since the transform may stretch. Raises `InputError` if the two
    cannot be aligned.
    """
    later, earlier = as_cube(frame_source(later)), as_cube(frame_source(earlier))
    fixed, moving = _picture(earlier), _picture(later)
    guesses = [same_field(fixed, moving, None)]
    if earlier.image.pixel_size_um and later.image.pixel_size_um:
        down, across = np.divide(earlier.image.pixel_size_um, later.image.pixel_size_um)
        guesses.insert(0, same_field(fixed, moving, across, down))
    found = match(fixed, moving, guesses)
    if found.transform is None:
        raise InputError(f"{later.name} cannot be aligned with {earlier.name}: {found.problem}.")
    between, shape = square(found.transform), earlier.shape[1:]
    image = later.image.replace(
        shape=(len(later), *shape), pixel_size_um=earlier.image.pixel_size_um, sweep="bands"
    )

    def frames() -> Iterator[Frame]:
        bands = later.frames()
        if not later.image.band_by_band:
            header = FrameHeader(number=0, acquisition=image.name, index=0)
            bands = (Frame(header.replace(index=at), band) for at, band in enumerate(np.asarray(later)))
        return (Frame(each.header, warp_onto(each.pixels, between, shape)) for each in bands)

    return Aligned(DerivedCube(DerivedFrames(later, image, frames, later.quantity)), found.transform)


def _picture(cube: Cube) -> Picture:
    summed = ReferenceImage(cube.image)
    for frame in cube.frames():
        summed.add(frame)
    return summed.picture()
