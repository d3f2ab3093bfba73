"""Opens what a user gives as a cube, including the image that a scan joins from two cameras."""

from pathlib import Path
from typing import Any

from ..protocols.data.cube import FrameSource
from ..protocols.plan import JOINED
from ..store.cubes import open_cube


def open_image(path: str | Path, acquisition: str | None = None, **options: Any) -> FrameSource:
    """As `store.cubes.open_cube`, whose options it takes; `acquisition` may also be `joined`."""
    if acquisition == JOINED:
        from ..store.scan import ScanCube
        from .scans import JoinedCube

        if isinstance(first := open_cube(path, None, **options), ScanCube):
            return JoinedCube(first.scan)
    return open_cube(path, acquisition, **options)
