"""Names the folders of a scan, and writes the Zarr groups that make them OME-Zarr."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import DamagedError, InputError
from ...protocols.scan import FORMAT_VERSION, ScanDescription
from ..files import write_durably
from .chunks import on_axes
from .notes import with_corrected_subject

# An acquisition's name never starts with an underscore, so these cannot collide with one.
JOURNAL = "_journal.jsonl"
REFERENCES = "_references"
RESULTS = "_results"
SUPERSEDED = "_superseded"
MODEL = "_model"


def is_scan(path: str | Path) -> bool:
    return (Path(path) / JOURNAL).is_file()


def image_group(image: ImageDescription, position: int) -> str:
    """Gives the path of an image's group.

    OME-Zarr has no axis for positions, so each of several is an image of its own.
    """
    return f"{image.name}/p{position}" if image.size_p > 1 else image.name


def write_description(path: Path, description: ScanDescription) -> None:
    series = {image_group(image, p): image for image in description.images for p in range(image.size_p)}
    write_group(path, {"bioformats2raw.layout": 3}, bandloom=description.model_dump(mode="json"))
    write_group(path / "OME", {"series": list(series)})
    write_durably(path / "OME" / "METADATA.ome.xml", xml(series))
    for name in {image.name for image in description.images} - series.keys():
        write_group(path / name, None)
    for name, image in series.items():
        write_group(path / name, attributes(name, image), wavelengths_nm=image.wavelengths_nm)


def write_group(path: Path, ome: dict[str, Any] | None, **ours: Any) -> None:
    attributes = {"ome": {"version": "0.5", **ome}, **ours} if ome else ours
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_durably(path / "zarr.json", json.dumps(group).encode())


def read_description(path: Path) -> ScanDescription:
    """Reads any format. Format 1 is format 2 with one cube an image and no metadata for viewers."""
    if not is_scan(path):
        raise InputError(f"{path} is not a Bandloom scan: it has no {JOURNAL}.")
    try:
        written = json.loads((path / "zarr.json").read_bytes())["attributes"]["bandloom"]
        if written["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {written['format_version']}, and this Bandloom reads up to "
                f"{FORMAT_VERSION}: upgrade Bandloom."
            )
        description = ScanDescription.model_validate(written)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path / 'zarr.json'} is missing or damaged: restore it from a copy.") from error
    return with_corrected_subject(description, path)


NAMESPACE = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
PIXEL_TYPES = {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32)}
PIXEL_TYPES["float32"] = "float"
RGB = ("FF0000", "00FF00", "0000FF")


def attributes(name: str, image: ImageDescription) -> dict[str, Any]:
    """Gives an image group's axes, scale and channels. A viewer starts with the middle band, or in colour."""
    steps = on_axes(image, image.interval_s, None, image.z_step_um, *(image.pixel_size_um or (None, None)))
    kinds = on_axes(image, ("time", "second"), ("channel", None), *[("space", "micrometer")] * 3)
    axes = [
        {"name": axis, "type": kind} | ({"unit": unit} if step else {})
        for axis, (kind, unit), step in zip(on_axes(image, *"tczyx"), kinds, steps, strict=True)
    ]
    scale = {"type": "scale", "scale": [step or 1.0 for step in steps]}
    datasets = [{"path": "0", "coordinateTransformations": [scale]}]
    top = image.saturation or (np.iinfo(image.dtype).max if np.dtype(image.dtype).kind in "iu" else 1)
    channels = [
        {
            "label": image.band_name(band),
            "color": RGB[band] if image.colour else "FFFFFF",
            "active": image.colour or band == image.shape[0] // 2,
            "window": {"min": 0, "max": top, "start": 0, "end": top},
        }
        for band in range(image.shape[0])
    ]
    multiscale = {"name": name.replace("/", " "), "axes": axes, "datasets": datasets}
    return {"multiscales": [multiscale], "omero": {"channels": channels}}


def xml(series: Mapping[str, ImageDescription]) -> bytes:
    """Lists images by their groups' paths, which napari takes from their IDs."""
    root = Element("OME", xmlns=NAMESPACE)
    for number, (name, image) in enumerate(series.items()):
        facts = {f"Size{axis.upper()}": str(size) for axis, size in image.sizes.items() if axis != "p"}
        facts |= zip(("PhysicalSizeY", "PhysicalSizeX"), map(str, image.pixel_size_um or ()), strict=False)
        facts |= {"DimensionOrder": "XYZCT", "Type": PIXEL_TYPES.get(image.dtype, "double")}
        parent = SubElement(root, "Image", ID=f"Image:{name}", Name=name)
        pixels = SubElement(parent, "Pixels", facts, ID=f"Pixels:{number}")
        for band in range(image.shape[0]):
            SubElement(pixels, "Channel", ID=f"Channel:{number}:{band}", Name=image.band_name(band))
        SubElement(pixels, "MetadataOnly")
    return tostring(root, "utf-8", xml_declaration=True)
