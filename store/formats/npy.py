"""NumPy's .npy arrays, and .npz archives of them."""

import math
import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from .arrays import NamedArray, cube_among
from .source import ArraySource, Hints, mapped

ZIP_HEADER_BYTES = 30


def read(path: Path, hints: Hints) -> ArraySource:
    arrays = arrays_in(path)
    if path.suffix.lower() == ".npy":
        hints = replace(hints, variable=None)
    return cube_among(path, arrays, hints)


def arrays_in(path: Path) -> dict[str, NamedArray]:
    """Lists a file's arrays, reading only the headers.

    Arrays of objects are pickled, so they are left out.
    """
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            shape, by_column, dtype = _header(file)
            if dtype.hasobject:
                raise ValueError("it holds Python objects, not numbers")
            read = mapped(path, shape[::-1] if by_column else shape, dtype, file.tell())
        return {path.stem: NamedArray(shape, dtype, read, by_column=by_column)}
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        found = {entry.filename.removesuffix(".npy"): _member(path, archive, entry) for entry in entries}
    return {name: array for name, array in found.items() if array}


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0)(file)


def _member(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> NamedArray | None:
    with archive.open(entry) as file:
        shape, by_column, dtype = _header(file)
        start = file.tell()
    if dtype.hasobject or not shape:
        return None
    if start + math.prod(shape) * dtype.itemsize > entry.file_size:
        raise ValueError(f"{entry.filename} claims {' x '.join(map(str, shape))} values, and holds fewer")
    stored = shape[::-1] if by_column else shape
    if entry.compress_type != zipfile.ZIP_STORED:
        return NamedArray(shape, dtype, _Packed(path, entry, start, stored, dtype).read, by_column=by_column)
    with path.open("rb") as file:
        file.seek(entry.header_offset + ZIP_HEADER_BYTES - 4)
        start += entry.header_offset + ZIP_HEADER_BYTES + sum(struct.unpack("<HH", file.read(4)))
    return NamedArray(shape, dtype, mapped(path, stored, dtype, start), by_column=by_column)


class _Packed:
    """A compressed array, which can only be read from its start. It stays open between reads."""

    def __init__(
        self, path: Path, entry: zipfile.ZipInfo, start: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self._path, self._entry, self._start, self._shape, self._dtype = path, entry, start, shape, dtype
        self._file: IO[bytes] | None = None

    def read(self, index: tuple[Any, ...]) -> np.ndarray:
        return self._part(self._start, self._shape, index)

    def _part(self, start: int, shape: tuple[int, ...], index: tuple[Any, ...]) -> np.ndarray:
        step = math.prod(shape[1:]) * self._dtype.itemsize
        if len(shape) > 2 and isinstance(index[0], slice):
            places = range(shape[0])[index[0]]
            return np.stack([self._part(start + at * step, shape[1:], index[1:]) for at in places])
        if len(shape) > 2:
            return self._part(start + index[0] * step, shape[1:], index[1:])
        if self._file is None:
            with zipfile.ZipFile(self._path) as archive:
                self._file = archive.open(self._entry)
        self._file.seek(start)
        return (
            np.frombuffer(self._file.read(math.prod(shape) * self._dtype.itemsize), self._dtype)
            .reshape(shape)[index]
            .copy()
        )
