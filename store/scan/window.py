"""A small part of every frame of a scan, read quickly."""

from collections.abc import Iterator

import numpy as np

from ...protocols.data.cube import KeptReferences
from ...protocols.frames import Frame
from ...protocols.scan import ReferenceKind
from .reader import ScanCube


class WindowCube:
    """The rows and columns of a band-by-band image that a window covers, with its references cut alike."""

    def __init__(self, cube: ScanCube, rows: slice, columns: slice) -> None:
        self._cube, self._window = cube, (rows, columns)
        self.name = cube.name
        size = rows.stop - rows.start, columns.stop - columns.start
        self.image = cube.image.replace(shape=(cube.image.shape[0], *size))
        kinds = cube.scan.reference_kinds(cube.image.name)
        self.references = KeptReferences(self.image, kinds, self._reference) if kinds else None

    def frames(self) -> Iterator[Frame]:
        return self._cube.frames(self._window)

    def band(self, index: int) -> np.ndarray:
        return self._cube.frame(index, self._window).pixels

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return self._cube.spectrum(x + self._window[1].start, y + self._window[0].start)

    def _reference(self, kind: ReferenceKind, index: int) -> Frame:
        return self._cube.scan.reference_frame(self.image.name, kind, index, self._window)
