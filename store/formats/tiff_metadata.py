"""What each writer of TIFF says about its bands and values."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...protocols.errors import InputError
from . import ome
from .rasters import open_raster
from .source import ArraySource, Hints, stopped_early
from .wavelengths import agreed, from_names, micrometres, to_nm

# The private tag in which the spectral TIFFs of ODSI-DB list their wavelengths.
WAVELENGTHS_TAG = 65000
STRAIGHT_LINE, UNCALIBRATED = 0, 20
_STATED = re.compile(r"wavelength(?:_nm)?\W{1,4}(\d+(?:\.\d+)?)(?![\d.]* ?(?:nm)? ?-)", re.IGNORECASE)


@dataclass
class Stack:
    """The pages that make up one array: one of tifffile's series, or pages that are alike."""

    number: int
    shape: tuple[int, ...]
    axes: str
    dtype: np.dtype
    series: Any = None
    loose: list[Any] = field(default_factory=list)
    wavelengths_nm: tuple[float, ...] | None = None

    @classmethod
    def of_pages(cls, number: int, pages: list[Any]) -> "Stack":
        first, stacked = pages[0], len(pages) > 1
        shape = (len(pages), *first.shape) if stacked else first.shape
        return cls(number, shape, "I" * stacked + first.axes, first.dtype, loose=pages)

    @cached_property
    def pages(self) -> list[Any]:
        return self.loose or list(self.series.pages)

    @property
    def planes(self) -> int:
        return math.prod(size for axis, size in zip(self.axes, self.shape, strict=True) if axis not in "YX")

    @property
    def is_colour(self) -> bool:
        page = self.loose[0] if self.loose else self.series.keyframe
        return page.photometric in (2, 6) and self.planes <= 4


def wavelengths_of(tiff: Any, stack: Stack, count: int, pages: Sequence[Any]) -> tuple[float, ...] | None:
    """Gives the wavelengths of `count` bands, which lie on `pages` if each has its own."""
    if stack.wavelengths_nm:
        return stack.wavelengths_nm
    if tiff.is_lsm:
        edges = np.reshape(tiff.lsm_metadata.get("ChannelWavelength", ()), (-1, 2))
        return to_nm(edges.mean(axis=1), "m") if len(edges) == count else None
    summary = summary_of(tiff)
    accounts = [from_names(summary.get("ChNames", [])[:count] if "C" in stack.axes else [])]
    if tiff.is_ome:
        accounts += ome.wavelengths(ome.Image(tiff.ome_metadata, stack.number), count)
    elif tiff.is_imagej:
        labels = tiff.imagej_metadata.get("Labels", [])
        if isinstance(labels, list) and len(labels) == stack.planes:
            own = [labels[page.index] for page in pages] if len(labels) > count else labels
            accounts.append(from_names([label.split("\n")[0] for label in own]))
    else:
        accounts.append(_tagged(tiff, stack))
        if stack.series is None or stack.series.kind != "shaped":
            accounts += _on_each_page([page.aspage() for page in pages])
    return agreed(*(each for each in accounts if each and len(each) == count))


