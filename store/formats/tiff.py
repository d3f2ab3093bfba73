"""TIFF stacks: OME, ImageJ, Zeiss LSM, GDAL's and plain ones."""

import math
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ...protocols.errors import InputError
from .rasters import open_raster, read_window
from .source import ArraySource, Export, Hints, Notes, Window, check_length, choose, mapped, settle_axes
from .wavelengths import from_names, micrometres, to_nm

Read = Callable[[Window], np.ndarray]


def read(path: Path, hints: Hints) -> ArraySource:
    tiff = tifffile.TiffFile(path)
    try:
        source = _source(path, tiff, hints)
    except BaseException:
        tiff.close()
        raise
    weakref.finalize(source, tiff.close)
    return source


def _source(path: Path, tiff: Any, hints: Hints) -> ArraySource:
    _check_whole(path, tiff)
    # An LSM file's second series is its thumbnail.
    found = {str(number): each for number, each in enumerate(tiff.series[: 1 if tiff.is_lsm else None])}
    kinds = {(each.shape, each.dtype) for each in found.values()}
    if tiff.is_shaped and len(found) > len(kinds) == 1 and found["0"].ndim == 2:
        # Pages that were appended one by one.
        pages = [each.keyframe for each in found.values()]
        return ArraySource((len(pages), *pages[0].shape), "byx", pages[0].dtype, _page_reader(pages))
    stacks = [name for name, each in found.items() if each.ndim > 2]
    number = choose(path, stacks or list(found), hints.variable, "image")
    series = found[number]
    if series.ndim > 3:
        sizes = ", ".join(f"{name} {size}" for name, size in series.sizes.items())
        raise InputError(f"{path} has more axes than a cube ({sizes}): save one plane and time on its own.")
    shape = (1, *series.shape)[-3:]
    if (
        tiff.is_imagej
        and tiff.imagej_metadata.get("images", 1) > math.prod(shape[:-2])
        and "S" not in series.axes
    ):
        raise InputError(f"{path} is too short: some of its images are missing. Copy it again.")
    source = ArraySource(
        shape, "yxb" if series.axes == "YXS" else "byx", series.dtype, _reader(path, tiff, series)
    )
    if tiff.is_lsm:
        _describe_lsm(source, tiff.lsm_metadata)
    elif tiff.is_ome:
        _describe_ome(source, tiff.ome_metadata, int(number))
    elif tiff.is_imagej:
        _describe_imagej(source, tiff)
    elif tiff.gdal_metadata or "GDAL_NODATA" in series.keyframe.tags:
        _describe_gdal(source, path, hints.unit)
    if hints.axes or series.kind == "shaped":
        # An array of rows, columns, bands is saved as one narrow page a row, and does not say so.
        doubtful = series.axes == "QYX" and 2 * shape[2] < min(shape[:2])
        source.axes = settle_axes(
            path, shape, hints, source.wavelengths_nm, None if doubtful else source.axes
        )
    return source


def _check_whole(path: Path, tiff: Any) -> None:
    """Each page points to the next. Where that leads nowhere, tifffile carries on with the pages before."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise InputError(f"{path} is too short, or damaged: its last pages are missing. Copy it again.")


def _reader(path: Path, tiff: Any, series: Any) -> Read:
    shape = (1, *series.shape)[-3:]
    if series.dataoffset is not None and series.keyframe.parent is tiff:
        return mapped(path, shape, series.dtype.newbyteorder(tiff.byteorder), series.dataoffset)
    pages = list(series.pages)
    if any(page is None for page in pages):
        raise InputError(f"{path} lacks some of its planes: copy it again, with its companion files.")
    if pages[-1].parent is tiff:
        check_length(path, pages[-1].dataoffsets[-1] + pages[-1].databytecounts[-1], "its directory")
    if len(pages) == shape[0]:
        return _page_reader(pages)
    if tiff.is_lsm or len(pages) > 1:
        return lambda window: series.asarray().reshape(shape)[window]

    def read_samples(window: Window) -> np.ndarray:
        by_pixel = series.axes == "YXS"
        with open_raster(path, ["GTiff"], "a TIFF image") as dataset:
            block = read_window(dataset, (window[2], *window[:2]) if by_pixel else window, by_pixel)
        return block.transpose(1, 2, 0) if by_pixel else block

    return read_samples


def _page_reader(pages: list[Any]) -> Read:
    def plane(page: Any) -> np.ndarray:
        # The companion files of an OME-TIFF are closed once they have been listed.
        page.parent.filehandle.open()
        return page.asarray()

    return lambda window: np.stack([plane(page)[window[1:]].copy() for page in pages[window[0]]])


def _describe_lsm(source: ArraySource, metadata: dict[str, Any]) -> None:
    edges = np.reshape(metadata.get("ChannelWavelength", ()), (-1, 2))
    if len(edges) == source.size("b"):
        source.wavelengths_nm = to_nm(edges.mean(axis=1), "m")
    source.pixel_size_um = micrometres((metadata["VoxelSizeY"], "m"), (metadata["VoxelSizeX"], "m"))


def _describe_ome(source: ArraySource, xml: str, number: int) -> None:
    image = ElementTree.fromstring(xml).findall("{*}Image")[number]
    pixels = image.findall("{*}Pixels")[0]
    channels = pixels.findall("{*}Channel")
    if len(channels) == source.size("b"):
        stated = [
            to_nm([float(each.get("EmissionWavelength", 0))], each.get("EmissionWavelengthUnit", "nm"))
            for each in channels
        ]
        named = from_names([each.get("Name", "") for each in channels])
        source.wavelengths_nm = tuple(each[0] for each in stated if each) if all(stated) else named
    source.pixel_size_um = micrometres(
        *((float(pixels.get(f"PhysicalSize{a}", 0)), pixels.get(f"PhysicalSize{a}Unit", "um")) for a in "YX")
    )
    description = image.findtext("{*}Description") or ""
    if description.startswith("Bandloom {"):
        source.notes = Notes.model_validate_json(description.removeprefix("Bandloom "))


def _describe_imagej(source: ArraySource, tiff: Any) -> None:
    labels, unit = tiff.imagej_metadata.get("Labels", []), tiff.imagej_metadata.get("unit", "")
    if isinstance(labels, list) and len(labels) == source.size("b"):
        source.wavelengths_nm = from_names([label.split("\n")[0] for label in labels])
    across, down = tiff.pages.first.resolution
    if unit and across and down:
        unit = unit.replace("\\u00B5", "u")
        source.pixel_size_um = micrometres((1 / down, unit), (1 / across, unit))


def _describe_gdal(source: ArraySource, path: Path, unit: str | None) -> None:
    with open_raster(path, ["GTiff"], "a TIFF image") as dataset:
        source.no_data = None if dataset.nodata is None or math.isnan(dataset.nodata) else dataset.nodata
        if dataset.count != source.size("b"):
            return
        source.gains = () if set(dataset.scales) == {1} else dataset.scales
        source.offsets = dataset.offsets if any(dataset.offsets) else ()
        tags = [dataset.tags(band) for band in dataset.indexes]
        stated = to_nm([each.get("wavelength", 0) for each in tags], unit or tags[0].get("wavelength_units"))
        source.wavelengths_nm = stated or from_names([name or "" for name in dataset.descriptions])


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
