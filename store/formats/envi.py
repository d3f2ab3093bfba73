"""ENVI cubes, and ESRI's older kin: a text header beside a flat data file. GDAL reads both."""

import contextlib
import io
import math
import re
import urllib.parse
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..files import read_text
from .envi_camera import camera_gain, exposures_ms
from .rasters import open_raster, read_window
from .source import ArraySource, Export, Hints, Notes, Window, check_length
from .wavelengths import MAX_BANDS, agreed, from_names, to_nm

DATA_ENDINGS = (
    "",
    ".img",
    ".dat",
    ".raw",
    ".bin",
    ".bsq",
    ".bil",
    ".bip",
    ".cube",
    ".envi",
    ".spec",
    ".hyspex",
)
ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
MAX_HEADER_BYTES = 10 << 20
# What writers fill a last block with, or end a file with; and how much of it is looked at.
PADDING, PADDING_READ = b"\0 \r\n\x1a", 1 << 20
# GDAL silently stops reading a header at a line of 10,000 characters.
LONG_LINE = re.compile(r"^.{9000,}$", re.MULTILINE)
NO_DATA_KEY = re.compile(r"(no_?data|_?fill|missing|(data_)?ignore)(_?value)?")
UM_PER_UNIT = {"meters": 1e6, "millimeters": 1e3, "micrometers": 1.0}


def read(path: Path, hints: Hints) -> ArraySource:
    """Opens an ENVI cube by its header or by its data file."""
    header, data = files_read(path)
    text = read_text(header, MAX_HEADER_BYTES).lstrip()
    is_envi = text[:4].upper() == "ENVI"
    if not is_envi and not re.search(r"^ncols\s", text, re.IGNORECASE | re.MULTILINE):
        raise InputError(f"{header} is not an ENVI header: it does not start with the word ENVI.")
    tidied = _for_gdal(text)

    def serve(name: str, mode: str = "rb") -> Any:
        if name not in ("cube.hdr", "cube.bil"):
            raise FileNotFoundError(name)
        return io.BytesIO(tidied) if name == "cube.hdr" else data.open("rb")

    def opened() -> contextlib.AbstractContextManager[Any]:
        return open_raster(
            header,
            ["ENVI" if is_envi else "EHdr"],
            "an ENVI cube",
            served=("cube.bil", serve),
            RAW_CHECK_FILE_SIZE="NO",
            GDAL_MAX_BAND_COUNT=MAX_BANDS,
            GDAL_DISABLE_READDIR_ON_OPEN="TRUE",
        )

    def read_pixels(window: Window) -> np.ndarray:
        # The file is closed between reads: GDAL's settings must not stay in force while the caller runs.
        with opened() as dataset:
            return read_window(dataset, window, by_pixel=interleave == "bip")

    try:
        with opened() as dataset:
            tags = dataset.tags(ns="ENVI") if is_envi else _esri_tags(text)
            shape, dtype = (dataset.count, *dataset.shape), np.dtype(dataset.dtypes[0])
            no_data = dataset.nodata
    except InputError as error:
        sizes = ", ".join(re.findall(r"(?im)^ *((?:samples|lines|bands) *=.{0,20})", text)[:3]) or "no size"
        raise InputError(
            f"{str(error).rstrip('.')}. It gives {sizes}, and {data.name} has {data.stat().st_size:,} bytes: "
            "correct the header."
        ) from None
    fields = _Fields(header, tags, shape[0])
    interleave = fields.text("interleave").lower()
    if is_envi:
        fields.check_layout(interleave, dtype)
    around_lines = sum(fields.numbers("major_frame_offsets")) * shape[1]
    needed = int((fields.number("header_offset") or 0) + around_lines) + math.prod(shape) * dtype.itemsize
    check_length(data, needed, header.name)
    _check_surplus(header, data, needed, shape, dtype.itemsize)
    return ArraySource(
        shape,
        "byx",
        dtype,
        read_pixels,
        strips=1 if interleave == "bip" else 0,
        wavelengths_nm=hints.wavelengths_nm or fields.wavelengths_nm(hints.unit),
        widths_nm=None if hints.wavelengths_nm else fields.widths_nm(hints.unit),
        pixel_size_um=fields.pixel_size_um(),
        scale=fields.scale(),
        no_data=[
            value
            for value in dict.fromkeys((no_data, *fields.no_data()))
            if value is not None and not math.isnan(value)
        ],
        bad_bands=[band for band, good in enumerate(fields.by_band("bbl")) if not good],
        gains=fields.by_band("data_reflectance_gain_values", 1) or fields.by_band("data_gain_values", 1),
        offsets=fields.by_band("data_reflectance_offset_values", 0)
        if fields.by_band("data_reflectance_gain_values", 1)
        else fields.by_band("data_offset_values", 0),
        exposures_ms=exposures_ms(header, text, shape[0]),
        camera_gain=camera_gain(text),
        notes=Notes.model_validate_json(urllib.parse.unquote(fields.text("bandloom")))
        if fields.text("bandloom")
        else Notes(calibrated="reflectance" if fields.is_reflectance() else None),
    )


