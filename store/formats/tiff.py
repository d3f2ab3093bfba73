"""TIFF stacks: OME, Micro-Manager, ImageJ, Zeiss LSM, QPTIFF, GDAL's and plain ones."""

import math
import re
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...protocols.errors import InputError
from .axes import Selection, read_position, select, settle_axes, stack_axes
from .rasters import open_raster, read_window
from .source import ArraySource, Export, Hints, check_length, choose, mapped
from .tiff_metadata import Stack, describe, summary_of, wavelengths_of
from .wavelengths import from_names

# By tifffile's letters. The others are t, z, c, y and x, or have no meaning for a cube.
AXES = {"E": "b", "R": "p", "M": "tile", "S": "colour", "P": "phase", "H": "lifetime", "A": "angle"}
MAX_PLANES = 10_000_000
PREVIEWS = ("thumbnail", "overview", "label", "macro", "preview")


def read(path: Path, hints: Hints) -> ArraySource:
    tiff = tifffile.TiffFile(path)
    try:
        source = _source(path, tiff, hints)
    except BaseException:
        tiff.close()
        raise
    weakref.finalize(source.read, tiff.close)
    return source


def _source(path: Path, tiff: Any, hints: Hints) -> ArraySource:
    _check_whole(path, tiff)
    _check_claims(path, tiff)
    stacks = _stacks(tiff)
    names = list(stacks) if hints.variable else _likely_bands(stacks)
    if tiff.is_ome and not hints.variable and len({stacks[name].shape for name in names}) == 1 < len(names):
        return read_position(path, names, hints, lambda name, hints: _cube(path, tiff, stacks[name], hints))
    return _cube(path, tiff, stacks[choose(path, names, hints.variable, "image")], hints)


def _cube(path: Path, tiff: Any, stack: Stack, hints: Hints) -> ArraySource:
    if stack.series is not None and stack.series.kind in ("ome", "imagej"):
        stack = _with_every_page(path, tiff, stack, hints)
    shape = stack.shape
    names = [AXES.get(letter, letter.lower()) for letter in stack.axes]
    if tiff.is_lsm:
        names = ["p" if letter == "P" else name for letter, name in zip(stack.axes, names, strict=True)]
    has_nm = len(shape) > 2 and bool(wavelengths_of(tiff, stack, shape[-3], stack.pages[: shape[-3]]))
    if (
        tiff.is_shaped
        and not tiff.is_ome
        and len(shape) == 3
        and not has_nm
        and stack.axes in ("QYX", "YXS", "SYX")
    ):
        # An array of rows, columns, bands is saved as one narrow page a row, and does not say so.
        doubtful = stack.axes == "QYX" and 2 * shape[2] < min(shape[:2])
        names = settle_axes(
            path, shape, hints, None, None if doubtful else "yxb" if stack.axes == "YXS" else "byx"
        )
    elif "Q" in stack.axes and len(shape) > 3 and sum(size > 1 for size in shape) == 3:
        names = settle_axes(
            path,
            shape,
            hints,
            None,
            "yxb" if stack.axes[-1] == "S" else "byx" if 2 * shape[-1] >= shape[-2] > 1 else None,
        )
    else:
        names = stack_axes(names, shape, hints, has_nm, "PhysicalSizeZ=" in (tiff.ome_metadata or ""))
    selection = select(path, names, shape, hints)
    source, pages = _pixels(path, tiff, stack, selection)
    source.wavelengths_nm = wavelengths_of(tiff, stack, source.size("b"), pages)
    describe(path, tiff, stack, source, hints)
    return source


def _check_whole(path: Path, tiff: Any) -> None:
    """Refuses a TIFF whose last pages are missing.

    Each page points to the next. Where that leads nowhere, tifffile continues with the pages before.
    """
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise InputError(f"{path} is too short, or damaged: its last pages are missing. Copy it again.")


