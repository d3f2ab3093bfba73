"""Opens whatever a user gives as a cube."""

from pathlib import Path

from ..protocols.cube import Cube
from ..protocols.errors import InputError
from .envi import EnviCube
from .scan import StoredScan, is_scan


def open_cube(path: str | Path, acquisition: str | None = None) -> Cube:
    """A scan's acquisition (the first, unless named), or an ENVI cube by its header or its data file."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist: check the path.")
    if is_scan(path):
        return StoredScan(path).cube(acquisition)
    if not path.is_file():
        raise InputError(f"{path} is not a Bandloom scan: give a scan's folder or an ENVI file.")
    if acquisition is not None:
        raise InputError(f"{path} is not a Bandloom scan, so it has no acquisition '{acquisition}'.")
    return EnviCube(path)
