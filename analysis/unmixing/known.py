"""Known spectra, from a table or from a cube of one pure substance."""

from pathlib import Path

import numpy as np

from ...cubes.means import region_statistics
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.errors import InputError
from ...store.tables.table import read_table
from .pixels import frames_to_unmix

EDGE_SHARE = 0.1
"""How far a known spectrum may end short of the cube's, in bands."""


def table_spectra(path: Path, cube: FrameSource) -> dict[str, np.ndarray]:
    """The first column holds wavelengths in nm, and each other a spectrum; given in the cube's bands."""
    table = read_table(path)
    names = table.header[1:]
    if not names or len(set(names)) < len(names) or all(table.number(each) is not None for each in names):
        raise InputError(
            f"{path} needs a column of wavelengths, then one for each spectrum under its own name."
        )
    axis = table.numbers(0)
    return {
        name: _in_bands_of(cube, str(path), axis, table.numbers(place, allow_missing=True))
        for place, name in enumerate(names, 1)
    }


def control_spectrum(control: FrameSource, cube: FrameSource) -> np.ndarray:
    """The control's mean spectrum, in the cube's bands."""
    image = control.image.calibrated()
    everything = (slice(0, image.shape[1]), slice(0, image.shape[2])), np.ones(image.shape[1:], bool)
    (spectrum,) = region_statistics(image, lambda: frames_to_unmix(control), [everything]).means
    axis = control.image.wavelengths_nm
    if axis is None and cube.image.wavelengths_nm:
        raise InputError(
            f"{control.name} has no wavelengths, so its bands cannot be matched with the cube's."
        )
    return _in_bands_of(cube, control.name, np.array(axis or range(len(spectrum))), spectrum)


def _in_bands_of(cube: FrameSource, source: str, axis: np.ndarray, values: np.ndarray) -> np.ndarray:
    wanted = cube.image.wavelengths_nm
    if wanted is None:
        if not np.array_equal(axis - axis[0], np.arange(cube.image.calibrated().shape[0])):
            raise InputError(f"{cube.name} has no wavelengths to match with {source}: give `wavelengths=`.")
        return values
    if len(np.unique(axis)) < len(axis):
        raise InputError(f"{source} lists a wavelength twice.")
    # One instrument's bands differ a little from day to day.
    slack = max(WAVELENGTH_TOLERANCE_NM, EDGE_SHARE * np.ptp(wanted) / len(wanted))
    if min(wanted) < axis.min() - slack or max(wanted) > axis.max() + slack:
        raise InputError(
            f"{source} covers {axis.min():g}-{axis.max():g} nm, but {cube.name} needs "
            f"{min(wanted):g}-{max(wanted):g} nm."
        )
    order = np.argsort(axis)
    return np.interp(wanted, axis[order], values[order])
