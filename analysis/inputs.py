"""Lets the public functions take a path or an array wherever they take a cube."""

from pathlib import Path

import numpy as np

from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from ..store.formats.cube import ForeignCube
from ..store.formats.source import ArraySource
from .cubes import open_image

CubeLike = FrameSource | np.ndarray | str | Path


def frame_source(cube: CubeLike) -> FrameSource:
    """Opens a path, or wraps an array of bands, rows and columns, whose wavelengths are then unknown."""
    if isinstance(cube, str | Path):
        return open_image(cube)
    if isinstance(cube, np.ndarray):
        if cube.ndim != 3:
            raise InputError(f"A cube has bands, rows and columns, but this array's shape is {cube.shape}.")
        values = np.ma.filled(cube.astype("f4"), np.nan) if np.ma.isMaskedArray(cube) else cube
        return ForeignCube("the array", ArraySource(values.shape, "byx", values.dtype, values.__getitem__))
    if not hasattr(cube, "frames"):
        raise InputError(
            f"Give a cube from `bandloom.open`, a path or a numpy array, not {type(cube).__name__}."
        )
    return cube