def _check_claims(path: Path, tiff: Any) -> None:
    """Refuses metadata that claims too many planes.

    tifffile makes a list of all the planes that the metadata claims.
    """
    summary = summary_of(tiff)
    counts = [math.prod(int(summary.get(key, 1)) for key in ("Channels", "Slices", "Positions", "Frames"))]
    for pixels in re.findall(r"<(?:\w+:)?Pixels\b[^>]*", tiff.ome_metadata or ""):
        counts.append(math.prod(map(int, re.findall(r"Size[CZT]=.(\d+)", pixels))))
    if max(counts) > MAX_PLANES:
        raise InputError(f"{path} claims {max(counts):,} images; a TIFF may have up to {MAX_PLANES:,}.")


def _stacks(tiff: Any) -> dict[str, Stack]:
    """Gives the stacks by the number of their first series, without what is marked as a preview or a mask."""
    single = [each for each in tiff.series if each.kind == "ome" and each.ndim == 2]
    if len(single) > 1 and (wavelengths := from_names([each.name for each in single])):
        # Each band is an image of its own.
        stack = Stack.of_pages(tiff.series.index(single[0]), [each.pages[0] for each in single])
        return {str(stack.number): replace(stack, wavelengths_nm=wavelengths)}
    stacks: dict[str, Stack] = {}
    loose: dict[Any, list[tuple[int, Any]]] = defaultdict(list)
    # An LSM file's second series is its thumbnail.
    for number, series in enumerate(tiff.series[: 1 if tiff.is_lsm else None]):
        if series.name.lower() in PREVIEWS and number:
            continue
        if series.kind in ("generic", "uniform") or (series.kind == "shaped" and series.ndim == 2):
            pages = [page for page in map(_with_tags, series.pages) if not (page.is_reduced or page.is_mask)]
            loose[series.keyframe.shape, series.dtype] += [(number, page) for page in pages]
        elif not series.keyframe.is_reduced:
            stacks[str(number)] = Stack(number, series.shape, series.axes, series.dtype, series)
    for found in filter(None, loose.values()):
        stacks[str(found[0][0])] = Stack.of_pages(found[0][0], [page for _, page in found])
    return stacks


def _likely_bands(stacks: dict[str, Stack]) -> list[str]:
    """Names the stacks that may hold the bands.

    A colour image beside grey ones may be their preview, so it is never taken unasked.
    """
    images = [name for name, each in stacks.items() if each.dtype.kind != "b"] or list(stacks)
    return [name for name in images if stacks[name].planes > 1 and not stacks[name].is_colour] or images


def _with_tags(page: Any) -> Any:
    return page if page.is_frame is False or page.is_virtual else page.aspage()


