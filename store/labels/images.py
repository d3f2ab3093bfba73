"""Label images, arrays and black-and-white masks."""

import json
import math
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..formats import envi
from ..formats.rasters import open_raster
from ..formats.source import Hints, reading
from .legends import UNLABELLED, Legend, legend_beside
from .marks import MAX_LABEL, MAX_PIXELS, UNDECIDED, Marks

Shape = tuple[int, int] | None
Named = tuple[np.ndarray, dict[int, str]]
PICTURES = (".png", ".bmp", ".tif", ".tiff")
KNOWN = "TIFF or PNG images, BMP, ENVI, .mat, .npy, .npz, ImageJ ROIs, QuPath GeoJSON or labelme JSON"


def read_image(path: Path, shape: Shape, variable: str | None = None) -> Marks:
    with reading(path, "labels"):
        if path.suffix.lower() in (".mat", ".npy", ".npz"):
            codes, names = _array(path, shape, variable), {}
        elif path.suffix.lower() not in PICTURES and envi.recognises(path):
            codes, names = _classification(path, shape)
        elif path.suffix.lower() not in PICTURES:
            raise InputError(f"{path} is in none of the formats that labels may have: {KNOWN}.")
        elif (stack := _tiff_stack(path, shape)) is not None:
            codes, names = stack, {}
        else:
            codes, names = _picture(path, shape)
    present = [int(code) for code in np.unique(codes) if code > 0]
    # Systems differ in how they store an accent, which must not make two classes of one.
    names = {code: unicodedata.normalize("NFC", name) for code, name in names.items() if name}
    return Marks(path, codes, {code: names.get(code) for code in present}, {code: code for code in present})


