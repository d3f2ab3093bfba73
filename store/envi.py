"""ENVI cubes: a text header beside a flat data file."""

import codecs
import contextlib
import math
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..protocols.errors import BandloomError, InputError
from ..protocols.frames import Frame, FrameHeader
from ..protocols.image import ImageDescription
from .rasters import open_raster

DATA_ENDINGS = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".cube", ".envi")
READ_BYTES = 32 << 20
MAX_HEADER_BYTES = 10_000_000
# At a line this long GDAL silently stops reading, and would miss a byte order further down.
MAX_LINE_BYTES = 10_000
NM_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1.0),
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"), 1e3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e6),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e7),
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
    "angstrom": 0.1,
}


class EnviCube:
    """Opened by its header or by its data file. One thread at a time may read it."""

    references = None

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        by_header = path.suffix.lower() == ".hdr"
        self._data = _data_file(path) if by_header else path
        headers = [path] if by_header else _siblings(path, {f"{path.stem}.hdr", f"{path.name}.hdr"})
        if not headers:
            raise InputError(f"{path} is not a Bandloom scan, and has no ENVI header ({path.stem}.hdr).")
        for header in headers:
            _check_text(header)
        with self._open() as dataset:
            header = next(Path(file) for file in dataset.files if file.lower().endswith(".hdr"))
            fields = {key.lower(): value.strip() for key, value in dataset.tags(ns="ENVI").items()}
            shape, dtype = (dataset.count, *dataset.shape), dataset.dtypes[0]
        if by_header and not header.samefile(path):
            raise InputError(f"{self._data} has two headers, {path.name} and {header.name}: move one away.")
        self._check_layout(header, fields, shape, dtype)
        self._by_pixel = fields.get("interleave", "").lower() == "bip"
        self.image = ImageDescription(
            name="cube",
            shape=shape,
            dtype=dtype,
            wavelengths_nm=_wavelengths_nm(header, fields, shape[0]),
            scale=_scale(header, fields),
        )

    def frames(self) -> Iterator[Frame]:
        wavelengths = self.image.wavelengths_nm
        bands = (pixels.copy() for batch in self._batches(axis=0) for pixels in self._read(batch))
        for index, pixels in enumerate(bands):
            header = FrameHeader(
                number=index,
                acquisition=self.image.name,
                index=index,
                wavelength_nm=wavelengths[index] if wavelengths else None,
            )
            yield Frame(header, pixels)

    def band(self, index: int) -> np.ndarray:
        if not 0 <= index < self.image.shape[0]:
            raise InputError(f"{self.name} has no band {index}: it has {self.image.shape[0]}, from 0.")
        return self._read(range(index, index + 1))[0]

    def spectrum(self, x: int, y: int) -> np.ndarray:
        _, rows, columns = self.image.shape
        if not (0 <= x < columns and 0 <= y < rows):
            raise InputError(f"Pixel {x},{y} is outside {self.name}, which is {columns} x {rows} pixels.")
        with self._open() as dataset:
            return dataset.read(window=((y, y + 1), (x, x + 1))).ravel()

    def _open(self, **settings: str) -> contextlib.AbstractContextManager[Any]:
        return open_raster(self._data, ["ENVI"], "an ENVI cube", RAW_CHECK_FILE_SIZE="NO", **settings)

    def _check_layout(self, header: Path, fields: dict[str, str], shape: tuple[int, ...], dtype: str) -> None:
        """Refuses what GDAL would fill in with a guess, or with zeros."""
        file_type = fields.get("file_type", "")
        if file_type and not file_type.lower().startswith(("envi", "other")):
            raise InputError(f"{header} has file type '{file_type}': save the cube as ENVI Standard.")
        if shape[0] > 1 and fields.get("interleave", "").lower() not in ("bsq", "bil", "bip"):
            raise InputError(f"{header} does not give its interleave as bsq, bil or bip: add it.")
        if "data_type" not in fields or "complex" in dtype:
            raise InputError(f"{header} must give a data type of whole or real numbers.")
        offset = sum(_numbers(header, fields, "header_offset"))
        needed, size = int(offset) + math.prod(shape) * np.dtype(dtype).itemsize, self._data.stat().st_size
        if size < needed:
            raise InputError(
                f"{self._data} is too short: it has {size:,} bytes, and {header.name} describes {needed:,}. "
                "Copy it again, or correct the header."
            )

    def _read(self, bands: range) -> np.ndarray:
        # The file is closed between reads: GDAL's settings must not stay in force while the caller runs.
        if not self._by_pixel:
            with self._open(GDAL_ONE_BIG_READ="YES") as dataset:
                return dataset.read([band + 1 for band in bands])
        batch = np.empty((len(bands), *self.image.frame_shape), self.image.dtype)
        self._reordered.seek(bands.start * batch[0].nbytes)
        self._reordered.readinto(batch)
        return batch

    @cached_property
    def _reordered(self) -> Any:
        """Each band of a BIP file is spread all over it, so it is copied once, in band order."""
        _, rows, columns = self.image.shape
        try:
            scratch = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, scratch.close)
            with self._open() as dataset:
                for strip in self._batches(axis=1):
                    window = ((strip.start, strip.stop), (0, columns))
                    for band, pixels in enumerate(dataset.read(window=window)):
                        scratch.seek((band * rows + strip.start) * pixels[0].nbytes)
                        scratch.write(pixels)
            scratch.flush()
        except OSError as error:
            raise BandloomError(
                f"{self.name} needs room for a copy in {tempfile.gettempdir()}: {error.strerror}."
            ) from None
        return scratch

    def _batches(self, axis: int) -> Iterator[range]:
        count = self.image.shape[axis]
        total_bytes = math.prod(self.image.shape) * np.dtype(self.image.dtype).itemsize
        step = max(1, READ_BYTES * count // total_bytes)
        return (range(start, min(start + step, count)) for start in range(0, count, step))


def _siblings(path: Path, names: set[str]) -> list[Path]:
    names = {name.lower() for name in names}
    return sorted(file for file in path.parent.iterdir() if file.name.lower() in names and file.is_file())


def _check_text(header: Path) -> None:
    try:
        with header.open("rb") as file:
            text = file.read(MAX_HEADER_BYTES + 1)
    except OSError as error:
        raise InputError(f"{header} cannot be read: {error.strerror}.") from None
    if text.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{header} starts with a byte-order mark: save it as UTF-8 without one.")
    if text[:4].upper() != b"ENVI":
        raise InputError(f"{header} is not an ENVI header: it does not start with the word ENVI.")
    if len(text) > MAX_HEADER_BYTES:
        raise InputError(f"{header} is larger than the {MAX_HEADER_BYTES:,} bytes that a header may have.")
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) >= MAX_LINE_BYTES:
            raise InputError(
                f"{header}: line {number} has {MAX_LINE_BYTES:,} characters or more: break it after commas."
            )


