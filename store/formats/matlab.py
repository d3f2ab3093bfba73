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
from .arrays import wavelengths_beside
from .axes import Selection, select, settle_axes
from .hdf5 import datasets_in
from .source import ArraySource, Export, Hints, Notes, choose

# A MATLAB array's class, and the type of its data.
MATLAB_TYPES = {
    "f8": (6, 9), "f4": (7, 7), "i1": (8, 1), "u1": (9, 2), "i2": (10, 3),
    "u2": (11, 4), "i4": (12, 5), "u4": (13, 6), "i8": (14, 12), "u8": (15, 13),
}  # fmt: skip
# MATLAB reads no larger variable from a file older than version 7.3.
LARGEST_OLD_MATLAB = 2**31 - 1024
NUMERIC = re.compile(r"double|single|logical|(u?int|float)\d+")


def read(path: Path, hints: Hints) -> ArraySource:
    file = MatlabFile(path)
    shapes = file.shapes
    # The unmixing literature keeps one spectrum a column, with the image's size beside it.
    size = [int(file.load(name).item()) for name in ("nRow", "nCol") if shapes.get(name) == (1, 1)]
    flat = {
        name
        for name, shape in shapes.items()
        if len(size) == len(shape) == 2 and shape[0] > 1 and shape[1] == size[0] * size[1]
    }
    notes = Notes.model_validate_json(file.text("bandloom")) if "bandloom" in file.names else None
    cubes = [name for name, shape in shapes.items() if len(shape) >= 3 or name in flat]
    cubes = [name for name in cubes if file.classes[name] != "logical"]
    plain = [name for name in cubes if "." not in name and len(shapes[name]) <= 3]
    name = choose(path, cubes if hints.variable else plain or cubes, hints.variable, "variable")
    wavelengths = hints.wavelengths_nm or wavelengths_beside(path, name, shapes, file.load, hints.unit)
    if name in flat:
        shape, axes = (shapes[name][0], *size), "byx"
    else:
        shape, axes = (
            shapes[name],
            settle_axes(path, shapes[name], hints, wavelengths, "yxb" if notes else None),
        )
    # MATLAB's first axis varies fastest, so the axes are stored in reverse.
    source = file.source(name, select(path, axes[::-1], shape[::-1], hints))
    source.wavelengths_nm, source.notes = wavelengths, notes or Notes()
    if shapes.get("pixel_size_um") == (1, 2):
        source.pixel_size_um = tuple(file.load("pixel_size_um").ravel().tolist())
    return source


class MatlabFile:
    """The variables of a MATLAB file.

    Version 7.3 is HDF5, and is read piece by piece; of older files a variable can only be read whole.

    A struct's field is named as in MATLAB: `scan.cube`, or `scans(2).cube`.
    """

    def __init__(self, path: Path) -> None:
        import h5py

        self.path = path
        self._in_hdf5: dict[str, Any] = {}
        self._fields: dict[str, np.ndarray] = {}
        if h5py.is_hdf5(path):
            found = datasets_in(h5py.File(path))
            self._in_hdf5 = {name.replace("/", "."): each for name, each in found.items() if name[0] != "#"}
            listed = [
                (name, item.shape[::-1], np.bytes_(item.attrs.get("MATLAB_class", b"double")).decode())
                for name, item in self._in_hdf5.items()
            ]
        else:
            from scipy.io import whosmat

            listed = whosmat(path)
            for name in [name for name, _, kind in listed if kind in ("struct", "cell")]:
                self._fields.update(_fields(name, self.load(name)))
            listed += [(name, values.shape, values.dtype.name) for name, values in self._fields.items()]
        self.names = {name for name, _, _ in listed}
        self.classes = {name: kind for name, _, kind in listed}
        self.shapes = {name: tuple(shape) for name, shape, kind in listed if NUMERIC.fullmatch(kind)}

    def load(self, name: str) -> np.ndarray:
        if self._in_hdf5:
            return self._in_hdf5[name][()].T
        from scipy.io import loadmat

        return self._fields[name] if name in self._fields else loadmat(self.path, variable_names=[name])[name]

    def text(self, name: str) -> str:
        stored = self.load(name).ravel()
        return "".join(map(chr, stored)) if self._in_hdf5 else str(stored[0])

    def source(self, name: str, selection: Selection) -> ArraySource:
        if (dataset := self._in_hdf5.get(name)) is not None and dataset.shape == selection.shape:
            return selection.of_array(dataset.dtype, dataset.__getitem__, dataset.chunks)
        dtype = np.dtype(self.classes[name].replace("logical", "bool"))
        whole: Callable[[], np.ndarray] = cache(lambda: self.load(name).T.reshape(selection.shape))
        source = selection.of_array(dtype, lambda at: whole()[at].astype(dtype, casting="same_kind"))
        source.strips = source.axes.index("b")
        return source


def _fields(name: str, values: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(values, np.ndarray):
        return
    if values.dtype.kind in "biuf":
        yield name, values
    elif values.dtype.names:
        for number, item in enumerate(values.ravel("F"), 1):
            for field in values.dtype.names:
                yield from _fields(
                    f"{name}({number}).{field}" if values.size > 1 else f"{name}.{field}", item[field]
                )
    elif values.dtype.kind == "O":
        for number, item in enumerate(values.ravel("F"), 1):
            yield from _fields(f"{name}{{{number}}}", item)


def write(cube: Export, path: Path) -> None:
    """Writes rows x columns x bands, named `cube`, or `raw_counts`.

    Version 7.3 only where the size needs it.
    """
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
