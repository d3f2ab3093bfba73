"""Micro-Manager's and Pycro-Manager's NDTiff: an index of planes, with their places along named axes."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from .axes import axis_named, select, stack_axes
from .source import ArraySource, Hints, check_length
from .wavelengths import from_names, micrometres, to_nm

INDEX = "NDTiff.index"
# By the index's number for each; the deeper ones hold 10 to 16 bits.
PIXEL_TYPES = {0: "u1", 1: "<u2", 3: "<u2", 4: "<u2", 5: "<u2", 6: "<u2"}


def recognises(path: Path) -> bool:
    return (path.is_dir() or "NDTiff" in path.name) and (_folder(path) / INDEX).is_file()


def files_read(path: Path) -> list[Path]:
    return sorted(_folder(path).glob("*NDTiff*"))


def read(path: Path, hints: Hints) -> ArraySource:
    from tifffile import read_ndtiff_index

    folder = _folder(path)
    entries: list[Any] = list(read_ndtiff_index(folder / INDEX))
    kinds = {entry[3:7] for entry in entries}
    if len(kinds) != 1 or entries[0][5] not in PIXEL_TYPES or entries[0][6]:
        raise InputError(f"{path} must hold uncompressed grey images, all of one size.")
    ((columns, rows, kind, _),) = kinds
    dtype = np.dtype(PIXEL_TYPES[kind])
    keys = list(dict.fromkeys(key for entry in entries for key in entry[0]))
    ticks = {key: _in_order([entry[0].get(key, 0) for entry in entries]) for key in keys}
    # An axis of tiles is no row or column of pixels.
    names = [f"tile {key}" if axis_named(key) in ("y", "x") else axis_named(key) for key in keys]
    shape = [*(len(ticks[key]) for key in keys), rows, columns]
    names = (
        stack_axes([*names, "y", "x"], shape, hints)
        if hints.axes or hints.wavelengths_nm
        else [*names, "y", "x"]
    )
    selection = select(path, names, shape, hints)
    by_place = {tuple(ticks[key][entry[0].get(key, 0)] for key in keys): entry for entry in entries}
    taken = {place: by_place[place] for place in selection.places() if place in by_place}
    for entry in taken.values():
        check_length(_file(folder, entry), entry[2] + rows * columns * dtype.itemsize, INDEX)
    planes = {
        place: partial(np.fromfile, _file(folder, entry), dtype, rows * columns, offset=entry[2])
        for place, entry in taken.items()
    }
    source = selection.of_planes(dtype, planes)
    if spectral := next((keys[axis] for axis, letter in selection.kept.items() if letter == "b"), None):
        source.wavelengths_nm = _wavelengths(spectral, list(ticks[spectral]), hints.unit)
    stated = {place: _metadata(folder, entry) for place, entry in taken.items()}
    exposures = [stated.get(place, {}).get("Exposure") for place in selection.places()]
    source.exposures_ms = [float(each) for each in exposures if each] if all(exposures) else ()
    size = float(next(iter(stated.values()), {}).get("PixelSizeUm") or 0)
    source.pixel_size_um = micrometres((size, "um"), (size, "um"))
    return source


def _folder(path: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    return folder / "Full resolution" if (folder / "Full resolution").is_dir() else folder


def _file(folder: Path, entry: Any) -> Path:
    return folder / Path(entry[1]).name


def _in_order(values: list[Any]) -> dict[Any, int]:
    """Gives each distinct value its position.

    Numbers rise, and names stay in the order in which they were taken.
    """
    distinct = list(dict.fromkeys(values))
    is_numbered = not any(isinstance(value, str) for value in distinct)
    return {value: at for at, value in enumerate(sorted(distinct) if is_numbered else distinct)}


def _wavelengths(axis: str, values: list[Any], unit: str | None) -> tuple[float, ...] | None:
    if axis_named(axis) == "b" and all(str(value).replace(".", "", 1).isdecimal() for value in values):
        return to_nm(values, unit)
    return from_names([str(value) for value in values])


def _metadata(folder: Path, entry: Any) -> dict[str, Any]:
    with _file(folder, entry).open("rb") as file:
        file.seek(entry[7])
        return json.loads(file.read(entry[8]) or "{}")