def _with_every_page(path: Path, tiff: Any, stack: Stack, hints: Hints) -> Stack:
    """Gives the stack with any pages that its metadata leaves out, or refuses the file.

    Metadata that describes fewer images than there are would lose bands unseen.
    """
    planes = stack.planes
    if stack.series.kind == "imagej" and tiff.imagej_metadata.get("images", 1) > planes:
        raise InputError(f"{path} is too short: some of its images are missing. Copy it again.")
    described = sum(each.size // each.keyframe.size for each in tiff.series)
    if len(tiff.pages) <= described:
        return stack
    pages = [page for page in map(_with_tags, tiff.pages) if not page.is_reduced]
    pages = [page for page in pages if (page.shape, page.dtype) == (stack.series.keyframe.shape, stack.dtype)]
    if len(pages) <= described:
        return stack
    if not hints.axes:
        raise InputError(
            f"{path} has {len(pages)} images, but its metadata describes {described}. If each image is a "
            "band of one cube, give `axes='byx'`."
        )
    return Stack.of_pages(stack.number, pages)


def _pixels(path: Path, tiff: Any, stack: Stack, selection: Selection) -> tuple[ArraySource, list[Any]]:
    """Gives the cube, and the page of each band if it has one."""
    series, pages = stack.series, stack.pages
    outer = stack.shape[:-2]
    is_plain = [letter for axis, letter in selection.kept.items() if axis >= len(outer)] == ["y", "x"]
    by_band = is_plain and len(pages) == math.prod(outer) and "S" not in stack.axes
    places = selection.places() if by_band else []
    own = [pages[int(np.ravel_multi_index(place, outer)) if outer else 0] for place in places]
    if series is not None and series.dataoffset is not None and series.keyframe.parent is tiff:
        stored = mapped(path, stack.shape, stack.dtype.newbyteorder(tiff.byteorder), series.dataoffset)
        return selection.of_array(stack.dtype, stored), own
    taken = [page for page in (own or pages) if page is not None and any(page.databytecounts)]
    is_cut_short = (
        by_band and taken and (series is None or not series.is_multifile or series.kind == "mmstack")
    )
    if len(taken) < len(own or pages) and not (is_cut_short and _names_no_other_file(tiff)):
        raise InputError(f"{path} lacks some of its planes: copy it again, with its companion files.")
    if taken[-1].parent is tiff:
        check_length(path, taken[-1].dataoffsets[-1] + taken[-1].databytecounts[-1], "its directory")
    if by_band:
        planes = {
            place: partial(_plane, page)
            for place, page in zip(places, own, strict=True)
            if page is not None and any(page.databytecounts)
        }
        return selection.of_planes(stack.dtype, planes), own
    if len(pages) == 1 and len(stack.shape) == 3 and not tiff.is_lsm and pages[0].index == 0:
        return selection.of_array(stack.dtype, partial(_samples, path, stack.axes == "YXS")), own
    return selection.of_array(stack.dtype, _by_page(stack)), own


def _names_no_other_file(tiff: Any) -> bool:
    names = set(re.findall(r'FileName="([^"]*)"', tiff.ome_metadata or ""))
    return len(names) <= 1 or all(
        (Path(tiff.filehandle.dirname) / Path(name).name).exists() for name in names
    )


def _plane(page: Any) -> np.ndarray:
    # The companion files of an OME-TIFF are closed once they have been listed.
    page.parent.filehandle.open()
    return page.asarray()


def _samples(path: Path, by_pixel: bool, window: Any) -> np.ndarray:
    """Reads part of a page that holds all the bands, which tifffile would decode whole."""
    with open_raster(path, ["GTiff"], "a TIFF image") as dataset:
        block = read_window(dataset, (window[2], *window[:2]) if by_pixel else window, by_pixel)
    return block.transpose(1, 2, 0) if by_pixel else block


def _by_page(stack: Stack) -> Callable[[Any], np.ndarray]:
    pages = stack.pages
    outer = next(at for at in range(len(stack.shape)) if math.prod(stack.shape[:at]) == len(pages))
    numbers = np.arange(len(pages)).reshape(stack.shape[:outer])

    def read_part(index: Any) -> np.ndarray:
        wanted = numbers[index[:outer]]
        parts = [_plane(pages[at]).reshape(stack.shape[outer:])[index[outer:]].copy() for at in wanted.flat]
        return np.reshape(parts, (*wanted.shape, *parts[0].shape))

    return read_part


def write(cube: Export, path: Path) -> None:
    """Writes OME-TIFF."""
    image, notes = cube.image, cube.notes
    dtype = cube.storable(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"))
    with tifffile.TiffWriter(
        path, bigtiff=math.prod(image.shape) * dtype.itemsize > 2**32 - 2**26, ome=False
    ) as tiff:
        for band in cube.bands():
            plane = band.astype(dtype, copy=False)
            tiff.write(plane, contiguous=True, photometric="minisblack", description="OME", metadata=None)
    metadata: dict[str, Any] = {
        "Name": notes.values or image.name,
        "Description": f"Bandloom {notes.as_json()}",
    }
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
