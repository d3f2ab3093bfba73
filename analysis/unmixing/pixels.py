"""Reads what unmixing needs: a cube's calibrated pixels, a frame at a time, and known spectra."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...cubes.cube import as_cube
from ...cubes.means import region_statistics
from ...pipeline.classification.covariance import Downsample, well_covered
from ...pipeline.measurement.formula import check_absorbs, to_absorbance
from ...pipeline.runner import calibrated_frames, registered_frames
from ...pipeline.stage import Chain
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, WAVELENGTH_TOLERANCE_NM
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...store.cubes import as_stored
from ...store.tables.table import read_table
from ..cubes import Progress

SAMPLE_VALUES = 25_000_000
BANDS_AT_ONCE = 16
MOST_REFLECTANCE = 1.5
EDGE_SHARE = 0.1
"""How far a known spectrum may end short of the cube's, in bands."""


def sample_places(pixels: int, bands: int, seed: int) -> np.ndarray:
    """Picks places in rising order: all of the pixels if they fit in a sample, else a random choice."""
    count = SAMPLE_VALUES // bands
    if pixels <= count:
        return np.arange(pixels)
    return np.sort(np.random.default_rng(seed).choice(pixels, count, replace=False))


def frames_to_unmix(cube: FrameSource) -> Iterator[Frame]:
    """Yields a cube's calibrated frames, registered if it has a mode.

    Values that are used as they are, such as a confocal's channels, are not moved either.
    """
    return registered_frames(cube) if cube.image.mode else calibrated_frames(as_stored(cube))


class PixelReader:
    """Reads a cube's pixels for unmixing. A pixel's place is its row times the width, plus its column."""

    def __init__(self, cube: FrameSource, halvings: int, progress: Progress | None = None) -> None:
        self.cube, self.halvings, self.progress = cube, halvings, progress
        self.image = cube.image.calibrated()
        for _ in range(halvings):
            self.image = Downsample().passes_on(self.image)
        self.bands, self.rows, self.columns = self.image.shape
        self._whole: np.ndarray | None = None
        self._absorbance = False

    def use_absorbance(self) -> None:
        """Gives -log10 of the values from now on. Smoothing comes first, since noise biases a logarithm."""
        self._absorbance = True
        self._whole = None if self._whole is None else to_absorbance(self._whole)

    def gather(self, places: np.ndarray) -> np.ndarray:
        """Reads the pixels at these rising places, as bands, pixels; NaN where there is no true value."""
        values = np.full((self.bands, len(places)), np.nan, np.float32)
        starts = np.searchsorted(places, np.arange(self.rows + 1) * self.columns)
        in_frame = places % (self.image.extent(0)[1].stop * self.columns)
        for index, pixels in self._frames():
            bands, rows = self.image.extent(index)
            part, block = slice(starts[rows.start], starts[rows.stop]), self.image.block(pixels)
            values[bands, part] = block.reshape(len(block), -1).take(in_frame[part], axis=1)
        if len(places) == self.rows * self.columns:
            self._whole = values
        return values

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The usable bands, and in those a sample of the pixels that have all of them."""
        values = self.gather(sample_places(self.rows * self.columns, self.bands, seed))
        bands, values = _complete_part(values)
        if values.shape[1] < 2:
            raise InputError(
                f"{self.cube.name} has no whole spectra: its values are NaN, clipped or missing."
            )
        return bands, values

    def project(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Computes directions @ (pixels - origin) in these bands; NaN for a pixel that lacks one of them."""
        directions, origin = directions.astype(np.float32), origin.astype(np.float32)[:, None]
        if self._whole is not None:
            return directions @ (self._whole[bands] - origin)
        project = {BAND_FRAMES: self._project_bands, LINE_FRAMES: self._project_lines}[self.image.frame_axes]
        return project(bands, directions, origin)

    def _project_lines(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        result = np.full((len(directions), self.rows, self.columns), np.nan, np.float32)
        for index, pixels in self._frames():
            result[:, index] = directions @ (pixels[bands] - origin)
        return result.reshape(len(directions), -1)

    def _project_bands(self, bands: np.ndarray, directions: np.ndarray, origin: np.ndarray) -> np.ndarray:
        result = np.zeros((len(directions), self.rows * self.columns), np.float32)
        waiting = np.empty((BANDS_AT_ONCE, result.shape[1]), np.float32)
        position, held = {band: place for place, band in enumerate(bands.tolist())}, []
        for index, pixels in self._frames():
            if index in position:
                place = position.pop(index)
                np.subtract(pixels.ravel(), origin[place], out=waiting[len(held)])
                held.append(place)
                if len(held) == BANDS_AT_ONCE or not position:
                    result += directions[:, held] @ waiting[: len(held)]
                    held = []
        if position:
            raise InputError(f"{self.cube.name} changed while it was read: try again once it is complete.")
        return result

    def _frames(self) -> Iterator[tuple[int, np.ndarray]]:
        cube, image = self.cube, self.cube.image.calibrated()
        halvers = [Downsample() for _ in range(self.halvings)]
        Chain(halvers, image, None)  # Starts each on the image that it gets.
        for frame in frames_to_unmix(cube):
            if self.progress:
                self.progress(frame.header.index + 1, image.frame_count, "Reading")
            ready = [frame] if frame.header.usable else []
            for halver in halvers:
                ready = [halved for each in ready for halved in halver.push(each)]
            for each in ready:
                yield each.header.index, to_absorbance(each.pixels) if self._absorbance else each.pixels


def _complete_part(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The well-covered bands of bands, pixels; and in those, the pixels without a gap."""
    finite = np.isfinite(values)
    bands = well_covered(np.count_nonzero(finite, axis=1))
    if finite.all():
        return bands, values
    return bands, values[bands].compress(finite[bands].all(axis=0) & bool(bands.size), axis=1)


def mixes_in_absorbance(cube: FrameSource, mixing: str | None) -> bool:
    """Whether the cube's components add up in absorbance.

    Absorbers add up in absorbance, and emitters in intensity. Fractions could be either.
    """
    if mixing not in (None, "absorbance", "linear"):
        raise InputError(f"`mixing=` is absorbance or linear, not '{mixing}'.")
    if mixing == "absorbance":
        check_absorbs(cube.image)
    if mixing or cube.image.mode:
        return mixing == "absorbance" if mixing else cube.image.mode != "fluorescence"
    cube = as_cube(cube)
    if cube.quantity != "as in the file":
        return False
    band = cube.band(len(cube) // 2)
    if np.count_nonzero(band > MOST_REFLECTANCE) < 0.01 * band.size and (band % 1 > 0).any():
        raise InputError(
            f"{cube.name} does not say what its values are. Give `mixing='absorbance'` for reflectance or "
            "transmittance, or `mixing='linear'` for fluorescence and for absorbance itself."
        )
    return False


def table_spectra(path: Path, cube: FrameSource) -> dict[str, np.ndarray]:
    """Reads a table's spectra, in the cube's bands.

    The first column holds wavelengths in nm, and each other a spectrum.
    """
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


def control_spectrum(control: FrameSource, cube: FrameSource, absorbance: bool = False) -> np.ndarray:
    """The control's mean spectrum, or the absorbance of that, in the cube's bands."""
    image = control.image.calibrated()
    everything = (slice(0, image.shape[1]), slice(0, image.shape[2])), np.ones(image.shape[1:], bool)
    (spectrum,) = region_statistics(image, lambda: frames_to_unmix(control), [everything]).means
    spectrum = to_absorbance(spectrum) if absorbance else spectrum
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
