"""Opens what a user gives as a cube: a path, an array, or a cube that is open already."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..cubes.cube import Cube
from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from ..protocols.plan import JOINED
from ..store.cubes import open_cube, stored_scan
from ..store.formats.cube import ForeignCube
from ..store.formats.source import ArraySource

CubeLike = FrameSource | np.ndarray | str | Path
Progress = Callable[[float, float, str], None]
"""Is told how much is done, out of how much, and what is being done."""


def open_image(
    path: str | Path, acquisition: str | None = None, *, raw: bool = False, **options: Any
) -> Cube:
    """Opens a scan or another program's cube, without reading its values yet.

    Args:
        path: A scan, or another program's file or folder; `docs/formats.md` lists them.
        acquisition: Which of a scan's images: the first unless named, or `joined` for two cameras' bands.
        raw: Give the values as stored, neither calibrated nor registered.
        **options: For another program's cube: `wavelengths` (a list in nm, a range such as "400:700:10",
            or a file), `variable`, `axes` (such as "yxb"), `white` and `dark` (paths), `saturation`
            (counts), `values` (such as "reflectance"), `pixel_size` (µm), `at` (such as "t=1,p=0"), and
            `all_bands`, which keeps a place for those that the file marks as bad.

    Raises:
        InputError: The file is missing, damaged or ambiguous.
    """
    if acquisition == JOINED and stored_scan(first := open_cube(path, None, **options)):
        return Cube(first, raw, joined=True)
    return Cube(open_cube(path, acquisition, **options), raw)


# Its name as `bandloom.open`.
open = open_image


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
