"""A Zarr array in which every camera frame is one checksummed file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts

from ...protocols.data.image import ImageDescription
from ..files import make_folder, remove
from ..windows import IS_WINDOWS, check_length, patiently

# A line is sharded by bands, so that reading one band does not read the whole cube.
MOST_BANDS_IN_A_LINE_CHUNK = 32
CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


def kvstore(folder: Path) -> dict[str, str]:
    """tensorstore refuses a path that has `..` in it, which Windows takes out without following links."""
    check_length(folder)
    whole = os.path.abspath(folder) if IS_WINDOWS else folder.resolve()  # noqa: PTH100
    return {"driver": "file", "path": f"{whole}/"}


class FrameArray:
    """Axes are bands, rows, columns. Reading what is missing or damaged raises `ValueError`."""

    def __init__(self, path: Path, image: ImageDescription, create: bool = False) -> None:
        self._path = path
        self._by_line = image.sweep == "lines"
        self._checked: dict[int, tuple[int, int, int]] = {}
        spec: dict[str, Any] = {
            "driver": "zarr3",
            "kvstore": kvstore(path),
            "store_data_equal_to_fill_value": True,
            "fill_missing_data_reads": False,
        }
        if create:
            spec["metadata"] = _metadata(image)
        self._array = patiently(lambda: ts.open(spec, create=create, open=True).result())

    def file(self, index: int) -> Path:
        return self._path / (f"c/0/{index}/0" if self._by_line else f"c/{index}/0/0")

    def write(self, index: int, pixels: np.ndarray) -> None:
        """The file is flushed, and then takes the old one's place by a rename, so hard links keep theirs."""
        frame = self._array[self._frame(index)]
        # tensorstore flushes the file and its folder, but not the folders above that it makes.
        make_folder(self.file(index).parent)
        try:
            patiently(lambda: frame.write(pixels).result())
        except ValueError as error:
            # tensorstore reads a line's shard before it replaces it, and stops at a damaged one.
            if not str(error).startswith("DATA_LOSS"):
                raise
            remove(self.file(index))
            patiently(lambda: frame.write(pixels).result())

    def read(self, index: int) -> np.ndarray:
        return self[self._frame(index)]

    def read_window(self, index: int, window: tuple[slice, slice]) -> np.ndarray:
        """Part of a band, straight from its file once that file has passed its checksum."""
        try:
            found = self.file(index).stat()
        except FileNotFoundError:
            return self.read(index)[window]
        version = found.st_ino, found.st_mtime_ns, found.st_size
        if self._checked.get(index) != version:
            pixels = self.read(index)
            self._checked[index] = version
            return pixels[window]
        dtype = np.dtype(self._array.dtype.name).newbyteorder("<")
        mapped = patiently(np.memmap, self.file(index), dtype, "r", shape=self._array.shape[1:])
        # Copied at once, since Windows cannot replace a file while it is mapped.
        return np.array(mapped[window])

    def __getitem__(self, where: Any) -> np.ndarray:
        return patiently(lambda: self._array[where].read().result())

    def _frame(self, index: int) -> Any:
        return np.s_[:, index] if self._by_line else index


def _metadata(image: ImageDescription) -> dict[str, Any]:
    bands, rows, columns = image.shape
    chunk, codecs = [1, rows, columns], CODECS
    if image.sweep == "lines":
        inner = min(bands, MOST_BANDS_IN_A_LINE_CHUNK)
        chunk = [-(-bands // inner) * inner, 1, columns]
        sharding = {"chunk_shape": [inner, 1, columns], "codecs": CODECS}
        codecs = [{"name": "sharding_indexed", "configuration": sharding}]
    return {
        "shape": image.shape,
        "data_type": image.dtype,
        # What other readers give for a frame that was never written.
        "fill_value": "NaN" if np.dtype(image.dtype).kind == "f" else 0,
        "dimension_names": ["c", "y", "x"],
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "codecs": codecs,
    }
