"""Writes a cube in the format that its name's ending names, one band in memory at a time."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...protocols.frames import Frame
from ..cubes import files_read
from ..files import check_free, check_not_read, new_path, remove
from .registry import writer_for
from .reorder import BandFile
from .source import Export, Notes

STRIP_BYTES = 32 << 20


def check_cube_path(path: Path, overwrite: bool = False, source: FrameSource | None = None) -> None:
    """Refuses, before the work starts, a name that `write_cube` would, or that `source` is read from."""
    for file in writer_for(path).files_written(path):
        check_free(file, overwrite)
        check_not_read(file, files_read(source) if source else ())
    if path.is_dir() and not (path.suffix.lower() == ".zarr" and (path / "zarr.json").exists()):
        raise InputError(f"{path} is a folder, and is left as it is: choose another name.")


def write_cube(
    path: str | Path,
    image: ImageDescription,
    frames: Iterable[Frame],
    overwrite: bool = False,
    subject: str | None = None,
    anonymous: bool = False,
) -> None:
    """Writes a cube in the format that the path's ending names.

    `frames` come by index. Those that do not come are NaN, so then the image's type must be a float.

    An image with a `mode` that is not `prepared` holds raw counts, and the file says so.
    """
    path = Path(path)
    check_cube_path(path, overwrite)
    notes, writer = Notes.of(image, None if anonymous else subject), writer_for(path)
    cube = Export(image, frames, lambda: _bands(image, frames, notes), notes, anonymous)
    files = writer.files_written(path)
    with ExitStack() as stack:
        writer.load().write(cube, *(stack.enter_context(new_path(file, overwrite)) for file in files))
        if overwrite and len(files) > 1:
            # An old header must never describe new data.
            remove(files[0])


def public_name(name: str, subject: str, number: int = 1) -> str:
    """Gives an acquisition's name, unless it holds the subject, a word of it, or what may be a date."""
    words = re.findall(r"[^\W_]+", subject.casefold())
    letters = "".join(filter(str.isalnum, name.casefold()))
    telling = [word for word in words if len(word) > 2] + ["".join(words)] * bool(words)
    is_telling = any(word in letters for word in telling) or re.search(r"\d{4}", letters)
    return f"image-{number}" if is_telling else name


def _bands(image: ImageDescription, frames: Iterable[Frame], notes: Notes) -> Iterator[np.ndarray]:
    """Yields every band, little-endian. The notes are complete once the last has been given."""
    dtype = np.dtype(image.dtype).newbyteorder("<")
    planes = _every_frame(image, frames, dtype, notes)
    return {BAND_FRAMES: planes, LINE_FRAMES: _transposed(image, planes, dtype)}[image.frame_axes]


def _transposed(
    image: ImageDescription, planes: Iterator[np.ndarray], dtype: np.dtype
) -> Iterator[np.ndarray]:
    """Turns lines into bands, through a file."""
    count = max(1, STRIP_BYTES // (math.prod(image.frame_shape) * dtype.itemsize))
    batches = iter(lambda: [line.copy() for line in islice(planes, count)], [])
    copy = BandFile(image.shape, dtype, (np.stack(batch, axis=1) for batch in batches))
    yield from map(copy.band, range(image.shape[0]))


def _every_frame(
    image: ImageDescription, frames: Iterable[Frame], dtype: np.dtype, notes: Notes
) -> Iterator[np.ndarray]:
    frames = iter(frames)
    frame, exposures = next(frames, None), []
    # Another instrument's counts need theirs too, for a white that was taken at another exposure.
    is_timed = image.mode is None and frame is not None and frame.header.exposure_ms
    notes.exposures_ms = exposures if notes.counts_of or is_timed else None
    for index in range(image.frame_count):
        if frame is not None and frame.header.index == index:
            exposures.append(frame.header.exposure_ms)
            yield np.ascontiguousarray(frame.pixels, dtype)
            frame = next(frames, None)
        elif dtype.kind == "f":
            exposures.append(None)
            if (band := image.band_of(index)) is not None:
                notes.empty_bands.append(band)
            yield np.full(image.frame_shape, np.nan, dtype)
        else:
            raise BandloomError(f"Frame {index} is missing, which a cube of {image.dtype} cannot show.")
    if frame is not None:
        raise BandloomError(f"Frame {frame.header.index} came out of order, so nothing was written.")
