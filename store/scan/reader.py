"""Reads a scan, finished or still growing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from ...protocols.data.cube import KeptReferences
from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError, DamagedError, InputError
from ...protocols.frames import FIRST_CUBE, CubeIndex, Frame, FrameHeader
from ...protocols.scan import ReferenceKind
from ..windows import check_length
from . import layout
from .chunks import ALL, FrameArray
from .journal import Journal

Window = tuple[slice, slice]


class StoredScan:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.description = layout.read_description(self.path)
        self.journal = Journal(self.path / layout.JOURNAL)
        self._cubes: dict[tuple[str, CubeIndex], ScanCube] = {}
        self._references: dict[Path, ScanCube] = {}
        self._whole: set[str] = set()
        self._arrays: dict[Path, FrameArray] = {}

    @property
    def complete(self) -> bool:
        return self.journal.ending is not None and self.journal.ending.state == "complete"

    @property
    def model_file(self) -> Path:
        """The model that the scan was started with, if there was one."""
        return self.path / layout.MODEL

    def cube(self, acquisition: str | None = None, at: CubeIndex = FIRST_CUBE) -> "ScanCube":
        """Gives an acquisition, by default the first, at one time point, position and focal plane."""
        image = self.description.image(acquisition)
        if acquisition and all(each.name != acquisition for each in self.description.images):
            raise InputError(f"{self.path}: '{image.name}' is not stored; `bandloom.open` makes it.")
        image.check_cube(at)
        if (image.name, at) not in self._cubes:
            self._cubes[image.name, at] = ScanCube(self, image.one_cube(), at)
        return self._cubes[image.name, at]

    def reference_path(self, acquisition: str, kind: ReferenceKind) -> Path:
        check_length(path := self.path / layout.REFERENCES / acquisition / kind)
        return path

    def reference_kinds(self, acquisition: str) -> tuple[ReferenceKind, ...]:
        """Lists an acquisition's kinds of reference.

        Those that it has lost are included, so that calibration asks for them and is refused.
        """
        taken_with = self.description.taken_with(acquisition)
        return tuple(
            kind
            for kind in get_args(ReferenceKind)
            if kind in taken_with or self.reference_path(acquisition, kind).exists()
        )

    def reference(self, acquisition: str, kind: ReferenceKind) -> "ScanCube":
        path = self.reference_path(acquisition, kind)
        if path not in self._references:
            if kind not in self.reference_kinds(acquisition):
                raise InputError(f"{self.path} has no {kind} reference for '{acquisition}'.")
            if lack := self._open_reference(acquisition, kind):
                raise self._lacks(lack)
        return self._references[path]

    def reference_frame(
        self, acquisition: str, kind: ReferenceKind, index: int, window: Window | None = None
    ) -> Frame:
        """Reads a frame of a reference.

        All calibration passes through here, so this is where a scan that is not whole is refused.
        """
        self.check_whole(acquisition)
        return self.reference(acquisition, kind).frame(index, window)

    def check_whole(self, acquisition: str) -> None:
        """Refuses an image that has lost references, its model or set-aside frames, and names them all."""
        if acquisition in self._whole:
            return
        lacks = [self._open_reference(acquisition, kind) for kind in self.reference_kinds(acquisition)]
        if self.description.classified and not self.model_file.is_file():
            lacks.append(f"the model that it was taken with ({layout.MODEL})")
        own = (header for header in self.journal.headers if header.acquisition == acquisition)
        lacks += [self._lost_set_aside(header) for header in own]
        if any(lacks):
            raise self._lacks(*filter(None, lacks))
        self._whole.add(acquisition)

    def array_path(self, acquisition: str, position: int = 0) -> Path:
        return self.path / layout.image_group(self.description.image(acquisition), position) / "0"

    def array(self, acquisition: str, position: int = 0) -> FrameArray:
        return self._open(self.array_path(acquisition, position), self.description.image(acquisition))

    def frame(self, number: int, window: Window | None = None) -> Frame:
        """Reads any frame ever stored, also one that a retake has superseded."""
        if number >= len(self.journal.headers):
            self.journal.refresh()
        if not 0 <= number < len(self.journal.headers):
            raise InputError(f"{self.path} has no frame {number}; it holds {len(self.journal.headers)}.")
        header = self.journal.headers[number]
        try:
            array = self.array(header.acquisition, header.p)
            index, at = header.index, header.at
            pixels = array.read_window(index, window, at) if window else array.read(index, at=at)
            # Looked for after the read, because a retake sets the old frame aside before it overwrites it.
            if self.set_aside_path(header).is_dir():
                pixels = self._open(self.set_aside_path(header), self.one_frame_image(header)).read(0)
                pixels = pixels[window or ()]
            elif lack := self._lost_set_aside(header):
                raise self._lacks(lack)
        except ValueError as error:
            raise DamagedError(f"{self.path}: {_name(header)} is missing or fails its checksum.") from error
        return Frame(header, pixels)

    def set_aside_path(self, header: FrameHeader) -> Path:
        check_length(path := self.path / layout.SUPERSEDED / str(header.number))
        return path

    def one_frame_image(self, header: FrameHeader) -> ImageDescription:
        image = self.description.image(header.acquisition)
        return ImageDescription(name=image.name, shape=(1, *image.frame_shape), dtype=image.dtype)

    def _open_reference(self, acquisition: str, kind: ReferenceKind) -> str | None:
        """Gives what is missing of it, if anything is."""
        path, image = self.reference_path(acquisition, kind), self.description.image(acquisition)
        if path in self._references:
            return None
        named = f"its {kind} reference for '{acquisition}' ({path.relative_to(self.path).as_posix()})"
        if not path.exists():
            return named
        try:
            cube = StoredScan(path).cube()
            array = cube.scan.array(cube.image.name)
        except (BandloomError, ValueError):
            return f"part of {named}"
        count = 2 if kind == "dark" else image.reference_index(image.frame_count - 1) + 1
        listed = {header.index for header in cube.headers}
        if not all(index in listed and array.file(index).is_file() for index in range(count)):
            return f"part of {named}"
        self._references[path] = cube
        return None

    def _lost_set_aside(self, header: FrameHeader) -> str | None:
        """Names a superseded frame whose set-aside copy is lost.

        Without that, the retake's pixels would pass for this frame's.
        """
        if self.journal.current[header.place].number == header.number:
            return None
        if (self.set_aside_path(header) / "zarr.json").is_file():
            return None
        return f"{_name(header)}, which a retake set aside ({layout.SUPERSEDED}/{header.number})"

    def _lacks(self, *parts: str) -> DamagedError:
        named = "; ".join(parts[:5]) + (f"; and {len(parts) - 5} more" if parts[5:] else "")
        return DamagedError(
            f"{self.path} lacks {named}. Copy its whole folder again; until then only its raw counts "
            "can be read."
        )

    def _open(self, path: Path, image: ImageDescription) -> FrameArray:
        if path not in self._arrays:
            self._arrays[path] = FrameArray(path, image)
        return self._arrays[path]


class ScanCube:
    """One cube of an acquisition. What was never taken is an error or left out, never zeros."""

    def __init__(self, scan: StoredScan, image: ImageDescription, at: CubeIndex = FIRST_CUBE) -> None:
        self.scan = scan
        self.at = at
        self.image = image
        self.name = str(scan.path)
        kinds = scan.reference_kinds(image.name)
        fetch = partial(scan.reference_frame, image.name)
        self.references = KeptReferences(image, kinds, fetch) if kinds else None

    @property
    def headers(self) -> list[FrameHeader]:
        """Of the frames that count, by index."""
        current = self.scan.journal.current
        keys = (self.at.place(self.image.name, index) for index in range(self.image.frame_count))
        return [current[key] for key in keys if key in current]

    def as_taken(self) -> "ScanCube":
        """Gives the cube without the bands that a complete adaptive scan spared."""
        taken = len(self.headers) if self.image.adaptive and self.scan.complete else 0
        return ScanCube(self.scan, self.image.select_bands(range(taken)), self.at) if taken else self

    def frame(self, index: int, window: Window | None = None) -> Frame:
        header = self.scan.journal.current.get(self.at.place(self.image.name, index))
        if header is None:
            raise InputError(
                f"{self.name}: {self.image.frame_noun} {index} of '{self.image.name}' was not taken."
            )
        return self.scan.frame(header.number, window)

    def frames(self) -> Iterator[Frame]:
        """Reads the frames that were taken.

        Those that stray light or a failing lamp spoilt are marked unusable, so no result rests on them.
        """
        spoilt = self.scan.journal.spoilt
        for header in self.headers:
            frame = self.scan.frame(header.number)
            yield Frame(header.replace(usable=False), frame.pixels) if header.place in spoilt else frame

    def band(self, index: int) -> np.ndarray:
        return self._part(index, ALL, ALL)

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return self._part(ALL, y, x)

    def _part(self, bands: int | slice, rows: int | slice, columns: int | slice) -> np.ndarray:
        """Reads a part of one frame, or the same part of every frame with NaN for those not taken."""
        frames, frame_rows = self.image.locate(bands, rows)
        in_frame = frame_rows, columns
        if not isinstance(frames, slice):
            return self.frame(frames).pixels[in_frame]
        headers = self.headers
        retaken = (self.scan.path / layout.SUPERSEDED).exists()
        if len(headers) == self.image.frame_count and not retaken:
            try:
                return self.scan.array(self.image.name, self.at.p).read(
                    slice(len(headers)), in_frame, self.at
                )
            except ValueError:
                pass  # Frame by frame, the error names the damaged one.
        piece_shape = np.empty(self.image.frame_shape, bool)[in_frame].shape
        pieces = np.full((self.image.frame_count, *piece_shape), np.nan, np.float32)
        for frame in self.frames():
            pieces[frame.header.index] = frame.pixels[in_frame]
        return pieces.astype(self.image.dtype) if len(headers) == len(pieces) else pieces


def _name(header: FrameHeader) -> str:
    place = f"{header.wavelength_nm:g} nm" if header.wavelength_nm else f"index {header.index}"
    return f"frame {header.number} ({header.acquisition}, {place})"
