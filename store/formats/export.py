"""Writes a cube in the format that its name's ending names, one band in memory at a time."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from ...protocols.data.cube import FrameSource
from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...protocols.frames import Frame
from ..cubes import files_read
from ..files import check_free, check_not_read, new_path, remove
from . import writers
from .notes import Notes
from .reorder import BandFile

ENVI = (".hdr", ".img", ".dat", ".raw", ".bsq", ".envi")
ENDINGS = (*ENVI, ".tif", ".tiff", ".zarr", ".mat")
STRIP_BYTES = 32 << 20


def check_cube_path(path: Path, overwrite: bool = False, source: FrameSource | None = None) -> None:
    """Refuses, before the work starts, a name that `write_cube` would, or that `source` is read from."""
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"A cube's name ends in .hdr (ENVI), .ome.tif, .zarr or .mat, unlike {path.name}.")
    for file in files_of(path):
        check_free(file, overwrite)
        check_not_read(file, files_read(source) if source else ())
    if path.is_dir() and not (path.suffix.lower() == ".zarr" and (path / "zarr.json").exists()):
        raise InputError(f"{path} is a folder, and is left as it is: choose another name.")


def files_of(path: Path) -> list[Path]:
    """ENVI has two: the header, then the data."""
    ending = path.suffix.lower()
    if ending not in ENVI:
        return [path]
    if ending != ".hdr":
        return [path.with_suffix(".hdr"), path]
    return [path, path.with_suffix("" if Path(path.stem).suffix.lower() in ENVI[1:] else ".img")]


def write_cube(
    path: str | Path,
    image: ImageDescription,
    frames: Iterable[Frame],
    overwrite: bool = False,
    subject: str | None = None,
    anonymous: bool = False,
) -> None:
    """`frames` come by index. Those that do not come are NaN, so then the image's type must be a float.

    An image with a `mode` that is not `prepared` holds raw counts, and the file says so.
    """
    path = Path(path)
    check_cube_path(path, overwrite)
    subject = None if anonymous else subject
    notes = Notes.of(image, subject)
    ending = path.suffix.lower()
    bands = _bands(image, frames, notes)
    with new_path(files_of(path)[0], overwrite) as draft:
        if ending == ".zarr":
            from ..scan.export import write_scan

            write_scan(draft, image, frames, subject or "", anonymous)
        elif ending == ".mat":
            writers.write_matlab(draft, image, bands, notes)
        elif ending in ENVI:
            # The header comes last, so that a cube which opens is whole.
            with new_path(files_of(path)[1], overwrite) as data:
                writers.write_envi(draft, data, image, bands, notes)
                if overwrite:
                    remove(files_of(path)[0])
        else:
            writers.write_ome_tiff(draft, image, bands, notes)


def public_name(name: str, subject: str, number: int = 1) -> str:
    """An acquisition's name, unless it holds the subject, a word of the subject's, or what may be a date."""
    words = re.findall(r"[^\W_]+", subject.casefold())
    letters = "".join(filter(str.isalnum, name.casefold()))
    telling = [word for word in words if len(word) > 2] + ["".join(words)] * bool(words)
    is_telling = any(word in letters for word in telling) or re.search(r"\d{4}", letters)
    return f"image-{number}" if is_telling else name


def _bands(image: ImageDescription, frames: Iterable[Frame], notes: Notes) -> Iterator[np.ndarray]:
    """Every band, little-endian. The notes are complete once the last has been given."""
    dtype = np.dtype(image.dtype).newbyteorder("<")
    planes = _every_frame(image, frames, dtype, notes)
    if image.sweep == "bands":
        yield from planes
        return
    count = max(1, STRIP_BYTES // (math.prod(image.frame_shape) * dtype.itemsize))
    batches = iter(lambda: [line.copy() for line in islice(planes, count)], [])
    copy = BandFile(image.shape, dtype, (np.stack(batch, axis=1) for batch in batches))
    yield from map(copy.band, range(image.shape[0]))


def _every_frame(
    image: ImageDescription, frames: Iterable[Frame], dtype: np.dtype, notes: Notes
) -> Iterator[np.ndarray]:
    frames = iter(frames)
    frame, exposures = next(frames, None), []
    notes.exposures_ms = exposures if notes.counts_of else None
    for index in range(image.frame_count):
        if frame is not None and frame.header.index == index:
            exposures.append(frame.header.exposure_ms)
            yield np.ascontiguousarray(frame.pixels, dtype)
            frame = next(frames, None)
        elif dtype.kind == "f":
            exposures.append(None)
            notes.empty_bands += [index] if image.sweep == "bands" else []
            yield np.full(image.frame_shape, np.nan, dtype)
        else:
            raise BandloomError(f"Frame {index} is missing, which a cube of {image.dtype} cannot show.")
    if frame is not None:
        raise BandloomError(f"Frame {frame.header.index} came out of order, so nothing was written.")
