"""MATLAB's .mat files."""

import math
import re
import struct
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from .source import ArraySource, Export, Hints, Notes, Window, choose, settle_axes
from .wavelengths import MAX_BANDS, to_nm

WAVELENGTH_NAMES = re.compile(r"wav.*|wl.*|wvl.*|lambdas?|bands?|band_?cent.*", re.IGNORECASE)
# A MATLAB array's class, and the type of its data.
MATLAB_TYPES = {
    "f8": (6, 9), "f4": (7, 7), "i1": (8, 1), "u1": (9, 2), "i2": (10, 3),
    "u2": (11, 4), "i4": (12, 5), "u4": (13, 6), "i8": (14, 12), "u8": (15, 13),
}  # fmt: skip
# MATLAB reads no larger variable from a file older than version 7.3.
LARGEST_OLD_MATLAB = 2**31 - 1024
NUMERIC = re.compile(r"double|single|u?int\d+")


def read(path: Path, hints: Hints) -> ArraySource:
    file = _MatlabFile(path)
    shapes = file.shapes
    # The unmixing literature keeps one spectrum a column, with the image's size beside it.
    size = [int(file.load(name).item()) for name in ("nRow", "nCol") if shapes.get(name) == (1, 1)]
    flat = {
        name
        for name, shape in shapes.items()
        if len(size) == len(shape) == 2 and shape[0] > 1 and shape[1] == size[0] * size[1]
    }
    notes = Notes.model_validate_json(file.text("bandloom")) if "bandloom" in file.names else None
    cubes = [name for name, shape in shapes.items() if len(shape) == 3 or name in flat]
    name = choose(path, cubes, hints.variable, "variable")
    shape = shapes[name]
    wavelengths = hints.wavelengths_nm or _wavelengths_nm(file, shape, hints.unit)
    if name in flat:
        source = file.source(name, (shape[0], *size), "byx")
    else:
        source = file.source(
            name, shape, settle_axes(path, shape, hints, wavelengths, "yxb" if notes else None)
        )
    source.wavelengths_nm, source.notes = wavelengths, notes or Notes()
    if shapes.get("pixel_size_um") == (1, 2):
        source.pixel_size_um = tuple(file.load("pixel_size_um").ravel().tolist())
    return source


def _wavelengths_nm(file: "_MatlabFile", cube: tuple[int, ...], unit: str | None) -> tuple[float, ...] | None:
    found = {
        name: wavelengths
        for name, shape in file.shapes.items()
        if WAVELENGTH_NAMES.fullmatch(name) and sorted(shape)[:-1] == [1] and max(shape) in cube
        if max(shape) <= MAX_BANDS
        if (wavelengths := to_nm(file.load(name).ravel(), unit or _unit_in(name)))
    }
    if len(set(found.values())) > 1:
        raise InputError(f"{file.path} has differing wavelengths in {', '.join(found)}: give `wavelengths=`.")
    return next(iter(found.values()), None)


def _unit_in(name: str) -> str | None:
    return "cm-1" if "number" in name.lower() else "nm" if name.endswith("_nm") else None


class _MatlabFile:
    """Version 7.3 is HDF5, and is read piece by piece; of older files a variable can only be read whole."""

    def __init__(self, path: Path) -> None:
        import h5py

        self.path = path
        self._hdf5: Any = h5py.File(path) if h5py.is_hdf5(path) else None
        if self._hdf5 is None:
            from scipy.io import whosmat

            listed = whosmat(path)
        else:
            listed = [
                (name, item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode())
                for name in self._hdf5
                if isinstance(self._hdf5.get(name, getlink=True), h5py.HardLink)
                if isinstance(item := self._hdf5[name], h5py.Dataset)
                and not (item.external or item.is_virtual)
            ]
        self.names = {name for name, _, _ in listed}
        self._classes = {name: kind for name, _, kind in listed}
        self.shapes = {name: tuple(shape) for name, shape, kind in listed if NUMERIC.fullmatch(kind)}

    def load(self, name: str) -> np.ndarray:
        if self._hdf5 is not None:
            return self._hdf5[name][()].T
        from scipy.io import loadmat

        return loadmat(self.path, variable_names=[name])[name]

    def text(self, name: str) -> str:
        stored = self.load(name).ravel()
        return str(stored[0]) if self._hdf5 is None else "".join(map(chr, stored))

    def source(self, name: str, shape: tuple[int, ...], axes: str) -> ArraySource:
        """MATLAB's first axis varies fastest, so the axes are stored in reverse."""
        dtype = np.dtype(self._classes[name]) if self._hdf5 is None else self._hdf5[name].dtype
        if self._hdf5 is not None and len(self.shapes[name]) == 3:
            return ArraySource(shape[::-1], axes[::-1], dtype, self._hdf5[name].__getitem__)
        whole: Callable[[], np.ndarray] = cache(lambda: self.load(name).T.reshape(shape[::-1]))

        def read(window: Window) -> np.ndarray:
            return whole()[window].astype(dtype, casting="same_kind")

        return ArraySource(shape[::-1], axes[::-1], dtype, read, strips=axes[::-1].index("b"))


