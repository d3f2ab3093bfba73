"""Another program's cube, as frames."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...protocols.data.cube import FrameSource, References
from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from ...protocols.frames import FIRST_CUBE, CubeIndex, Frame, FrameHeader
from .reorder import BandFile
from .source import ArraySource, check_size, reading

READ_BYTES = 32 << 20


class ForeignCube:
    """Another program's cube, as a source of frames.

    Gains and offsets are applied and no-data values are NaN. One thread at a time may read it.

    Bad bands are left out. With `all_bands` they keep their places, as frames that do not exist, as bands
    that were never taken always do.
    """

    def __init__(self, name: str, source: ArraySource, all_bands: bool = False) -> None:
        self.name, self.source = name, source
        self.references: References | None = None
        self.at = FIRST_CUBE
        self.reopen: Callable[[CubeIndex], FrameSource] | None = None
        """Opens the same file in the same way, at another time point, position and focal plane."""
        bands, rows, columns = map(source.size, "byx")
        _check(name, source)
        self.bad_bands = sorted({*source.bad_bands, *source.notes.empty_bands} & set(range(bands)))
        self._bad = {*self.bad_bands, *source.missing_bands}
        if len(self._bad) == bands:
            raise InputError(f"{name} has no band that was taken and is not marked as bad.")
        self.places = [band for band in range(bands) if all_bands or band not in self.bad_bands]
        """Each band's place in the file."""
        self._dtype = np.dtype("uint8" if source.dtype.kind == "b" else source.dtype.name)
        has_gaps = source.no_data or source.valid_range or not self._bad.isdisjoint(self.places)
        if has_gaps or source.gains or source.offsets:
            self._dtype = np.result_type(self._dtype, np.float32)
        self.image = ImageDescription(
            name="cube",
            mode=source.notes.counts_of or source.notes.calibrated,
            prepared=source.notes.prepared,
            declared=bool(source.notes.calibrated and not source.notes.prepared),
            bayer=source.notes.bayer,
            colour=source.notes.colour,
            shape=(len(self.places), rows, columns),
            dtype=self._dtype.name,
            wavelengths_nm=source.wavelengths_nm and tuple(source.wavelengths_nm[at] for at in self.places),
            widths_nm=source.widths_nm and tuple(source.widths_nm[at] for at in self.places),
            pixel_size_um=source.pixel_size_um,
            scale=source.scale if source.scale != 1 else source.notes.scale,
            saturation=source.notes.saturation,
        )

    def frames(self) -> Iterator[Frame]:
        self._check_chosen()
        index_of = {place: index for index, place in enumerate(self.places) if place not in self._bad}
        for place, pixels in enumerate(self._stored_bands()):
            if place in index_of:
                yield Frame(self.header(index_of[place]), self._corrected(pixels, place))

    def header(self, index: int) -> FrameHeader:
        wavelengths = self.image.wavelengths_nm
        exposures = self.source.notes.exposures_ms or self.source.exposures_ms
        if len(exposures) not in (1, self.source.size("b")):
            exposures = [None]
        return FrameHeader(
            number=index,
            acquisition=self.image.name,
            index=index,
            wavelength_nm=wavelengths[index] if wavelengths else None,
            exposure_ms=exposures[self.places[index] if len(exposures) > 1 else 0],
        )

    def band(self, index: int) -> np.ndarray:
        return self.frame(index).pixels

    def frame(self, index: int, rows: slice | None = None) -> Frame:
        if not 0 <= index < len(self.places):
            raise InputError(f"{self.name} has no band {index}: it has {len(self.places)}, from 0.")
        self._check_chosen()
        place, rows = self.places[index], rows or slice(0, self.image.shape[1])
        pixels = (
            self._read(b=slice(place, place + 1), y=rows)[0]
            if self._by_band
            else self._from_copy(place)[rows]
        )
        return Frame(
            self.header(index).replace(usable=place not in self._bad), self._corrected(pixels, place)
        )

    def spectrum(self, x: int, y: int) -> np.ndarray:
        self._check_chosen()
        stored = self.stored_spectrum(x, y)
        return np.concatenate([self._corrected(stored[at : at + 1], at) for at in self.places])

    def stored_spectrum(self, x: int, y: int) -> np.ndarray:
        """Reads a pixel's numbers as the file stores them, in all its bands."""
        _, rows, columns = self.image.shape
        if not (0 <= x < columns and 0 <= y < rows):
            raise InputError(f"Pixel {x},{y} is outside {self.name}, which is {columns} x {rows} pixels.")
        return self._read(y=slice(y, y + 1), x=slice(x, x + 1)).ravel()

    def _check_chosen(self) -> None:
        if self.source.unchosen:
            raise InputError(self.source.unchosen)

    def _corrected(self, stored: np.ndarray, place: int) -> np.ndarray:
        source = self.source
        pixels = stored.astype(self._dtype, order="C", copy=bool(source.gains or source.offsets))
        if source.gains:
            # Only a no-data value is large enough to overflow.
            with np.errstate(over="ignore"):
                pixels *= source.gains[place]
        if source.offsets:
            pixels += source.offsets[place]
        if place in self._bad:
            pixels[:] = np.nan
        if source.valid_range:
            pixels[(stored < source.valid_range[0]) | (stored > source.valid_range[1])] = np.nan
        for value in source.no_data:
            # A header gives the lowest or highest float32, a usual choice, to only a few digits.
            pixels[stored / np.float64(value) > 0.9999 if abs(value) > 1e38 else stored == value] = np.nan
        return pixels

    @property
    def _by_band(self) -> bool:
        return self.source.axes[self.source.strips] == "b"

    def _stored_bands(self) -> Iterator[np.ndarray]:
        if self._by_band:
            return (pixels for strip in self._strips() for pixels in strip)
        return map(self._from_copy, range(self.source.size("b")))

    def _from_copy(self, place: int) -> np.ndarray:
        pixels = self._copy.band(place)
        return pixels.T if self.source.axes[self.source.strips] == "x" else pixels

    @cached_property
    def _copy(self) -> BandFile:
        """Copies the cube in band order.

        Where each band is spread all over the file, the file is so read once rather than once a band.
        """
        across = self.source.axes[self.source.strips] == "x"
        strips = (strip.swapaxes(1, 2) if across else strip for strip in self._strips())
        return BandFile(tuple(map(self.source.size, "bxy" if across else "byx")), self.source.dtype, strips)

    def _strips(self) -> Iterator[np.ndarray]:
        source = self.source
        axis, count = source.axes[source.strips], source.shape[source.strips]
        step = max(1, READ_BYTES * count // (math.prod(source.shape) * source.dtype.itemsize))
        return (self._read(**{axis: slice(at, min(at + step, count))}) for at in range(0, count, step))

    def _read(self, **window: slice) -> np.ndarray:
        """Reads a window as bands, rows, columns."""
        source = self.source
        with reading(self.name, "a cube"):
            block = source.read(tuple(window.get(axis, slice(0, source.size(axis))) for axis in source.axes))
        return block.transpose([source.axes.index(axis) for axis in "byx"])


def _check(name: str, source: ArraySource) -> None:
    bands, rows, columns = map(source.size, "byx")
    check_size(name, bands, rows, columns, source.dtype.itemsize)
    if source.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {source.dtype}, not whole or real numbers.")
    if source.wavelengths_nm and len(source.wavelengths_nm) != bands:
        raise InputError(
            f"{name} has {len(source.wavelengths_nm)} wavelengths for {bands} bands: "
            "give one for each band with `wavelengths=`."
        )
