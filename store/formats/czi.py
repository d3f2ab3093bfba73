"""Zeiss's CZI files."""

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
from .axes import select, stack_axes
from .source import ArraySource, Hints
from .wavelengths import agreed, from_names, micrometres, to_nm

AXES = {"S": "p", "M": "tile", "H": "phase", "V": "view", "I": "illumination", "R": "rotation", "B": "block"}
ZSTD, ZSTD_WITH_HEADER = 5, 6


def read(path: Path, hints: Hints) -> ArraySource:
    """Each tile of a mosaic is a cube of its own: they overlap, and are not stitched."""
    file: Any = czifile.CziFile(str(path))
    weakref.finalize(file, file._fh.close)
    # Smaller copies, for zooming out, are stored at less than their size.
    blocks = [each for each in file.subblock_directory if each.stored_shape == each.shape]
    kinds = {(each.shape[-3:], each.dtype, each.axes[-3:]) for each in blocks}
    if len(kinds) != 1 or blocks[0].shape[-1] != 1 or blocks[0].axes[-3:] != "YX0":
        raise InputError(f"{path} must hold grey images, all of one size and depth.")
    (rows, columns, _), dtype = blocks[0].shape[-3:], np.dtype(blocks[0].dtype)
    starts = [{each.dimension: each.start for each in block.dimension_entries} for block in blocks]
    keys = [key for key in dict.fromkeys(key for each in starts for key in each) if key not in ("Y", "X")]
    metadata = ElementTree.fromstring(file.metadata() or "<none/>")
    channels = metadata.findall(".//Information/Image/Dimensions/Channels/Channel")
    ticks = defaultdict(set, {"C": set(range(len(channels)))})
    for each in starts:
        for key in keys:
            ticks[key].add(each.get(key, 0))
    index = {key: {value: at for at, value in enumerate(sorted(ticks[key]))} for key in keys}
    planes = {
        tuple(index[key][each.get(key, 0)] for key in keys): partial(_pixels, file, block)
        for each, block in zip(starts, blocks, strict=True)
    }
    if len(planes) < len(blocks):
        raise InputError(f"{path} stores its images in pieces: stitch them in ZEN, or export OME-TIFF.")
    names = [*(AXES.get(key, key.lower()) for key in keys), "y", "x"]
    shape = [*(len(index[key]) for key in keys), rows, columns]
    selection = select(path, stack_axes(names, shape, hints) if hints.axes else names, shape, hints)
    source = selection.of_planes(dtype, planes)
    if len(channels) == source.size("b"):
        source.wavelengths_nm = _wavelengths(channels)
    steps = (metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "YX")
    source.pixel_size_um = micrometres(*((float(step or 0), "m") for step in steps))
    return source


def _wavelengths(channels: list[ElementTree.Element]) -> tuple[float, ...] | None:
    """The middle of what was detected. `EmissionWavelength` may be a dye's peak, so it comes second."""
    ranges = [
        re.fullmatch(r"([\d.]+)-([\d.]+)", each.findtext("DetectionWavelength/Ranges", ""))
        for each in channels
    ]
    if all(ranges):
        return to_nm([(float(each[1]) + float(each[2])) / 2 for each in ranges if each], "nm")
    stated = to_nm([float(each.findtext("EmissionWavelength") or 0) for each in channels], "nm")
    return agreed(stated, from_names([each.get("Name", "") for each in channels]))


def _pixels(file: Any, block: Any) -> np.ndarray:
    """Takes `file` so that it stays open. czifile predates ZEN's default compression."""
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
