"""What a file holds: an array with three axes, and what the file says about it."""

import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, PositiveFloat, ValidationError

from ...protocols.data.image import Bayer, ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...protocols.frames import Frame
from ...protocols.plan import Mode
from .wavelengths import MAX_BANDS

Window = tuple[slice, ...]
MAX_PIXELS = 2**28
MAX_BYTES = 1 << 40
# A reader that fails with one of these has met something unforeseen, and its text names only its own code.
_BLAMES_THE_CODE = (LookupError, AttributeError, TypeError, NameError, AssertionError, ValidationError)
# They log what they find odd in a file, in terms that mean nothing to a user.
_LIBRARIES = ("tifffile", "liffile")
_in_reader = ContextVar("in_reader", default=False)
for _library in _LIBRARIES:
    logging.getLogger(_library).addFilter(lambda record: not _in_reader.get())


@dataclass(frozen=True)
class Hints:
    """What the user says about a file."""

    variable: str | None = None
    axes: str | None = None
    wavelengths_nm: tuple[float, ...] | None = None
    unit: str | None = None
    """Of the wavelengths in the file."""
    at: Mapping[str, int] = field(default_factory=dict)
    """The place along each further axis."""


class Notes(BaseModel):
    """What Bandloom writes into an export for which the format has no field."""

    values: str | None = None
    """In words, for people."""
    counts_of: Mode | None = None
    """The values are raw counts, which would need this calibration."""
    calibrated: Mode | None = None
    """The values have had this calibration."""
    prepared: bool = False
    """They need neither calibration nor registration."""
    bayer: Bayer | None = None
    colour: bool = False
    scale: PositiveFloat = 1.0
    saturation: float | None = None
    exposures_ms: list[float | None] | None = None
    empty_bands: list[int] = []
    """They are all NaN: never taken, or marked bad."""
    subject: str | None = None

    @classmethod
    def of(cls, image: ImageDescription, subject: str | None) -> "Notes":
        notes = cls(
            **image.model_dump(include={"bayer", "colour", "prepared", "scale", "saturation"}),
            subject=subject or None,
        )
        if image.mode and image.prepared:
            notes.calibrated, notes.values = image.mode, f"{image.mode}, calibrated and registered"
        elif image.declared:
            notes.calibrated, notes.values = image.mode, f"{image.mode}, not registered"
        elif image.mode:
            notes.counts_of, notes.values = image.mode, f"raw camera counts, NOT calibrated {image.mode}"
        return notes

    def as_json(self) -> str:
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":"))


@dataclass
class ArraySource:
    shape: tuple[int, ...]
    axes: str
    """The letters b, y and x in the order of `shape`."""
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]
    """Takes a slice, with both its ends, for each axis."""
    strips: int = 0
    """The axis along which pieces are cheap to read."""
    wavelengths_nm: tuple[float, ...] | None = None
    widths_nm: tuple[float, ...] | None = None
    pixel_size_um: tuple[float, float] | None = None
    scale: float = 1.0
    no_data: Sequence[float] = ()
    valid_range: tuple[float, float] | None = None
    """Stored numbers outside it are no data either."""
    bad_bands: Sequence[int] = ()
    missing_bands: Sequence[int] = ()
    """They were planned, and never taken."""
    gains: Sequence[float] = ()
    offsets: Sequence[float] = ()
    exposures_ms: Sequence[float | None] = ()
    """One for each band, or one for all."""
    camera_gain: float | None = None
    """In the camera's own unit."""
    references: dict[str, Path] = field(default_factory=dict)
    """The `white`, `dark` and `white_dark` that were saved with it."""
    further: dict[str, int] = field(default_factory=dict)
    """The lengths over 1 of the file's axes `t`, `p` and `z`."""
    unchosen: str | None = None
    """Set where it is the first of several cubes and the user has not said which: what to tell them."""
    remarks: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)]

    def calibrate(self, gain: float, offset: float) -> None:
        """Says that a value is the stored number times `gain`, plus `offset`."""
        if not (gain and math.isfinite(gain) and math.isfinite(offset)):
            raise ValueError(f"it gives its values a gain of {gain:g} and an offset of {offset:g}")
        self.gains = [gain] * self.size("b") if gain != 1 else ()
        self.offsets = [offset] * self.size("b") if offset else ()

    def find_blank_end(self) -> None:
        """Marks blank bands at the end as never taken, for writers that make room for every band first."""
        count = self.size("b")

        def is_blank(band: int) -> bool:
            window = (slice(band, band + 1) if a == "b" else slice(0, self.size(a)) for a in self.axes)
            return not self.read(tuple(window)).any()

        if self.axes[self.strips] == "b" and is_blank(count - 1) and not is_blank(0):
            taken = next(band for band in reversed(range(count)) if not is_blank(band)) + 1
            self.missing_bands = sorted({*self.missing_bands, *range(taken, count)})