def class_names(path: Path) -> list[str]:
    """Reads the class names of a classification, for its values from 0."""
    text = re.sub(r"(?m)^\s*;.*", "", read_text(files_read(path)[0], MAX_HEADER_BYTES))
    found = re.search(r"(?im)^\s*class\s+names\s*=\s*(?:\{([^}]*)\}|(.*))", text)
    listed = (found[1] or found[2] or "").strip().rstrip(",") if found else ""
    return [" ".join(name.split()) for name in listed.split(",")] if listed else []


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".hdr" or bool(_headers(path))


def files_read(path: Path) -> list[Path]:
    """Lists the files that are read: the header, then the data."""
    return [path, _data_file(path)] if path.suffix.lower() == ".hdr" else [_headers(path)[0], path]


def _check_surplus(header: Path, data: Path, needed: int, shape: tuple[int, ...], itemsize: int) -> None:
    """Refuses a data file that holds more than its header describes.

    A header that describes too little gives a cube that is sheared or cut, yet may look right.
    """
    size = data.stat().st_size
    with data.open("rb") as file:
        file.seek(needed - itemsize)
        last, rest = file.read(itemsize), file.read(PADDING_READ)
    # Where the pixels end in zeros anyway, more zeros may be another band, line or sample.
    fits_another = any((size - needed) * count % (math.prod(shape) * itemsize) == 0 for count in shape)
    if rest.strip(PADDING) or (rest and fits_another and not any(last)):
        raise InputError(
            f"{data} is too long: it has {size:,} bytes, and {header.name} describes {needed:,}. Correct its "
            "samples, lines, bands, data type or header offset; or, if the rest is not pixels, cut it off."
        )


def _for_gdal(text: str) -> bytes:
    def broken(line: re.Match[str]) -> str:
        # Only what is in braces may run over several lines; GDAL joins them again.
        key, _, value = line[0].partition("=")
        braced = f"{key}= {{{value.strip()}}}" if value and "{" not in value[:4] else line[0]
        return re.sub(r"(.{0,4000},|.{4000})", "\\1\n", braced)

    text = re.sub(r"(?m)^ *;.*\n?|^ +", "", re.sub(r"[^\S\n]+", " ", text))
    # GDAL drops a value that holds an equals sign, and joins lines with nothing between them.
    text = re.sub(r"(?i),\s*units *=", ", units ", text)
    text = re.sub(r"\{[^{}]*\}", lambda listed: re.sub(r"(?<=\d)\n(?=\d)", ",\n", listed[0]), text)
    return LONG_LINE.sub(broken, text).encode() + b"\n"


def _esri_tags(text: str) -> dict[str, str]:
    patterns = {
        "wavelength": r"wavelengths\s([\d.\s]+)",
        "interleave": r"layout +(\w+)",
        "no_data": r"nodata(?:_value)? +(\S+)",
        "header_offset": r"skipbytes +(\d+)",
    }
    found = {
        key: re.search(f"^{pattern}", text, re.IGNORECASE | re.MULTILINE) for key, pattern in patterns.items()
    }
    return {key: match[1] for key, match in found.items() if match}


