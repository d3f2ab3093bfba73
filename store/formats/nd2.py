"""Nikon's ND2 files."""

import math
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from ...protocols.errors import InputError
from .axes import select, stack_axes
from .source import ArraySource, Hints
from .wavelengths import agreed, from_names, micrometres, to_nm


def read(path: Path, hints: Hints) -> ArraySource:
    with nd2.ND2File(path) as file:
        if file.is_rgb:
            raise InputError(f"{path} holds colour images, not bands.")
        dtype, attributes, sizes = np.dtype(file.dtype), file.attributes, dict(file.sizes)
        channels = [each.channel for each in file.metadata.channels or ()]
        is_scaled = all(all(each.volume.axesCalibrated[:2]) for each in file.metadata.channels or ())
        step = file.voxel_size()
    # A frame holds each pixel's channels together.
    frame = {"y": sizes.pop("Y", 1), "x": sizes.pop("X", 1), "c": sizes.pop("C", 1)}
    loops = tuple(sizes.values())
    names, shape = [*map(str.lower, sizes), *frame], [*loops, *frame.values()]
    if attributes.sequenceCount < math.prod(loops):
        raise InputError(
            f"{path} was stopped early: it has {attributes.sequenceCount} of {math.prod(loops)} frames. "
            "Save those that are whole as a new file."
        )

    def read_part(index: tuple[Any, ...]) -> np.ndarray:
        numbers = np.arange(math.prod(loops)).reshape(loops)[index[:-3]]
        # It is mapped anew each time, so that the pages read do not pile up in memory.
        with nd2.ND2File(path) as file:
            parts = [_part(file, int(number), frame, index[-3:]) for number in numbers.flat]
        return np.reshape(parts, (*numbers.shape, *parts[0].shape))

    selection = select(path, stack_axes(names, shape, hints) if hints.axes else names, shape, hints)
    source = selection.of_array(dtype, read_part)
    if len(channels) == source.size("b"):
        stated = to_nm([each.emissionLambdaNm or 0 for each in channels], "nm")
        source.wavelengths_nm = agreed(stated, from_names([each.name for each in channels]))
    source.pixel_size_um = micrometres((step.y, "um"), (step.x, "um")) if is_scaled and channels else None
    return source


def _part(file: Any, number: int, frame: dict[str, int], index: tuple[Any, ...]) -> np.ndarray:
    pixels = file.read_frame(number).reshape(frame["c"], frame["y"], frame["x"])
    return pixels.transpose(1, 2, 0)[index].copy()