@dataclass(frozen=True)
class Export:
    """A cube on its way to a file. A writer reads either `frames` or `bands()`, once."""

    image: ImageDescription
    frames: Iterable[Frame]
    bands: Callable[[], Iterator[np.ndarray]]
    """Gives every band in order, little-endian."""
    notes: Notes
    """Complete only after the last band."""
    anonymous: bool

    def storable(self, known: Iterable[str]) -> np.dtype:
        """Picks the image's own type, or the smallest of the format's that holds all its values."""
        own = np.dtype(self.image.dtype)
        fitting = [np.dtype(f"<{code}") for code in known if np.can_cast(own, code)]
        if not fitting:
            raise InputError(f"This format cannot hold values of type {own}.")
        return min(fitting, key=lambda dtype: (dtype.itemsize, dtype.kind != own.kind))


@cache
def say(remark: str) -> None:
    """Tells the user, once, something about a file that does not stop it from being read."""
    logging.getLogger("bandloom").warning(remark)


def stopped_early(path: Path, taken: int, planned: int) -> str:
    return f"{path} was stopped early: {planned - taken} of its {planned} bands are missing."


def choose(path: Path, names: Sequence[str], wanted: str | None, what: str) -> str:
    """Picks the file's only cube, or the one that the user names."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise InputError(f"{path} holds no {what} with bands, rows and columns.")
    problem = f"has no {what} '{wanted}' that is a cube" if wanted else "holds several cubes"
    raise InputError(f"{path} {problem}: give `variable=`, with one of {', '.join(names)}.")


def check_size(name: str | Path, bands: int, rows: int, columns: int, itemsize: int) -> None:
    total = bands * rows * columns * itemsize
    if not (0 < bands <= MAX_BANDS and min(rows, columns) > 0) or (
        rows * columns > MAX_PIXELS or total > MAX_BYTES
    ):
        raise InputError(
            f"{name} claims {bands:,} bands of {columns:,} x {rows:,} pixels; a cube may have up to "
            f"{MAX_BANDS:,} bands, {MAX_PIXELS:,} pixels a band and {MAX_BYTES >> 40} TB."
        )


def mapped(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int) -> Callable[[Any], np.ndarray]:
    """Reads a plain array. It is mapped anew each time, so that the pages read do not pile up in memory."""
    check_length(path, offset + math.prod(shape) * dtype.itemsize, "its header")
    return lambda window: np.array(np.memmap(path, dtype, "r", offset, shape)[window])


def check_length(path: Path, needed: int, describer: str) -> None:
    if (size := path.stat().st_size) < needed:
        raise InputError(
            f"{path} is too short: it has {size:,} bytes, and {describer} describes {needed:,}. "
            "Copy it again, or correct the header."
        )


@contextmanager
def reading(path: str | Path, what: str) -> Iterator[None]:
    """Turns a reader's failure into an `InputError`.

    Readers fail on a damaged file with errors of every kind; the user needs the file's name.
    """
    token = _in_reader.set(True)
    try:
        yield
    except BandloomError:
        raise
    except Exception as error:
        cause = str(error).split(" [source locations")[0].rstrip(".")
        if not cause or isinstance(error, _BLAMES_THE_CODE):
            cause = "it is damaged, or lacks a part that the format needs"
        raise InputError(f"{path} cannot be read as {what}: {cause}.") from error
    finally:
        _in_reader.reset(token)
