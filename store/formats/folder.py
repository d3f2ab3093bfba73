"""A folder with one image a band, in the natural order of the names."""

from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from ...protocols.errors import InputError
from .rasters import open_raster
from .source import ArraySource, Hints, Window
from .wavelengths import from_names

FORMATS = {".png": "PNG", ".tif": "GTiff", ".tiff": "GTiff", ".pgm": "PNM", ".bmp": "BMP"}


def read(path: Path, hints: Hints) -> ArraySource:
    files = _band_files(path)
    kinds = {}
    for file in files:
        with open_raster(file, [FORMATS[file.suffix.lower()]], "an image") as dataset:
            kinds.setdefault((*dataset.shape, dataset.dtypes[0]), file.name)
    if len(kinds) > 1:
        examples = ", ".join(f"{name} is {x} x {y} {dtype}" for (y, x, dtype), name in kinds.items())
        raise InputError(f"The images in {path} differ ({examples}): keep only the bands there.")
    ((rows, columns, dtype),) = kinds

    def read_pixels(window: Window) -> np.ndarray:
        return np.stack([_grey(file, window[1:]) for file in files[window[0]]])

    wavelengths = from_names([file.stem for file in files])
    return ArraySource(
        (len(files), rows, columns), "byx", np.dtype(dtype), read_pixels, wavelengths_nm=wavelengths
    )


def _band_files(path: Path) -> list[Path]:
    found = [file for file in path.iterdir() if file.suffix.lower() in FORMATS and file.name[0] != "."]
    # A colour preview or a mask often lies beside the bands; only the bands are numbered alike.
    series: dict[str, list[Path]] = {}
    for file in found:
        pattern = "".join(letter for letter in file.name.lower() if letter not in "0123456789.,")
        series.setdefault(pattern, []).append(file)
    numbered = [files for files in series.values() if len(files) > 1]
    if not numbered:
        raise InputError(
            f"{path} is not a Bandloom scan or OME-Zarr, and holds no numbered PNG or TIFF images of bands."
        )
    if len(numbered) > 1:
        examples = " and ".join(min(files).name for files in numbered)
        raise InputError(f"{path} holds several series of images ({examples}): give each its own folder.")
    return natsorted(
        numbered[0], key=lambda file: file.stem, alg=ns.FLOAT | ns.UNSIGNED | ns.NOEXP | ns.IGNORECASE
    )


def _grey(file: Path, window: Window) -> np.ndarray:
    with open_raster(file, [FORMATS[file.suffix.lower()]], "an image") as dataset:
        planes = dataset.read(window=tuple((part.start, part.stop) for part in window))
        colours = [
            plane for plane, kind in zip(planes, dataset.colorinterp, strict=True) if kind.name != "alpha"
        ]
        if dataset.subdatasets or any(not np.array_equal(plane, colours[0]) for plane in colours[1:]):
            raise InputError(f"{file} is a colour image or a stack, not one band: move it out of the folder.")
    return colours[0]
