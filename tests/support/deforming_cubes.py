"""Calibrated bands of subjects that deform, with their true fields."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from bandloom.pipeline.runner import calibrated_frames
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.simulators.scenes.deformation import Deformation, resting_places, true_field
from bandloom.simulators.scenes.motion import Motion
from tests.support.moving_cubes import picture_cube

WAVELENGTHS_NM = range(450, 901, 10)
BAND_S = 0.15


class DeformingCube(NamedTuple):
    bands: list[np.ndarray]
    field: Callable[[int], np.ndarray]


def deforming_phantom(subject: int, shape: tuple[int, int], px: float, moving: bool = True) -> DeformingCube:
    cube = SimulatedCube(make_phantom(subject, shape), WAVELENGTHS_NM, subject, moving, deformation_px=px)
    return DeformingCube([frame.pixels for frame in calibrated_frames(cube)], cube.field)


def deforming_picture(picture: np.ndarray, shape: tuple[int, int], px: float, seed: int) -> DeformingCube:
    """It also drifts and jerks, and fades into its negative, under noise of 1 % of its white."""
    motion, deformation = Motion(shape, seed), Deformation(shape, px, (seed, 1))
    random, bands = np.random.default_rng((seed, 2)), []

    def state(index: int) -> tuple[np.ndarray, np.ndarray]:
        return motion.pose(index * BAND_S), deformation.shifts(index * BAND_S)

    for index, band in enumerate(picture_cube(picture, shape, len(WAVELENGTHS_NM))):
        places = cv2.split(resting_places(*state(index)))
        moved = cv2.remap(band, *places, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
        bands.append(moved + np.float32(0.007) * random.standard_normal(shape, np.float32))
    return DeformingCube(bands, lambda index: true_field(*state(index)))


def field_errors_px(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each pixel's distance from its true place; NaN for those that have left the view."""
    y, x = np.indices(truth.shape[:2]) + np.moveaxis(truth, -1, 0)[::-1]
    in_view = (x >= 0) & (y >= 0) & (x <= truth.shape[1] - 1) & (y <= truth.shape[0] - 1)
    return np.where(in_view, np.linalg.norm(found - truth, axis=-1), np.nan)
