"""TIVITA's SpecCube.dat: width, height and bands, then reflectance; big-endian, the last row first."""

import math
import struct
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from .source import ArraySource, Hints, Notes, Window, check_size, choose, mapped

HEADER = struct.Struct(">3i")
# The file gives no wavelengths: every camera has these.
WAVELENGTHS_NM = tuple(500.0 + 5 * band for band in range(100))


def recognises(path: Path) -> bool:
    """Recognises a TIVITA cube by its name; or, if it was renamed, by a header that gives its length."""
    if path.is_dir():
        return bool(_cubes_in(path))
    if path.suffix.lower() != ".dat":
        return False
    return "speccube" in path.name.lower() or _length(_shape(path)) == path.stat().st_size


def files_read(path: Path) -> list[Path]:
    return list(_cubes_in(path).values()) if path.is_dir() else [path]


def read(path: Path, hints: Hints) -> ArraySource:
    if path.is_dir():
        path = path / choose(path, list(_cubes_in(path)), hints.variable, "file")
    columns, rows, bands = shape = _shape(path)
    check_size(path, bands, rows, columns, 4)
    if (size := path.stat().st_size) != _length(shape):
        raise InputError(
            f"{path} has {size:,} bytes, but its header describes {_length(shape):,}: copy it again."
        )
    stored = mapped(path, shape, np.dtype(">f4"), HEADER.size)

    def read_pixels(window: Window) -> np.ndarray:
        across, down, spectral = window
        return stored((across, slice(rows - down.stop, rows - down.start), spectral))[:, ::-1].astype("f4")

    wavelengths = WAVELENGTHS_NM if bands == len(WAVELENGTHS_NM) else None
    notes = Notes(calibrated="reflectance")
    return ArraySource(shape, "xyb", np.dtype("f4"), read_pixels, wavelengths_nm=wavelengths, notes=notes)


def _cubes_in(folder: Path) -> dict[str, Path]:
    return {
        file.name: file for file in sorted(folder.glob("[!.]*")) if file.name.lower().endswith("speccube.dat")
    }


def _shape(path: Path) -> tuple[int, int, int]:
    with path.open("rb") as file:
        return HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size, b"\0"))


def _length(shape: tuple[int, ...]) -> int:
    return HEADER.size + 4 * math.prod(shape)
