"""Label images and black-and-white masks."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..formats.rasters import open_raster
from .marks import MAX_LABEL, MAX_PIXELS, Marks


def read_image(path: Path, shape: tuple[int, int] | None) -> Marks:
    with open_raster(path, ["GTiff", "PNG", "BMP"], "TIFF or PNG labels") as dataset:
        _check_image(path, dataset, shape)
        codes = _class_numbers(path, _single_plane(path, dataset))
        names = _map_names(dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", ""))
    present = [int(code) for code in np.unique(codes) if code]
    return Marks(path, codes, {code: names.get(code) for code in present}, {code: code for code in present})


def _map_names(description: str) -> dict[int, str]:
    """Bandloom's own maps name their classes."""
    try:
        header = json.loads(description)
        return dict(zip(header["classes"], map(str, header["class_names"]), strict=True))
    except (ValueError, LookupError, TypeError):
        return {}


def _check_image(path: Path, dataset: Any, shape: tuple[int, int] | None) -> None:
    size = f"{dataset.width} x {dataset.height} pixels"
    if dataset.subdatasets or dataset.count > 4:
        raise InputError(f"{path} is a stack of images: save the labels as a single image.")
    if shape is not None and dataset.shape != tuple(shape):
        raise InputError(
            f"{path} is {size}, but the cube is {shape[1]} x {shape[0]}: draw the labels at the cube's size."
        )
    if dataset.width * dataset.height > MAX_PIXELS:
        raise InputError(f"{path} is {size}; labels may have at most {MAX_PIXELS:,}.")
    if "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", ""):
        raise InputError(f"{path} is JPEG-compressed, which alters class numbers: save it without loss.")


def _single_plane(path: Path, dataset: Any) -> np.ndarray:
    """A palette image gives its indices. Grey saved as colour is grey, and transparent is unlabelled."""
    planes = dataset.read()
    if dataset.colorinterp[-1].name == "alpha":
        planes, alpha = planes[:-1], planes[-1]
        if ((alpha != 0) & (alpha != alpha.max())).any():
            raise InputError(f"{path} has half-transparent pixels: draw the labels with hard edges.")
        planes = np.where(alpha != 0, planes, 0)
    if any(not np.array_equal(plane, planes[0]) for plane in planes[1:]):
        raise InputError(
            f"{path} is a colour image: save it as grey or indexed, with a number for each class."
        )
    return planes[0]


def _class_numbers(path: Path, plane: np.ndarray) -> np.ndarray:
    if np.iscomplexobj(plane) or (plane.dtype.kind == "f" and (plane != np.rint(plane)).any()):
        raise InputError(f"{path} holds values that are not whole numbers: give each class an integer.")
    lowest, highest = plane.min().item(), plane.max().item()
    if lowest < 0 or highest > MAX_LABEL:
        raise InputError(
            f"{path} holds values from {lowest} to {highest}: use 0 for unlabelled, "
            f"and 1 to {MAX_LABEL} for classes."
        )
    return plane.astype(np.int32)
