"""A Zarr array in which every camera frame is one checksummed file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from ...protocols.data.image import ImageDescription
from ...protocols.frames import FIRST_CUBE, CubeIndex
from ..files import make_folder, remove
from ..windows import IS_WINDOWS, check_length, patiently

ALL = slice(None)
MOST_BANDS_IN_A_CHUNK = 32
CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


def kvstore(folder: Path) -> dict[str, str]:
    """Gives tensorstore's key-value store for a folder, by its absolute path.

    tensorstore refuses a path that has `..` in it, which Windows takes out without following links.
    """
    check_length(folder)
    whole = os.path.abspath(folder) if IS_WINDOWS else folder.resolve()  # noqa: PTH100
    return {"driver": "file", "path": f"{whole}/"}


def on_axes(image: ImageDescription, t: Any, c: Any, z: Any, y: Any, x: Any) -> tuple[Any, ...]:
    """Keeps the values for those axes that the image's array has, in OME-Zarr's order."""
    return (*[t] * (image.size_t > 1), c, *[z] * (image.size_z > 1), y, x)


class FrameArray:
    """Holds an image's frames at one position. Reading what is missing or damaged raises `ValueError`."""

    def __init__(self, path: Path, image: ImageDescription, create: bool = False) -> None:
        self._path, self._image = path, image
        self._checked: dict[Path, tuple[int, int, int]] = {}
        spec: dict[str, Any] = {
            "driver": "zarr3",
            "kvstore": kvstore(path),
            "store_data_equal_to_fill_value": True,
            "fill_missing_data_reads": False,
        }
        if create:
            spec["metadata"] = _metadata(image)
        self._array = patiently(lambda: ts.open(spec, create=create, open=True).result())

    def file(self, index: int, at: CubeIndex = FIRST_CUBE) -> Path:
        band, row = self._image.locate(index, 0)
        return self._path.joinpath("c", *map(str, on_axes(self._image, at.t, band, at.z, row, 0)))

    def write(self, index: int, pixels: np.ndarray, at: CubeIndex = FIRST_CUBE) -> None:
        """Writes a frame.

        The file is flushed, and then takes the old one's place by a rename, so hard links keep theirs.
        """
        frame, file = self._view(index, ALL, ALL, at), self.file(index, at)
        # tensorstore flushes the file and its folder, but not the folders above that it makes.
        make_folder(file.parent)
        try:
            patiently(lambda: frame.write(pixels).result())
        except ValueError as error:
            # tensorstore reads a line's shard before it replaces it, and stops at a damaged one.
            if not str(error).startswith("DATA_LOSS"):
                raise
            remove(file)
            patiently(lambda: frame.write(pixels).result())

    def read(
        self, frames: Any, window: tuple[Any, Any] = (ALL, ALL), at: CubeIndex = FIRST_CUBE
    ) -> np.ndarray:
        """Reads a frame or a slice of frames, or the same part of each, with its axes in the cube's order."""
        return patiently(lambda: self._view(frames, *window, at).read().result())

    def read_window(self, index: int, window: tuple[slice, slice], at: CubeIndex = FIRST_CUBE) -> np.ndarray:
        """Reads part of a frame, straight from its file once an unsharded file has passed its checksum."""
        file = self.file(index, at)
        if _sharded(self._image) or not file.exists():
            return self.read(index, window, at)
        found = patiently(file.stat)
        version = found.st_ino, found.st_mtime_ns, found.st_size
        if self._checked.get(file) != version:
            pixels = self.read(index, at=at)
            self._checked[file] = version
            return pixels[window]
        dtype = np.dtype(self._array.dtype.name).newbyteorder("<")
        # Given a Path, numpy would resolve it, which takes longer than the read.
        mapped = patiently(np.memmap, str(file), dtype, "r", shape=self._image.frame_shape)
        # Copied at once, since Windows cannot replace a file while it is mapped.
        return np.array(mapped[window])

    def _view(self, frames: Any, frame_rows: Any, columns: Any, at: CubeIndex) -> Any:
        bands, rows = self._image.locate(frames, frame_rows)
        return self._array[on_axes(self._image, at.t, bands, at.z, rows, columns)]


def _sharded(image: ImageDescription) -> bool:
    """Whether the image's array is sharded.

    A frame that spans bands is stored in parts, so that reading one band does not read the whole cube.
    """
    return "c" in image.frame_axes


def _metadata(image: ImageDescription) -> dict[str, Any]:
    bands, rows = (span.stop for span in image.extent(0))
    inner, columns = min(bands, MOST_BANDS_IN_A_CHUNK), image.shape[2]
    chunk = on_axes(image, 1, -(-bands // inner) * inner, 1, rows, columns)
    sharding = {"chunk_shape": on_axes(image, 1, inner, 1, rows, columns), "codecs": CODECS}
    return {
        "shape": on_axes(image, *(image.sizes[axis] for axis in ("t", "c", "z", "y", "x"))),
        "data_type": image.dtype,
        # What other readers give for a frame that was never written.
        "fill_value": "NaN" if np.dtype(image.dtype).kind == "f" else 0,
        "dimension_names": on_axes(image, *"tczyx"),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}] if _sharded(image) else CODECS,
    }
