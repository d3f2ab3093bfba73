"""A real cube as the scene under the simulated optics."""

from collections.abc import Iterator

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.errors import InputError
from ..optics.spectra import GRID_NM
from .scene import Scene

_BRIGHTEST = 0.9
# Reflectance factors pass 1 on shiny things; counts and percentages go far beyond this.
_LARGEST_REFLECTANCE = 1.5
# Up to this many values every band is kept. A larger cube keeps its strongest components, 32 at least.
MAX_VALUES = 48_000_000
_LEAST_RANK = 32
_SAMPLED_PIXELS = 20_000


def load_scene(path: str) -> Scene:
    from ...store.cubes import open_cube

    return scene_from_cube(open_cube(path))


def scene_from_cube(cube: FrameSource, max_values: int = MAX_VALUES) -> Scene:
    """Makes a scene from a calibrated cube.

    Spectra are linear between the cube's bands and hold the nearest end outside them.
    """
    image = cube.image
    if image.wavelengths_nm is None:
        raise InputError(f"{cube.name} gives no wavelengths, so it cannot be a scene; add `wavelengths=`.")
    if image.needs_references:
        raise InputError(f"{cube.name} holds a scan's raw counts; a scene must be a calibrated cube.")
    if min(image.wavelengths_nm) > GRID_NM[-1] or max(image.wavelengths_nm) < GRID_NM[0]:
        raise InputError(
            f"{cube.name} has no band within the {GRID_NM[0]:g}-{GRID_NM[-1]:g} nm that is simulated; "
            "check its wavelengths and their unit."
        )
    shape = image.shape[1:]
    pixels = shape[0] * shape[1]
    spectra = _interpolation(np.array(image.wavelengths_nm))
    used = np.flatnonzero(spectra.any(axis=1))
    rank = max(_LEAST_RANK, max_values // pixels)
    if len(used) <= rank:
        maps, spectra = np.empty((len(used), pixels), np.float32), spectra[used]
        for row, band in zip(maps, _bands(cube, used), strict=True):
            row[:] = band
    else:
        maps, basis = _compress(cube, used, rank)
        spectra = basis.T @ spectra[used]
    labels, glare = np.zeros(shape, np.uint8), np.zeros(shape, np.float32)
    return Scene(maps.reshape(-1, *shape), spectra * _scale(cube), labels, glare)


def _interpolation(wavelengths_nm: np.ndarray) -> np.ndarray:
    """Each band's weight at each wavelength of the grid. Repeated bands are averaged."""
    distinct, group, counts = np.unique(wavelengths_nm, return_inverse=True, return_counts=True)
    return np.stack([np.interp(GRID_NM, distinct, distinct == distinct[at]) / counts[at] for at in group])


def _bands(cube: FrameSource, indices: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the bands flattened, with black where a value is missing or negative."""
    for index in indices:
        yield np.nan_to_num(cube.band(int(index)).astype(np.float32).ravel(), posinf=0).clip(min=0)


def _compress(cube: FrameSource, used: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    pixels = cube.image.shape[1] * cube.image.shape[2]
    chosen = np.random.default_rng(0).integers(0, pixels, _SAMPLED_PIXELS)
    sample = np.stack([band[chosen] for band in _bands(cube, used)]).astype(float)
    basis = np.linalg.eigh(sample @ sample.T)[1][:, -rank:]
    maps = np.zeros((rank, pixels), np.float32)
    for weights, band in zip(basis.astype(np.float32), _bands(cube, used), strict=True):
        for component, weight in zip(maps, weights, strict=True):
            component += weight * band
    return maps, basis


def _scale(cube: FrameSource) -> float:
    image = cube.image
    largest = max(float(band.max()) for band in _bands(cube, np.arange(image.shape[0])))
    if largest == 0:
        raise InputError(f"{cube.name} has no value above zero, so it cannot be a scene.")
    if image.mode == "reflectance":
        return image.scale  # Its scale is known, however bright its glare.
    are_counts = np.issubdtype(image.dtype, np.integer) and image.scale == 1
    return _BRIGHTEST / largest if are_counts or largest * image.scale > _LARGEST_REFLECTANCE else image.scale