def write(cube: Export, path: Path) -> None:
    """Rows x columns x bands, named `cube`, or `raw_counts`. Version 7.3 only where the size needs it."""
    image, notes = cube.image, cube.notes
    dtype = cube.storable(MATLAB_TYPES)
    planes = (np.ascontiguousarray(band.T, dtype) for band in cube.bands())
    write_version = (
        _write_matlab_5 if math.prod(image.shape) * dtype.itemsize <= LARGEST_OLD_MATLAB else _write_matlab_73
    )
    write_version(path, image.replace(dtype=dtype.name), planes, notes)


def _matlab_name(notes: Notes) -> str:
    return "raw_counts" if notes.counts_of else "cube"


def _matlab_extras(image: ImageDescription, notes: Notes) -> dict[str, Any]:
    numbers = {"wavelengths": image.wavelengths_nm, "pixel_size_um": image.pixel_size_um}
    return {name: np.array([each], float) for name, each in numbers.items() if each} | {
        "bandloom": notes.as_json()
    }


def _write_matlab_5(path: Path, image: ImageDescription, planes: Iterator[np.ndarray], notes: Notes) -> None:
    from scipy.io import savemat

    def element(kind: int, data: bytes) -> bytes:
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    dtype, name = np.dtype(image.dtype), _matlab_name(notes)
    # scipy would need the whole cube in memory twice, so it writes all but the cube's own element.
    (array_class, data_type), size = MATLAB_TYPES[dtype.str[1:]], math.prod(image.shape) * dtype.itemsize
    head = element(6, struct.pack("<II", array_class, 0))
    head += element(5, struct.pack("<3i", *image.shape[1:], image.shape[0])) + element(1, name.encode())
    head += struct.pack("<II", data_type, size)
    with path.open("wb") as file:
        # scipy's own header would hold the time and the platform.
        file.write(_matlab_header("5.0 MAT-file, Created by Bandloom", version=1))
        file.write(struct.pack("<II", 14, len(head) + size + -size % 8) + head)
        file.writelines(plane.data for plane in planes)
        file.write(bytes(-size % 8))
        savemat(file, _matlab_extras(image, notes))


def _write_matlab_73(path: Path, image: ImageDescription, planes: Iterator[np.ndarray], notes: Notes) -> None:
    import h5py

    (bands, rows, columns), dtype = image.shape, np.dtype(image.dtype)
    with h5py.File(path, "w", userblock_size=512) as file:
        cube = file.create_dataset(_matlab_name(notes), (bands, columns, rows), dtype)
        cube.attrs["MATLAB_class"] = np.bytes_(
            {"f4": "single", "f8": "double"}.get(dtype.str[1:], dtype.name)
        )
        for index, plane in enumerate(planes):
            cube[index] = plane
        for key, value in _matlab_extras(image, notes).items():
            is_text = isinstance(value, str)
            data = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None] if is_text else value.T
            attributes = file.create_dataset(key, data=data).attrs
            attributes["MATLAB_class"] = np.bytes_("char" if is_text else "double")
            attributes.update({"MATLAB_int_decode": np.int32(2)} if is_text else {})
    with path.open("r+b") as file:
        file.write(_matlab_header("7.3 MAT-file, Created by Bandloom, HDF5 schema 1.00 .", version=2))


def _matlab_header(text: str, version: int) -> bytes:
    return f"MATLAB {text}".encode().ljust(116) + bytes(9) + bytes([version]) + b"IM"
