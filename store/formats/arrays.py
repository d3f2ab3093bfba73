"""Finds the cube in a file of named arrays, with its wavelengths and what its attributes say."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from .axes import axis_named, select, settle_axes
from .source import ArraySource, Hints, choose
from .wavelengths import MAX_BANDS, is_unit, micrometres, to_nm

WAVELENGTH_NAMES = re.compile(r"wav.*|wl.*|wvl.*|lambdas?|bands?|band_?cent.*|cent\w*_wav.*", re.IGNORECASE)
NOT_CENTRES = re.compile(r"width|fwhm|err|unc|start|end$|min$|max$|edge", re.IGNORECASE)
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class NamedArray:
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any], np.ndarray]
    """Takes a numpy index."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimensions: Sequence[str] = ()
    chunk: Sequence[int] | None = None
    by_column: bool = False
    """Its first axis varies fastest, and `read` takes the axes in reverse."""

    def whole(self) -> np.ndarray:
        values = self.read(tuple(slice(0, size) for size in self.shape[:: -1 if self.by_column else 1]))
        return values.T if self.by_column else values


def cube_among(
    path: Path, arrays: Mapping[str, NamedArray], hints: Hints, attributes: Mapping[str, Any] | None = None
) -> ArraySource:
    """Opens the only cube of a file, or the one that the user names. `attributes` are the file's own."""
    cubes = [name for name, each in arrays.items() if len(each.shape) >= 3 and each.dtype.kind in "biuf"]
    name = choose(path, cubes, hints.variable and hints.variable.lstrip("/"), "array")
    array, order = arrays[name], slice(None, None, -1 if arrays[name].by_column else 1)
    wavelengths = hints.wavelengths_nm or _wavelengths(path, name, arrays, attributes or {}, hints.unit)
    axes = settle_axes(path, array.shape, hints, wavelengths, names=array.dimensions)
    source = select(path, axes[order], array.shape[order], hints).of_array(
        array.dtype, array.read, array.chunk
    )
    source.wavelengths_nm = wavelengths
    steps = {axis_named(each): _step(arrays[each]) for each in array.dimensions if each in arrays}
    source.pixel_size_um = micrometres(*(steps.get(axis, (0, "")) for axis in "yx"))
    honour_attributes(source, array.attributes)
    return source


def wavelengths_beside(
    path: Path,
    cube: str,
    shapes: Shapes,
    load: Callable[[str], np.ndarray],
    unit: str | None,
    units: Mapping[str, str] | None = None,
) -> tuple[float, ...] | None:
    """Reads the vector that is named like wavelengths and fits the cube, first in its own group."""
    found = {
        name: wavelengths
        for name, shape in shapes.items()
        if WAVELENGTH_NAMES.fullmatch(last := _split(name)[1]) and not NOT_CENTRES.search(last)
        if shape and math.prod(shape) == max(shape) <= MAX_BANDS and max(shape) in shapes[cube]
        if (wavelengths := to_nm(load(name).ravel(), unit or (units or {}).get(name) or _unit_in(last)))
    }
    found = {name: each for name, each in found.items() if _split(name)[0] == _split(cube)[0]} or found
    if len(set(found.values())) > 1:
        raise InputError(f"{path} has differing wavelengths in {', '.join(found)}: give `wavelengths=`.")
    return next(iter(found.values()), None)


def honour_attributes(source: ArraySource, attributes: Mapping[str, Any]) -> None:
    """Applies the packing and the no-data values of the CF conventions, and their usual other spellings."""
    stated = {re.sub(r"[ _-]", "", key).lower(): value for key, value in attributes.items()}

    def numbers(*keys: str) -> list[float]:
        return [number for key in keys for number in np.asarray(stated.get(key, ()), float).ravel().tolist()]

    if as_text(stated.get("unsigned")).lower() == "true" and source.dtype.kind == "i":
        raise ValueError("it keeps unsigned numbers in a signed type; save it as NetCDF-4")
    no_data = numbers("fillvalue", "missingvalue", "dataignorevalue", "nodata", "nodatavalue")
    source.no_data = [value for value in dict.fromkeys(no_data) if not math.isnan(value)]
    low, high = numbers("validrange") or (
        *(numbers("validmin") or [-math.inf]),
        *(numbers("validmax") or [math.inf]),
    )
    # Some writers give the range of the unpacked values, against the conventions; it cannot be told then.
    is_unpacked = source.dtype.kind != "f" and any(
        np.asarray(stated[key]).dtype.kind == "f" for key in stated if key.startswith("valid")
    )
    source.valid_range = None if is_unpacked or (low, high) == (-math.inf, math.inf) else (low, high)
    gains, offsets = numbers("scalefactor") or [1.0], numbers("addoffset") or [0.0]
    if len(gains) > 1 or len(offsets) > 1:
        raise ValueError("its scale_factor and add_offset must each be one number")
    source.calibrate(gains[0], offsets[0])
    if factor := numbers("reflectancescalefactor"):
        source.scale = 1 / factor[0]
    if factor or any(
        as_text(stated.get(key)).lower() == "reflectance" for key in ("units", "longname", "quantity")
    ):
        source.notes.calibrated = "reflectance"
    source.exposures_ms = numbers("exposurems", "exposuretimems") or numbers(
        "exposuretime", "integrationtime"
    )


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)


def _wavelengths(
    path: Path, cube: str, arrays: Mapping[str, NamedArray], attributes: Mapping[str, Any], unit: str | None
) -> tuple[float, ...] | None:
    """Finds the wavelengths: a vector, or else an attribute of the cube or of the file."""
    numeric = {name: each for name, each in arrays.items() if each.dtype.kind in "biuf"}
    units = {name: _unit(each.attributes, "units", "unit", "Units") for name, each in numeric.items()}
    shapes = {name: each.shape for name, each in numeric.items()}
    if found := wavelengths_beside(path, cube, shapes, lambda name: arrays[name].whole(), unit, units):
        return found
    stated = {**attributes, **arrays[cube].attributes}
    vectors = {
        key: np.asarray(value) for key, value in stated.items() if np.asarray(value).dtype.kind in "iuf"
    }
    shapes = {key: value.shape for key, value in vectors.items()} | {cube: arrays[cube].shape}
    unit = unit or _unit(stated, "wavelength_units", "wavelength units", "wavelength_unit")
    return wavelengths_beside(path, cube, shapes, vectors.__getitem__, unit)


def _unit(attributes: Mapping[str, Any], *keys: str) -> str:
    return next((as_text(attributes[key]) for key in keys if key in attributes), "")


def _step(coordinate: NamedArray) -> tuple[float, str]:
    unit = _unit(coordinate.attributes, "units")
    if len(coordinate.shape) != 1 or coordinate.shape[0] < 2 or not is_unit(unit):
        return 0, ""
    first, second = coordinate.read((slice(0, 2),)).tolist()
    return abs(second - first), unit


def _split(name: str) -> tuple[str, str]:
    group, _, last = name.replace("/", ".").rpartition(".")
    return group, last


def _unit_in(name: str) -> str | None:
    return "cm-1" if "number" in name.lower() else "nm" if name.endswith("_nm") else None
