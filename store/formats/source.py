"""What a file holds: an array with three axes, and what the file says about it."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveFloat

from ...protocols.data.image import Bayer, ImageDescription
from ...protocols.errors import BandloomError, InputError
from ...protocols.frames import Frame
from ...protocols.plan import Mode

Window = tuple[slice, ...]
AXIS_WORDS = {
    **dict.fromkeys(("b", "c", "band", "channel", "wavelength"), "b"),
    **dict.fromkeys(("y", "h", "row", "line", "height"), "y"),
    **dict.fromkeys(("x", "w", "col", "column", "sample", "width"), "x"),
}


@dataclass(frozen=True)
class Hints:
    """What the user says about a file."""

    variable: str | None = None
    axes: str | None = None
    wavelengths_nm: tuple[float, ...] | None = None
    unit: str | None = None
    """Of the wavelengths in the file."""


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
    pixel_size_um: tuple[float, float] | None = None
    scale: float = 1.0
    no_data: float | None = None
    bad_bands: Sequence[int] = ()
    gains: Sequence[float] = ()
    offsets: Sequence[float] = ()
    exposure_ms: float | None = None
    notes: Notes = field(default_factory=Notes)

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)]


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


def parse_axes(text: str) -> str:
    words = text.lower().replace(",", " ").split()
    axes = "".join(
        AXIS_WORDS.get(word.removesuffix("s"), "?") for word in (words[0] if len(words) == 1 else words)
    )
    if sorted(axes) != ["b", "x", "y"]:
        raise InputError(f"`axes=` takes an order of b (bands), y (rows) and x (columns), not '{text}'.")
    return axes


def settle_axes(
    path: Path, shape: Sequence[int], hints: Hints, own_nm: Sequence[float] | None, usual: str | None = None
) -> str:
    """For arrays that do not name their axes. Rows come before columns unless the user says otherwise."""
    size = " x ".join(map(str, shape))
    if len(shape) != 3:
        raise InputError(f"{path} holds an array of {size}, but a cube has bands, rows and columns.")
    if hints.axes:
        return hints.axes
    count = len(hints.wavelengths_nm or own_nm or ())
    fitting = [axes for axes in ("byx", "ybx", "yxb") if shape[axes.index("b")] == count]
    if usual and (usual in fitting or not fitting):
        return usual
    if len(fitting) == 1:
        return fitting[0]
    if count and not fitting:
        raise InputError(f"{path} holds an array of {size}, and no axis fits {count} wavelengths.")
    raise InputError(
        f"{path} holds an array of {size}, and does not say which axis the bands are: "
        "give `axes='yxb'` (rows, columns, bands) or `axes='byx'`."
    )


def choose(path: Path, names: Sequence[str], wanted: str | None, what: str) -> str:
    """The file's only cube, or the one that the user names."""
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    if not names:
        raise InputError(f"{path} holds no {what} with bands, rows and columns.")
    problem = f"has no {what} '{wanted}' that is a cube" if wanted else "holds several cubes"
    raise InputError(f"{path} {problem}: give `variable=`, with one of {', '.join(names)}.")


def mapped(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int
) -> Callable[[Window], np.ndarray]:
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
    """Readers fail on a damaged file with errors of every kind; the user needs the file's name."""
    try:
        yield
    except BandloomError:
        raise
    except Exception as error:
        cause = str(error).split(" [source locations")[0].rstrip(".")
        raise InputError(f"{path} cannot be read as {what}: {cause}.") from error
