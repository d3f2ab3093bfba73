"""What the user says that a file's values and pixels are."""

import math
import re
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ...protocols.errors import InputError
from ...protocols.plan import Mode
from .source import ArraySource, reading

# Glare may reflect more than the white target, but most of an image does not reflect twice as much.
MOST_REFLECTED = 2.0
SAMPLE_SIDE = 256


def declare_pixel_size(source: ArraySource, size_um: float | None) -> None:
    if size_um is None:
        return
    if not (isinstance(size_um, int | float | np.number) and 0 < size_um < math.inf):
        raise InputError(f"`pixel_size=` takes a width in micrometres, above 0, not {size_um}.")
    source.pixel_size_um = (float(size_um), float(size_um))


def declare_values(path: Path, source: ArraySource, given: str | None) -> None:
    """Takes the user's word over the file's, and neither where the numbers cannot be what it says."""
    notes = source.notes
    if given is None:
        if notes.calibrated and not notes.values and _typical(path, source) > MOST_REFLECTED:
            notes.calibrated = None
        return
    found = re.fullmatch(r" *([a-z]+) *(?:/ *([1-9][0-9]*))? *", given.lower())
    if not found or found[1] not in get_args(Mode):
        raise InputError(
            f"`values=` takes {', '.join(get_args(Mode))}, or with the number that stands for 1, "
            f"as in reflectance/10000; not '{given}'."
        )
    mode: Any = found[1]
    if notes.counts_of or (notes.values and notes.calibrated != mode):
        raise InputError(f"{path} holds {notes.values}: leave out `values=`.")
    if found[2]:
        source.scale, notes.scale, notes.prepared = 1 / int(found[2]), 1.0, False
    notes.calibrated = mode
    if mode != "fluorescence" and (typical := _typical(path, source)) > MOST_REFLECTED:
        raise InputError(
            f"{path} has values of about {typical:.3g}, but {mode} runs from 0 to 1. Give the number that "
            f"stands for 1, as in `values='{mode}/100'` for percent; or for raw counts, `white=` and `dark=`."
        )


def _typical(path: Path, source: ArraySource) -> float:
    """The median size of the values in the middle of the cube, leaving out a masked background."""
    window = []
    for axis, size in enumerate(source.shape):
        count = 1 if axis == source.strips else min(size, SAMPLE_SIDE)
        window.append(slice((size - count) // 2, (size + count) // 2))
    with reading(path, "a cube"):
        stored = source.read(tuple(window))
    stored = stored[(np.abs(stored.astype(float)) < 1e30) & (stored != 0) & ~np.isin(stored, source.no_data)]
    gain, offset = float(np.median(source.gains or 1)), float(np.median(source.offsets or 0))
    values = np.abs(stored.astype(float) * gain + offset) * source.scale * source.notes.scale
    return float(np.median(values)) if values.size else 0.0
