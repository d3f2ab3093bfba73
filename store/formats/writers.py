"""ENVI, OME-TIFF and MATLAB files, from one band at a time. The notes are read only after the last band."""

import json
import math
import struct
import urllib.parse
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import InputError
from .notes import Notes

ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
# A MATLAB array's class, and the type of its data.
MATLAB_TYPES = {
    "f8": (6, 9), "f4": (7, 7), "i1": (8, 1), "u1": (9, 2), "i2": (10, 3),
    "u2": (11, 4), "i4": (12, 5), "u4": (13, 6), "i8": (14, 12), "u8": (15, 13),
}  # fmt: skip
# MATLAB reads no larger variable from a file older than version 7.3.
LARGEST_OLD_MATLAB = 2**31 - 1024


def write_envi(
    header: Path, data: Path, image: ImageDescription, bands: Iterator[np.ndarray], notes: Notes
) -> None:
    dtype = _storable(image, ENVI_TYPES)
    with data.open("wb") as file:
        for band in bands:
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
        "bbl": _listed(int(band not in empty) for band in range(count)) if empty else None,
        # Quoted, so that no text of a user's can end the field.
        "bandloom": _listed(urllib.parse.quote(_json(notes), safe='":,[] ').split(",")),
    }
    lines = (f"{key} = {value}\n" for key, value in fields.items() if value is not None)
    header.write_text("ENVI\n" + "".join(lines), encoding="ascii")


def write_ome_tiff(path: Path, image: ImageDescription, bands: Iterator[np.ndarray], notes: Notes) -> None:
    import tifffile

    dtype = _storable(image, ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"))
    with tifffile.TiffWriter(path, bigtiff=_bytes(image, dtype) > 2**32 - 2**26, ome=False) as tiff:
        for band in bands:
            plane = band.astype(dtype, copy=False)
            tiff.write(plane, contiguous=True, photometric="minisblack", description="OME", metadata=None)
    metadata: dict[str, Any] = {"Name": notes.values or image.name, "Description": f"Bandloom {_json(notes)}"}
    if image.wavelengths_nm:
        metadata["Channel"] = {
            "Name": [f"{nm:g} nm" for nm in image.wavelengths_nm],
            "EmissionWavelength": list(image.wavelengths_nm),
            "EmissionWavelengthUnit": ["nm"] * image.shape[0],
        }
    if image.pixel_size_um:
        metadata["PhysicalSizeY"], metadata["PhysicalSizeX"] = image.pixel_size_um
    # tifffile's own id would hold the computer's MAC address and the time.
    xml = tifffile.OmeXml(Creator="Bandloom", UUID=uuid.uuid4().urn)
    xml.addimage(dtype, image.shape, (image.shape[0], 1, 1, *image.shape[1:], 1), axes="CYX", **metadata)
    tifffile.tiffcomment(path, xml.tostring(declaration=True).encode())


def write_matlab(path: Path, image: ImageDescription, bands: Iterator[np.ndarray], notes: Notes) -> None:
    """Rows x columns x bands, named `cube`, or `raw_counts`. Version 7.3 only where the size needs it."""
    dtype = _storable(image, MATLAB_TYPES)
    planes = (np.ascontiguousarray(band.T, dtype) for band in bands)
    write = _write_matlab_5 if _bytes(image, dtype) <= LARGEST_OLD_MATLAB else _write_matlab_73
    write(path, image.replace(dtype=dtype.name), planes, notes)


def _matlab_name(notes: Notes) -> str:
    return "raw_counts" if notes.counts_of else "cube"


def _matlab_extras(image: ImageDescription, notes: Notes) -> dict[str, Any]:
    numbers = {"wavelengths": image.wavelengths_nm, "pixel_size_um": image.pixel_size_um}
    return {name: np.array([each], float) for name, each in numbers.items() if each} | {
        "bandloom": _json(notes)
    }


def _write_matlab_5(path: Path, image: ImageDescription, planes: Iterator[np.ndarray], notes: Notes) -> None:
    from scipy.io import savemat

    def element(kind: int, data: bytes) -> bytes:
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    dtype, name = np.dtype(image.dtype), _matlab_name(notes)
    # scipy would need the whole cube in memory twice, so it writes all but the cube's own element.
    (array_class, data_type), size = MATLAB_TYPES[dtype.str[1:]], _bytes(image, dtype)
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


def _storable(image: ImageDescription, known: Iterable[str]) -> np.dtype:
    """The image's own type, or the smallest of the format's that holds all its values."""
    own = np.dtype(image.dtype)
    fitting = [np.dtype(f"<{code}") for code in known if np.can_cast(own, code)]
    if not fitting:
        raise InputError(f"This format cannot hold values of type {own}.")
    return min(fitting, key=lambda dtype: (dtype.itemsize, dtype.kind != own.kind))


def _bytes(image: ImageDescription, dtype: np.dtype) -> int:
    return math.prod(image.shape) * dtype.itemsize


def _listed(values: Iterable[Any]) -> str:
    return "{\n" + ",\n".join(map(str, values)) + "}"


def _json(notes: Notes) -> str:
    return json.dumps(notes.model_dump(exclude_defaults=True), separators=(",", ":"))
