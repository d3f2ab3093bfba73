"""Opens what a user gives as a cube."""

from pathlib import Path
from typing import Any

from ..cubes.cube import Cube
from ..protocols.plan import JOINED
from ..store.cubes import open_cube, stored_scan


def open_image(
    path: str | Path, acquisition: str | None = None, *, raw: bool = False, **options: Any
) -> Cube:
    """Opens a scan or another program's cube, without reading its values yet.

    Args:
        path: A scan, or an ENVI, TIFF, OME-Zarr, MATLAB or NumPy file, or a folder of bands.
        acquisition: Which of a scan's images: the first unless named, or `joined` for two cameras' bands.
        raw: Give the values as stored, neither calibrated nor registered.
        **options: For another program's cube: `wavelengths` (a list in nm, a range such as "400:700:10",
            or a file), `variable`, `axes` (such as "yxb"), `white` and `dark` (paths), `saturation`
            (counts), and `all_bands`, which keeps a place for those that the file marks as bad.

    Raises:
        InputError: The file is missing, damaged or ambiguous.
    """
    if acquisition == JOINED and stored_scan(first := open_cube(path, None, **options)):
        return Cube(first, raw, joined=True)
    return Cube(open_cube(path, acquisition, **options), raw)


# Its name as `bandloom.open`.
open = open_image
