"""Describes images to OME-Zarr viewers, with nothing that could identify a subject."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from ...protocols.data.image import ImageDescription
from .chunks import on_axes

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
