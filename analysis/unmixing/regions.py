"""The mean spectrum of each region of a cube."""

import numpy as np

from ...protocols.cube import Cube
from ...protocols.errors import InputError
from ..examples import Progress
from .pixels import Pixels, complete_part, sample_places


def mean_spectra(cube: Cube, regions: np.ndarray, progress: Progress | None = None) -> dict[int, np.ndarray]:
    """By non-zero value of `regions`. Every band is the mean of the same pixels, so glare cannot bend it.

    NaN in a band that much of the region lacks. Regions too large to hold are sampled at random.
    """
    if regions.shape != cube.image.shape[1:]:
        raise InputError(f"Regions of {regions.shape} do not fit {cube.name}, of {cube.image.shape[1:]}.")
    bands, flat = cube.image.calibrated().shape[0], regions.ravel()
    numbers = np.unique(flat[flat != 0]).tolist()
    if not numbers:
        raise InputError(f"No region is marked on {cube.name}.")
    members = (np.flatnonzero(flat == number) for number in numbers)
    places = np.sort(
        np.concatenate([each[sample_places(len(each), bands * len(numbers), 0)] for each in members])
    )
    values = Pixels(cube, 0, progress).gather(places)
    spectra = {}
    for number in numbers:
        usable, complete = complete_part(values.compress(flat[places] == number, axis=1))
        if not complete.size:
            raise InputError(f"Region {number} of {cube.name} has no pixel with a value in every band.")
        spectra[number] = np.full(bands, np.nan)
        spectra[number][usable] = complete.mean(axis=1, dtype=float)
    return spectra
