"""Tools that turn a cube into another: absorbance, smoothing and derivatives, crop and binning."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ...cubes.cube import Cube, as_cube
from ...cubes.derived import mapped, mixed
from ...pipeline.measurement.formula import check_absorbs, to_absorbance
from ...pipeline.measurement.lesions import box_window
from ...protocols.errors import InputError
from ..cubes import CubeLike, frame_source

MAX_WINDOW = 101


def absorbance(cube: CubeLike) -> Cube:
    """Gives -log10 of a `cube` of reflectance or transmittance, and NaN where that is not above zero."""
    cube = as_cube(frame_source(cube))
    check_absorbs(cube.image)
    if cube.quantity not in ("reflectance", "transmittance", "as in the file"):
        raise InputError(f"{cube.name} holds {cube.quantity}, which has no absorbance.")
    stored = cube.stored.image
    if stored.mode is None and stored.scale == 1 and np.dtype(stored.dtype).kind != "f":
        raise InputError(
            f"{cube.name} holds whole counts, which have no absorbance: give `white=` and `dark=`."
        )
    return mapped(cube, lambda frame: to_absorbance(frame.pixels), "absorbance")


def smooth(cube: CubeLike, window: int = 7, order: int = 2, derivative: int = 0) -> Cube:
    """Smooths or differentiates each spectrum by Savitzky and Golay's method, at its true wavelengths.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        window: How many neighbouring bands each polynomial is fitted to; an odd number.
        order: The polynomial's degree.
        derivative: 1 for the slope per nm (per band, if wavelengths are unknown), 2 for the curvature.
    """
    cube = as_cube(frame_source(cube))
    count, most = len(cube), min(len(cube), MAX_WINDOW)
    if not (0 <= derivative <= order < window <= most and window % 2):
        raise InputError(
            f"Smoothing needs an odd window of at most {most} bands, an order below it, and a derivative "
            f"from 0 to the order; they are {window}, {order} and {derivative}."
        )
    places = np.array(cube.image.wavelengths_nm or range(count), float)
    rising, shares, sources = np.argsort(places), np.empty((count, window)), np.empty((count, window), int)
    if not np.diff(places[rising]).all():
        raise InputError(f"{cube.name} has two bands at one wavelength, so it cannot be smoothed.")
    for rank, band in enumerate(rising):
        first = min(max(rank - window // 2, 0), count - window)
        sources[band] = rising[first : first + window]
        offsets = places[sources[band]] - places[band]
        span = np.ptp(offsets) or 1
        fit = np.linalg.pinv(np.vander(offsets / span, order + 1, increasing=True))
        shares[band] = fit[derivative] * math.factorial(derivative) / span**derivative
    per = f"{'nm' if cube.image.wavelengths_nm else 'band'}{f'^{derivative}' * (derivative > 1)}"
    quantity = f"{cube.quantity} per {per}" if derivative else None
    return mixed(cube, {0: _matrix(sources, shares, count)}, cube.image, quantity)


def crop(cube: CubeLike, box: Sequence[int] | None = None, range_nm: Sequence[float] | None = None) -> Cube:
    """Keeps a part of a cube.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        box: The x and y of the top left pixel, then the width and the height.
        range_nm: The first and last wavelength to keep.
    """
    cube = as_cube(frame_source(cube))
    kept = [np.arange(size) for size in cube.shape]
    if box is not None:
        rows, columns = box_window(box, cube.shape[1:])
        kept[1:] = kept[1][rows], kept[2][columns]
    if range_nm is not None:
        nm, slack = np.array(cube.image.wavelengths_nm or ()), cube.image.tolerance_nm
        kept[0] = np.flatnonzero((nm >= min(range_nm) - slack) & (nm <= max(range_nm) + slack))
        if not kept[0].size:
            raise InputError(
                f"{cube.name} has no band known to lie in {min(range_nm):g}-{max(range_nm):g} nm."
            )
    return _averaged(cube, [each[:, None] for each in kept])


def binned(cube: CubeLike, pixels: int = 1, bands: int = 1) -> Cube:
    """Averages blocks of a cube. What is left over at the end of an axis is dropped.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        pixels: How many pixels along each side become one.
        bands: How many bands, neighbours in wavelength, become one.
    """
    cube = as_cube(frame_source(cube))
    if not (1 <= bands <= len(cube) and 1 <= pixels <= min(cube.shape[1:])):
        raise InputError(
            f"{cube.name}, of shape {cube.shape}, has no bins of {pixels} pixels and {bands} bands."
        )
    places = [np.arange(size) for size in cube.shape]
    if bands > 1 and cube.image.wavelengths_nm:
        places[0] = np.argsort(cube.image.wavelengths_nm)
    steps = zip(places, (bands, pixels, pixels), strict=True)
    return _averaged(cube, [each[: len(each) // step * step].reshape(-1, step) for each, step in steps])


def _averaged(cube: Cube, groups: list[np.ndarray]) -> Cube:
    """Averages groups of bands, rows and columns.

    Takes, for each axis, a row of old places for each new one.
    """
    nm, size_um = cube.wavelengths_nm, cube.image.pixel_size_um
    image = cube.image.replace(
        shape=[len(each) for each in groups],
        wavelengths_nm=None if nm is None else nm[groups[0]].mean(axis=1).tolist(),
        pixel_size_um=size_um and [each * groups[1].shape[1] for each in size_um],
        colour=cube.image.colour and len(groups[0]) == len(cube),
    )
    weights = {
        axis: _matrix(each, np.full(each.shape, 1 / each.shape[1]), size)
        for axis, (each, size) in enumerate(zip(groups, cube.shape, strict=True))
        if len(each) < size
    }
    return mixed(cube, weights, image)


def _matrix(sources: np.ndarray, shares: np.ndarray, size: int) -> csr_array:
    starts = np.arange(len(sources) + 1) * sources.shape[1]
    return csr_array((shares.astype(np.float32).ravel(), sources.ravel(), starts), (len(sources), size))
