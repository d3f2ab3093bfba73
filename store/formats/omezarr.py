"""Other programs' OME-Zarr (0.4 and 0.5) at full resolution, and bare Zarr arrays."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
from natsort import natsorted

from ...protocols.errors import InputError
from ..scan.chunks import kvstore
from ..scan.layout import JOURNAL
from ..scan.writer import write_scan
from .arrays import honour_attributes
from .axes import Selection, axis_named, read_position, select, settle_axes, stack_axes
from .source import ArraySource, Export, Hints, choose
from .wavelengths import agreed, from_names, micrometres, to_nm


def recognises(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))


def write(cube: Export, path: Path) -> None:
    """Writes a Bandloom scan, which is OME-Zarr."""
    write_scan(path, cube.image, cube.frames, cube.notes.subject or "", cube.anonymous)


def read(path: Path, hints: Hints) -> ArraySource:
    for folder in (path, *path.resolve().parents[:2]):
        # As plain Zarr it would be raw counts, each band with its own exposure, and zeros for lost frames.
        if "bandloom" in _attributes(folder):
            raise InputError(
                f"{folder} is a Bandloom scan that has lost its {JOURNAL}: copy it again, whole."
            )
    if (path / ".zarray").exists() or _json(path / "zarr.json").get("node_type") == "array":
        array = _open(path)
        names = _json(path / "zarr.json").get("dimension_names") or _attributes(path).get("_ARRAY_DIMENSIONS")
        source = _source(
            array, select(path, settle_axes(path, array.shape, hints, None, names=names), array.shape, hints)
        )
        honour_attributes(source, _attributes(path))
        return source
    if "multiscales" not in _attributes(path):
        images = [child.name for child in natsorted(path.iterdir()) if "multiscales" in _attributes(child)]
        if len(images) > 1 and not hints.variable:
            return read_position(path, images, hints, lambda name, hints: _image(path / name, hints))
        path = path / choose(path, images, hints.variable, "image")
    return _image(path, hints)


def _image(path: Path, hints: Hints) -> ArraySource:
    attributes = _attributes(path)
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    if not (path / dataset["path"]).resolve().is_relative_to(path.resolve()):
        raise InputError(f"{path} points to an array outside itself.")
    array = _open(path / dataset["path"])
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in multiscale.get("axes", "tczyx")]
    labels = [channel.get("label", "") for channel in attributes.get("omero", {}).get("channels", [])]
    wavelengths = agreed(to_nm(attributes.get("wavelengths_nm") or (), "nm"), from_names(labels))
    names = ["c" if axis.get("type") == "channel" else axis_named(axis["name"]) for axis in axes]
    names = stack_axes([*names[:-2], "y", "x"], array.shape, hints)
    source = _source(array, select(path, names, array.shape, hints))
    source.wavelengths_nm = wavelengths
    source.find_blank_end()
    steps = [*dataset.get("coordinateTransformations", []), *multiscale.get("coordinateTransformations", [])]
    scale = np.prod([[1.0, 1.0], *(step["scale"][-2:] for step in steps if "scale" in step)], axis=0)
    source.pixel_size_um = micrometres(*zip(scale, (a.get("unit", "none") for a in axes[-2:]), strict=True))
    return source


def _source(array: Any, selection: Selection) -> ArraySource:
    chunk = [size or 1 for size in array.chunk_layout.read_chunk.shape]
    return selection.of_array(array.dtype.numpy_dtype, lambda at: array[at].read().result(), chunk)


def _open(path: Path) -> Any:
    driver = "zarr" if (path / ".zarray").exists() else "zarr3"
    return ts.open({"driver": driver, "kvstore": kvstore(path)}, read=True).result()


def _attributes(path: Path) -> dict[str, Any]:
    attributes = _json(path / "zarr.json").get("attributes") or _json(path / ".zattrs")
    return attributes | attributes.get("ome", {})


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
