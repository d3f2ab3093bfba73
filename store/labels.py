"""Label images: which class each pixel belongs to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..protocols.errors import InputError
from .rasters import open_raster

MAX_LABEL = 2**31 - 1
MAX_PIXELS = 2**28


@dataclass(frozen=True)
class Labels:
    values: np.ndarray
    """Rows, columns; int32, 0 where unlabelled."""
    names: dict[int, str]
    """Each class that occurs, in rising order. An image has no names, so there they are the numbers."""


def read_labels(
    path: str | Path, shape: tuple[int, int] | None = None, background: int | None = None
) -> Labels:
    """Reads a TIFF or PNG of `shape` (rows, columns); `background` is the unmarked pixels' class."""
    path = Path(path)
    if background is not None and not 0 < background <= MAX_LABEL:
        raise InputError(f"The background class must be from 1 to {MAX_LABEL}, not {background}.")
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the path of the labels.")
    # GDAL's faster way to read a PNG does not notice that the file is cut short.
    with open_raster(
        path, ["GTiff", "PNG"], "TIFF or PNG labels", GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"
    ) as dataset:
        _check_image(path, dataset, shape)
        values = _class_numbers(path, _single_plane(path, dataset))
    if background is not None:
        values[values == 0] = background
    names = {int(value): str(value) for value in np.unique(values) if value}
    if not names:
        raise InputError(f"{path} labels no pixel: all its values are 0.")
    return Labels(values, names)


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