def describe(path: Path, tiff: Any, stack: Stack, source: ArraySource, hints: Hints) -> None:
    """Adds the pixel size, the exposures and the meaning of the values."""
    if tiff.is_lsm:
        source.pixel_size_um = micrometres(*((tiff.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "YX"))
    elif tiff.is_ome:
        ome.describe(path, ome.Image(tiff.ome_metadata, stack.number), source)
    elif tiff.is_imagej:
        across, down = tiff.pages.first.resolution
        if (length := tiff.imagej_metadata.get("unit", "").replace("\\u00B5", "u")) and across and down:
            source.pixel_size_um = micrometres((1 / down, length), (1 / across, length))
    elif tiff.is_qpi:
        _describe_qpi(stack, source)
    if tiff.is_imagej:
        source.calibrate(*imagej_calibration(path, tiff.imagej_metadata))
    elif tiff.gdal_metadata or "GDAL_NODATA" in tiff.pages.first.tags:
        _describe_gdal(source, path, hints.unit)
    count, listed = source.size("b"), len(_tagged(tiff, stack) or ())
    if 0 < listed < count and not hints.wavelengths_nm:
        raise InputError(
            f"{path} lists {listed} wavelengths for {count} like images, so some are not bands: remove those."
        )
    if listed > count and not stack.is_colour:
        source.remarks.append(stopped_early(path, count, listed))
    if tiff.is_mdgel:
        raise InputError(f"{path} holds scaled or square-root counts: save it with linear values.")
    summary = summary_of(tiff)
    if (planned := int(summary.get("Channels", 0))) > source.size("b") and not source.remarks:
        source.remarks.append(stopped_early(path, source.size("b"), planned))
    if size := float(summary.get("PixelSize_um") or 0):
        source.pixel_size_um = source.pixel_size_um or (size, size)


def imagej_calibration(path: Path, metadata: Mapping[str, Any]) -> tuple[float, float]:
    """Gives the gain and the offset. ImageJ stores signed 16-bit values as unsigned, with an offset."""
    function = int(metadata.get("cf", UNCALIBRATED))
    if function not in (STRAIGHT_LINE, UNCALIBRATED):
        raise InputError(
            f"{path} has a curved ImageJ calibration: convert it there to 32-bit, which applies it."
        )
    return (float(metadata["c1"]), float(metadata["c0"])) if function == STRAIGHT_LINE else (1.0, 0.0)


def summary_of(tiff: Any) -> dict[str, Any]:
    """Micro-Manager's plan of the acquisition."""
    return (tiff.micromanager_metadata or {}).get("Summary", {}) if tiff.is_micromanager else {}


def _tagged(tiff: Any, stack: Stack) -> tuple[float, ...] | None:
    pages = (tiff.pages.first, stack.loose[0].aspage() if stack.loose else stack.series.keyframe)
    lists = (np.asarray(page.tags.valueof(WAVELENGTHS_TAG)) for page in pages)
    return next((to_nm(each, None) for each in lists if each.dtype.kind in "iuf" and each.ndim == 1), None)


def _on_each_page(pages: list[Any]) -> list[tuple[float, ...] | None]:
    texts = [page.description for page in pages]
    stated = [_STATED.findall(text) for text in texts]
    elements = [re.search(r"<Name>([^<]*)</Name>", text) for text in texts]
    return [
        to_nm([each[0] for each in stated], None) if all(len(each) == 1 for each in stated) else None,
        from_names([found[1] if found else text for found, text in zip(elements, texts, strict=True)]),
        from_names([str(page.tags.valueof("PageName", "")) for page in pages]),
    ]


def _describe_qpi(stack: Stack, source: ArraySource) -> None:
    pages = [page.aspage() for page in stack.pages]
    exposures_us = [
        float(ElementTree.fromstring(page.description).findtext("ExposureTime") or 0) for page in pages
    ]
    source.exposures_ms = [each / 1000 for each in exposures_us] if all(exposures_us) else ()
    if pages[0].resolutionunit.name == "CENTIMETER":
        source.pixel_size_um = micrometres(*((1 / each, "cm") for each in pages[0].resolution[::-1]))


def _describe_gdal(source: ArraySource, path: Path, unit: str | None) -> None:
    with open_raster(path, ["GTiff"], "a TIFF image") as dataset:
        source.no_data = [] if dataset.nodata is None or math.isnan(dataset.nodata) else [dataset.nodata]
        if dataset.count != source.size("b"):
            source.calibrate(dataset.scales[0], dataset.offsets[0])
            return
        source.gains = () if set(dataset.scales) == {1} else dataset.scales
        source.offsets = dataset.offsets if any(dataset.offsets) else ()
        tags = [dataset.tags(band) for band in dataset.indexes]
        stated = to_nm([each.get("wavelength", 0) for each in tags], unit or tags[0].get("wavelength_units"))
        named = None if stated and unit else from_names([name or "" for name in dataset.descriptions])
        source.wavelengths_nm = agreed(stated, named, source.wavelengths_nm)
