"""Zeiss's CZI files."""

import math
import re
import weakref
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import numpy as np

from ...protocols.errors import InputError
from .axes import Place, select, stack_axes
from .source import ArraySource, Hints
from .wavelengths import agreed, from_names, micrometres, to_nm

AXES = {"S": "p", "M": "tile", "H": "phase", "V": "view", "I": "illumination", "R": "rotation", "B": "block"}
ZSTD, ZSTD_WITH_HEADER = 5, 6


def read(path: Path, hints: Hints) -> ArraySource:
    file: Any = czifile.CziFile(str(path))
    weakref.finalize(file, file._fh.close)
    # Smaller copies, for zooming out, are stored at less than their size.
    blocks = [each for each in file.subblock_directory if each.stored_shape == each.shape]
    if len({each.dtype for each in blocks}) != 1 or any(
        each.shape[-1] != 1 or each.axes[-3:] != "YX0" for each in blocks
    ):
        raise InputError(f"{path} must hold grey images, all of one depth.")
    starts = [{each.dimension: each.start for each in block.dimension_entries} for block in blocks]
    keys = [
        key for key in dict.fromkeys(key for each in starts for key in each) if key not in ("Y", "X", "M")
    ]
    pieces = _by_plane(blocks, starts, keys)
    if not all(map(_fit_together, pieces.values())):
        # The tiles of a mosaic overlap, and are not stitched: each is a cube of its own.
        keys.append("M")
        pieces = _by_plane(blocks, starts, keys)
    sizes = {_extent(each)[1] for each in pieces.values()}
    if len(sizes) != 1 or not all(map(_fit_together, pieces.values())):
        raise InputError(f"{path} has images that overlap or differ in size: save one scene, stitched.")
    ((rows, columns),), dtype = sizes, np.dtype(blocks[0].dtype)
    metadata = ElementTree.fromstring(file.metadata() or "<none/>")
    channels = metadata.findall(".//Information/Image/Dimensions/Channels/Channel")
    ticks = [
        {place[axis] for place in pieces} | set(range(len(channels)) if key == "C" else ())
        for axis, key in enumerate(keys)
    ]
    index = [{value: at for at, value in enumerate(sorted(each))} for each in ticks]
    planes = {
        tuple(index[axis][value] for axis, value in enumerate(place)): partial(_plane, file, each)
        for place, each in pieces.items()
    }
    names = [*(AXES.get(key, key.lower()) for key in keys), "y", "x"]
    shape = [*map(len, index), rows, columns]
    selection = select(path, stack_axes(names, shape, hints) if hints.axes else names, shape, hints)
    source = selection.of_planes(dtype, planes)
    if len(channels) == source.size("b"):
        source.wavelengths_nm = _wavelengths(channels)
    steps = (metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "YX")
    source.pixel_size_um = micrometres(*((float(step or 0), "m") for step in steps))
    return source


def _wavelengths(channels: list[ElementTree.Element]) -> tuple[float, ...] | None:
    """Gives each channel's wavelength: the middle of what was detected.

    `EmissionWavelength` may be a dye's peak, so it comes second.
    """
    ranges = [
        re.fullmatch(r"([\d.]+)-([\d.]+)", each.findtext("DetectionWavelength/Ranges", ""))
        for each in channels
    ]
    if all(ranges):
        return to_nm([(float(each[1]) + float(each[2])) / 2 for each in ranges if each], "nm")
    stated = to_nm([float(each.findtext("EmissionWavelength") or 0) for each in channels], "nm")
    return agreed(stated, from_names([each.get("Name", "") for each in channels]))


def _by_plane(blocks: list[Any], starts: list[dict[str, int]], keys: list[str]) -> dict[Place, list[Any]]:
    pieces = defaultdict(list)
    for block, start in zip(blocks, starts, strict=True):
        pieces[tuple(start.get(key, 0) for key in keys)].append(block)
    return pieces


def _extent(pieces: list[Any]) -> tuple[np.ndarray, tuple[int, ...]]:
    """The first row and column that the pieces cover, and how many."""
    first = np.min([each.start[-3:-1] for each in pieces], axis=0)
    last = np.max([np.add(each.start[-3:-1], each.shape[-3:-1]) for each in pieces], axis=0)
    return first, tuple((last - first).tolist())


def _fit_together(pieces: list[Any]) -> bool:
    """Whether the pieces fill their extent exactly, as a large image's do, with no gap or overlap."""
    return sum(math.prod(each.shape) for each in pieces) == math.prod(_extent(pieces)[1])


def _plane(file: Any, pieces: list[Any]) -> np.ndarray:
    """Assembles a plane from its pieces. Takes `file` so that it stays open."""
    first, size = _extent(pieces)
    plane = np.zeros(size, pieces[0].dtype)
    for each in pieces:
        (top, left), (rows, columns) = each.start[-3:-1] - first, each.shape[-3:-1]
        plane[top : top + rows, left : left + columns] = _pixels(each).reshape(rows, columns)
    return plane


def _pixels(block: Any) -> np.ndarray:
    """Decodes a block's pixels. czifile predates ZEN's default compression."""
    segment = block.data_segment()
    if block.compression not in (ZSTD, ZSTD_WITH_HEADER):
        return segment.data(resize=False)
    from imagecodecs import zstd_decode

    packed = segment.data(raw=True)
    header = packed[: packed[0]] if block.compression == ZSTD_WITH_HEADER else b""
    values = np.frombuffer(zstd_decode(packed[len(header) :]), np.uint8)
    # All the low bytes may come first, and then all the high ones.
    is_split = len(header) == 3 and header[2] & 1 and np.dtype(block.dtype).itemsize == 2
    return (values.reshape(2, -1).T.ravel() if is_split else values).view(block.dtype)