def _data_file(header: Path) -> Path:
    found = _siblings(header, {header.stem + ending for ending in DATA_ENDINGS})
    if not found:
        raise InputError(
            f"{header} has no data file beside it, such as {header.stem}.img or .raw: "
            "copy it there, or give the data file's own path."
        )
    if len(found) > 1:
        names = " and ".join(file.name for file in found)
        raise InputError(f"{header} could describe {names}: give the data file's own path.")
    return found[0]


def _numbers(header: Path, fields: dict[str, str], key: str) -> list[float]:
    with contextlib.suppress(ValueError):
        numbers = [float(word) for word in fields.get(key, "").strip("{}").replace(",", " ").split()]
        if all(map(math.isfinite, numbers)):
            return numbers
    raise InputError(f"{header}: '{key.replace('_', ' ')}' must hold only numbers.")


def _scale(header: Path, fields: dict[str, str]) -> float:
    factors = _numbers(header, fields, "reflectance_scale_factor") or [1.0]
    if len(factors) > 1 or factors[0] <= 0:
        raise InputError(f"{header}: 'reflectance scale factor' must be one number above 0.")
    return 1 / factors[0]


def _wavelengths_nm(header: Path, fields: dict[str, str], bands: int) -> tuple[float, ...] | None:
    values = _numbers(header, fields, "wavelength") or _numbers(header, fields, "wavelengths")
    if not values or min(values) <= 0:
        return None
    if len(values) != bands:
        raise InputError(f"{header} lists {len(values)} wavelengths for {bands} bands: correct the header.")
    unit = fields.get("wavelength_units", "").strip("{} ").casefold().removesuffix("s")
    if unit in ("wavenumber", "cm-1"):
        return tuple(round(1e7 / value, 6) for value in values)
    factor = _evident_factor(values) if unit in ("", "unknown") else NM_PER_UNIT.get(unit)
    return None if factor is None else tuple(round(value * factor, 6) for value in values)


def _evident_factor(values: list[float]) -> float | None:
    """Numbers without a unit count only if they span a camera's range, in nm or in micrometres.

    Others may be band numbers, or an infrared instrument's wavenumbers.
    """
    for factor in (1.0, 1e3):
        if 180 <= min(values) * factor <= 1300 and max(values) * factor <= 2600:
            return factor
    return None