class _Fields:
    def __init__(self, header: Path, tags: dict[str, str], bands: int) -> None:
        self._header, self._bands = header, bands
        self._tags = {key.lower(): value for key, value in tags.items()}

    def text(self, key: str) -> str:
        return self._tags.get(key, "").strip("{} ")

    def numbers(self, key: str) -> list[float]:
        with contextlib.suppress(ValueError):
            numbers = [float(word) for word in self.text(key).replace(",", " ").split()]
            if all(map(math.isfinite, numbers)):
                return numbers
        raise self._fault(key, "must hold only numbers")

    def number(self, key: str) -> float | None:
        numbers = self.numbers(key)
        if len(numbers) > 1:
            raise self._fault(key, "must be one number, with a decimal point rather than a comma")
        return numbers[0] if numbers else None

    def by_band(self, key: str, neutral: float | None = None) -> list[float]:
        numbers = self.numbers(key)
        if numbers and len(numbers) != self._bands:
            raise self._fault(key, f"lists {len(numbers)} values for {self._bands} bands")
        return [] if set(numbers) == {neutral} else numbers

    def scale(self) -> float:
        factor = self.number("reflectance_scale_factor")
        if factor is not None and factor <= 0:
            raise self._fault("reflectance_scale_factor", "must be above 0")
        return 1 / (factor or 1)

    def wavelengths_nm(self, unit: str | None) -> tuple[float, ...] | None:
        values = self.numbers("wavelength") or self.numbers("wavelengths")
        named = from_names(self.text("band_names").split(","))
        if not values:
            return named
        stated = to_nm(values, unit or self.text("wavelength_units"))
        contradicted = (
            stated and named and not unit and len(stated) == len(named) and not agreed(stated, named)
        )
        return None if contradicted else stated

    def widths_nm(self, unit: str | None) -> tuple[float, ...] | None:
        """Gives the bands' widths in nm; the header has them in the wavelengths' unit.

        No pixel rests on them, so a faulty list is passed over.
        """
        with suppress(InputError):
            widths, centres = self.by_band("fwhm"), self.numbers("wavelength")
            nm = self.wavelengths_nm(unit)
            if nm and len(widths) == len(centres) == len(nm) and all(0 < each < math.inf for each in widths):
                return tuple(round(a * b / c, 6) for a, b, c in zip(widths, nm, centres, strict=True))
        return None

    def no_data(self) -> list[float]:
        keys = (key for key in self._tags if NO_DATA_KEY.fullmatch(key))
        stated = (self.number(key) for key in keys if self.text(key).lower() not in ("nan", "none"))
        return [value for value in stated if value is not None]

    def is_reflectance(self) -> bool:
        if flag := self.text("reflectance_data").lower():
            return flag in ("1", "true", "yes")
        # Resonon gives raw counts their sensor's full scale as the factor.
        factor = self.number("reflectance_scale_factor")
        return bool(
            (factor and (factor == 1 or math.log2(factor + 1) % 1))
            or self.text("data_reflectance_gain_values")
            or any(self.text(key).lower() == "reflectance" for key in ("data_units", "units"))
            or self._header.name.startswith("REFLECTANCE_")
        )

    def pixel_size_um(self) -> tuple[float, float] | None:
        found = re.fullmatch(r"([\d.e+-]+) *, *([\d.e+-]+) *, *units +(\w+)", self.text("pixel_size").lower())
        if not found or found[3] not in UM_PER_UNIT:
            return None
        x, y = (round(float(found[axis]) * UM_PER_UNIT[found[3]], 9) for axis in (1, 2))
        return (y, x) if min(x, y) > 0 else None

    def check_layout(self, interleave: str, dtype: np.dtype) -> None:
        """Refuses what GDAL would fill in with a guess."""
        if not (self.text("file_type") or "envi").lower().startswith(("envi", "other")):
            raise InputError(
                f"{self._header} has file type '{self.text('file_type')}': save the cube as ENVI Standard."
            )
        if self._bands > 1 and interleave not in ("bsq", "bil", "bip"):
            raise self._fault("interleave", "must be bsq, bil or bip")
        if not self.text("data_type"):
            raise self._fault("data_type", "is missing")
        if dtype.itemsize > 1 and self.text("byte_order") not in ("", "0", "1"):
            raise self._fault("byte_order", "must be 0 or 1")

    def _fault(self, key: str, problem: str) -> InputError:
        return InputError(f"{self._header}: '{key.replace('_', ' ')}' {problem}.")


def _siblings(path: Path, names: set[str]) -> list[Path]:
    names = {name.lower() for name in names}
    return sorted(file for file in path.parent.iterdir() if file.name.lower() in names and file.is_file())


def _headers(data: Path) -> list[Path]:
    return _siblings(data, {f"{data.name}.hdr"}) or _siblings(data, {f"{data.stem}.hdr"})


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


def write(cube: Export, header: Path, data: Path) -> None:
    image, notes = cube.image, cube.notes
    dtype = cube.storable(ENVI_TYPES)
    with data.open("wb") as file:
        for band in cube.bands():
            file.write(band.astype(dtype, copy=False).data)
    count, rows, columns = image.shape
    empty, size = set(notes.empty_bands), image.pixel_size_um
    fields = {
        "description": f"{{Written by Bandloom{f': {notes.values}' if notes.values else ''}}}",
        "samples": columns,
        "lines": rows,
        "bands": count,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": ENVI_TYPES[dtype.str[1:]],
        "interleave": "bsq",
        "byte order": 0,
        "reflectance scale factor": f"{1 / image.scale:.15g}" if image.scale != 1 else None,
        "pixel size": size and f"{{{size[1] / 1e6!r}, {size[0] / 1e6!r}, units=Meters}}",
        "wavelength units": image.wavelengths_nm and "Nanometers",
        "wavelength": image.wavelengths_nm and _listed(image.wavelengths_nm),
        "fwhm": _listed(image.widths_nm) if image.widths_nm and all(image.widths_nm) else None,
        "bbl": _listed(int(band not in empty) for band in range(count)) if empty else None,
        # Quoted, so that no text of a user's can end the field.
        "bandloom": _listed(urllib.parse.quote(notes.as_json(), safe='":,[] ').split(",")),
    }
    lines = (f"{key} = {value}\n" for key, value in fields.items() if value is not None)
    header.write_text("ENVI\n" + "".join(lines), encoding="ascii")


def _listed(values: Iterable[Any]) -> str:
    return "{\n" + ",\n".join(map(str, values)) + "}"


def files_written(path: Path) -> list[Path]:
    """Lists the files that are written: the header, then the data."""
    if path.suffix.lower() != ".hdr":
        return [path.with_suffix(".hdr"), path]
    is_data = Path(path.stem).suffix.lower() in (".img", ".dat", ".raw", ".bsq", ".envi")
    return [path, path.with_suffix("" if is_data else ".img")]