def _picture(path: Path, shape: Shape) -> Named:
    with open_raster(path, ["GTiff", "PNG", "BMP"], "TIFF or PNG labels") as dataset:
        _check_size(path, dataset.shape, shape)
        if "JPEG" in dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", ""):
            raise InputError(f"{path} is JPEG-compressed, which alters class numbers: save it without loss.")
        planes = _opaque_planes(path, dataset)
        own = _map_names(dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", ""))
        legend = None if own else legend_beside(path)
        palette = dataset.colormap(1) if dataset.colorinterp[0].name == "palette" else None
        no_data = dataset.nodata if dataset.driver == "GTiff" else None
    if legend and legend.colours and (coloured := _by_colour(path, planes, palette, legend)) is not None:
        return coloured, legend.names
    # A palette image gives its indices, and grey saved as colour is grey.
    if any(not np.array_equal(plane, planes[0]) for plane in planes[1:]):
        raise InputError(
            f"{path} is a colour image: save it as grey or indexed, with a number for each class, or put "
            "CVAT's labelmap.txt beside it."
        )
    codes = _class_numbers(path, planes[0], [] if no_data is None else [no_data])
    return (legend.applied(path, codes), legend.names) if legend else (codes, own)


def _by_colour(path: Path, planes: np.ndarray, palette: Any, legend: Legend) -> np.ndarray | None:
    """Gives the classes that an image's colours stand for; None for a grey image of the classes' numbers."""
    if palette:
        table = np.array([palette.get(index, (0, 0, 0))[:3] for index in range(256)], np.uint8)
        planes = np.moveaxis(table[planes[0]], -1, 0)
    red, green, blue = np.broadcast_to(planes, (3, *planes.shape[1:])).astype(np.int32)
    present, places = np.unique(red << 16 | green << 8 | blue, return_inverse=True)
    colours = [(each >> 16, each >> 8 & 255, each & 255) for each in present.tolist()]
    unknown = [colour for colour in colours if colour not in legend.colours]
    if unknown and all(len(set(colour)) == 1 for colour in colours):
        return None
    if unknown:
        raise InputError(
            f"{path} has the colour {','.join(map(str, unknown[0]))}, which {legend.path} does not list: "
            "export both again, and do not resize the mask."
        )
    return np.array([legend.colours[colour] for colour in colours], np.int32)[places].reshape(red.shape)


def _classification(path: Path, shape: Shape) -> Named:
    source = envi.read(path, Hints())
    if source.size("b") != 1:
        raise InputError(f"{path} has {source.size('b')} bands, but labels have one.")
    _check_size(path, source.shape[1:], shape)
    plane = source.read(tuple(slice(0, size) for size in source.shape))[0]
    codes, names = _class_numbers(path, plane, source.no_data), envi.class_names(path)
    if not names:
        return codes, {}
    if not UNLABELLED.fullmatch(names[0]):
        # Its 0 is a class, or else the names begin at 1.
        raise InputError(
            f"{path} calls its value 0 '{names[0]}', but 0 is for unlabelled pixels: begin its class names "
            "with Unclassified, and number the classes from 1."
        )
    legend = Legend(path, dict(enumerate(names[1:], 1)))
    return legend.applied(path, codes), legend.names


def _array(path: Path, shape: Shape, variable: str | None) -> np.ndarray:
    from ..formats import matlab, npy

    shapes: dict[str, Any]
    if path.suffix.lower() == ".mat":
        file = matlab.MatlabFile(path)
        shapes, load = file.shapes, file.load
    else:
        arrays = npy.arrays_in(path)
        shapes, load = {name: each.shape for name, each in arrays.items()}, lambda name: arrays[name].whole()
    images = [name for name, each in shapes.items() if len(each) == 2 and min(each) > 1]
    fitting = [name for name in images if shapes[name] == tuple(shape or ())] or images
    fitting = [variable] if variable and variable in shapes else fitting or list(shapes)
    if len(fitting) != 1 or variable not in (None, *fitting):
        raise InputError(
            f"{path} holds {', '.join(fitting) or 'no array'}: name the labels, as in {path.name}:NAME."
        )
    (name,) = fitting
    size = tuple(length for length in shapes[name] if length > 1) if len(shapes[name]) > 2 else shapes[name]
    if len(size) < 2 or math.prod(size) > 8 * MAX_PIXELS:
        raise InputError(f"{path} holds an array of {' x '.join(map(str, size))}, which is no label image.")
    _check_size(path, size[-2:], shape)
    return _merged(path, load(name).reshape(-1, *size[-2:]))


def _tiff_stack(path: Path, shape: Shape) -> np.ndarray | None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        every: list[Any] = list(tiff.pages)
        pages = [page for page in every if not page.keyframe.is_reduced]
        first = pages[0]
        # tifffile, through which napari saves, stores a stack of 3 or 4 as the colours of one page.
        if len(pages) == 1 and first.samplesperpixel <= 4 and not (first.axes == "SYX" and tiff.is_shaped):
            return None
        if any(page.shape != first.shape or page.axes not in ("YX", "SYX") for page in pages):
            raise InputError(f"{path} is a stack of unlike or colour images: save it as one image.")
        _check_size(path, first.shape[-2:], shape)
        return _merged(
            path, (plane for page in pages for plane in page.asarray().reshape(-1, *first.shape[-2:]))
        )


def _merged(path: Path, planes: Iterable[np.ndarray]) -> np.ndarray:
    """Merges a stack of label planes into one.

    Labels that were painted on some bands of a stack, as napari does, hold for all its bands.
    """
    painted = (_class_numbers(path, plane) for plane in planes)
    merged, differs = next(painted), False
    for codes in painted:
        both = (merged != 0) & (codes != 0)
        if (merged[both] != codes[both]).any():
            raise InputError(
                f"{path} is a stack whose images give a pixel different classes: save it as one image."
            )
        differs |= bool(merged.any() and codes.any() and not both.any())
        merged = np.maximum(merged, codes)
    if differs and len(np.unique(merged[merged != 0])) == 1:
        raise InputError(
            f"{path} is a stack of masks, which may each be a class: number the classes in one image."
        )
    return merged


def _map_names(description: str) -> dict[int, str]:
    """Reads the class names in the description of one of Bandloom's own maps."""
    try:
        header = json.loads(description)
        return dict(zip(header["classes"], map(str, header["class_names"]), strict=True))
    except (ValueError, LookupError, TypeError):
        return {}


def _check_size(path: Path, size: tuple[int, ...], shape: Shape) -> None:
    described = f"{size[1]} x {size[0]} pixels"
    if shape is not None and tuple(size) != tuple(shape):
        raise InputError(
            f"{path} is {described}, but the cube is {shape[1]} x {shape[0]}: "
            "draw the labels at the cube's size."
        )
    if math.prod(size) > MAX_PIXELS:
        raise InputError(f"{path} is {described}; labels may have at most {MAX_PIXELS:,}.")


def _opaque_planes(path: Path, dataset: Any) -> np.ndarray:
    """Reads an image's planes without alpha. Transparent is unlabelled."""
    planes = dataset.read()
    if dataset.colorinterp[-1].name != "alpha":
        return planes
    planes, alpha = planes[:-1], planes[-1]
    if ((alpha != 0) & (alpha != alpha.max())).any():
        raise InputError(f"{path} has half-transparent pixels: draw the labels with hard edges.")
    return np.where(alpha != 0, planes, 0)


def _class_numbers(path: Path, plane: np.ndarray, no_data: Iterable[float] = ()) -> np.ndarray:
    void = np.isin(plane, [value for value in no_data if value])
    plane = np.where(void, 0, plane)
    if plane.dtype.kind not in "biuf" or (plane.dtype.kind == "f" and (plane != np.rint(plane)).any()):
        raise InputError(f"{path} holds values that are not whole numbers: give each class an integer.")
    lowest, highest = plane.min().item(), plane.max().item()
    if lowest < 0 or highest > MAX_LABEL:
        raise InputError(
            f"{path} holds values from {lowest} to {highest}: use 0 for unlabelled, "
            f"and 1 to {MAX_LABEL} for classes."
        )
    return np.where(void, UNDECIDED, plane.astype(np.int32))
