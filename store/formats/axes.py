"""Tells which axis of a file is which, and selects one cube from a file that has further axes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ...protocols.frames import CubeIndex
from .source import ArraySource, Hints, Window, check_size

# A `c` axis is the bands, unless there is a `b` axis too.
AXIS_WORDS = {
    **dict.fromkeys(("b", "band", "wavelength", "wl", "wvl", "lambda", "spectral", "wavenumber"), "b"),
    **dict.fromkeys(("c", "channel"), "c"),
    **dict.fromkeys(("y", "h", "row", "line", "height", "lat", "latitude", "downtrack"), "y"),
    **dict.fromkeys(("x", "w", "col", "column", "sample", "width", "lon", "longitude", "crosstrack"), "x"),
    **dict.fromkeys(("t", "time", "timepoint"), "t"),
    **dict.fromkeys(("p", "position"), "p"),
    **dict.fromkeys(("z", "depth", "slice"), "z"),
}
NOUNS = {"t": "time points", "p": "positions", "z": "focal planes", "c": "channels", "tile": "tiles"}
Place = tuple[int, ...]


def axis_named(name: str) -> str:
    """The letter for a file's name of an axis; an unknown name is kept."""
    name = name.lower()
    return AXIS_WORDS.get(name.removesuffix("_nm").removesuffix("s"), name)


def parse_axes(text: str) -> str:
    words = text.lower().replace(",", " ").split()
    letters = [axis_named(word) for word in (words[0] if len(words) == 1 else words)]
    axes = "".join({"c": "b"}.get(letter, letter) if len(letter) == 1 else "?" for letter in letters)
    if not set("byx") <= set(axes) <= set("byxtpz") or len(set(axes)) < len(axes):
        raise InputError(
            "`axes=` takes an order of b (bands), y (rows) and x (columns), and of any t (time points), "
            f"p (positions) and z (focal planes), not '{text}'."
        )
    return axes


def parse_place(given: str | Mapping[str, int] | None) -> dict[str, int]:
    """Reads `t=1,p=0`."""
    if not isinstance(given, str):
        return dict(given or {})
    pairs = [re.fullmatch(r" *([^=]*\S) *= *([0-9]+) *", part) for part in given.split(",")]
    place = {axis_named(pair[1]): int(pair[2]) for pair in pairs if pair}
    if len(place) < len(pairs):
        raise InputError(f"`at=` takes each axis once, with its place from 0, as in t=1,p=0; not '{given}'.")
    return place


def settle_axes(
    path: Path,
    shape: Sequence[int],
    hints: Hints,
    own_nm: Sequence[float] | None,
    usual: str | None = None,
    names: Sequence[str | None] | None = None,
) -> Sequence[str]:
    """Names the axes of an array that may not name them.

    Rows come before columns unless the user says otherwise.
    """
    size, named = " x ".join(map(str, shape)), [axis_named(name or "") for name in names or ()]
    if hints.axes and len(hints.axes) == len(shape):
        return hints.axes
    if {"x", "y"} <= set(named) and len(set(named)) == len(shape) and "" not in named:
        return named
    if len(shape) > 3 and sum(length > 1 for length in shape) == 3:
        letters = iter(settle_axes(path, [length for length in shape if length > 1], hints, own_nm, usual))
        return [next(letters) if length > 1 else f"axis{at}" for at, length in enumerate(shape)]
    if len(shape) != 3 or hints.axes:
        raise InputError(
            f"{path} holds an array of {size}, but a cube has bands, rows and columns. Name each axis, "
            "as in `axes='tbyx'` where there are time points too."
        )
    count = len(hints.wavelengths_nm or own_nm or ())
    fitting = [axes for axes in ("byx", "ybx", "yxb") if shape[axes.index("b")] == count]
    if spectral := [axes for axes in ("byx", "ybx", "yxb") if named and named[axes.index("b")] in ("b", "c")]:
        return spectral[0]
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


def stack_axes(
    names: Sequence[str], shape: Sequence[int], hints: Hints, has_nm: bool = False, has_depth: bool = False
) -> list[str]:
    """Names the axes for programs that call every stack slices or frames.

    Frames are bands only if they have wavelengths.
    """
    long = [at for at, size in enumerate(shape) if size > 1 or names[at] in ("y", "x")]
    stacked = [at for at in long if names[at] not in ("y", "x")]
    if hints.axes and len(hints.axes) == len(long):
        given = dict(zip(long, hints.axes, strict=True))
        return [given.get(at, f"axis{at}") for at in range(len(shape))]
    if len(stacked) == 1 and (
        names[stacked[0]] not in ("t", "p", "z" * has_depth) or has_nm or hints.wavelengths_nm
    ):
        return ["b" if at in stacked else name for at, name in enumerate(names)]
    # A time series of plain stacks.
    slices = [at for at in stacked if names[at] == "z"] if has_nm or hints.wavelengths_nm else []
    has_bands = any(names[at] in ("b", "c") for at in stacked)
    return ["b" if at in slices and not has_bands else name for at, name in enumerate(names)]


def read_position(
    path: Path, names: Sequence[str], hints: Hints, read: Callable[[str, Hints], ArraySource]
) -> ArraySource:
    """Reads one of several like images, which is how OME's formats store positions."""
    place = select(path, "pbyx", (len(names), 2, 1, 1), Hints(at={"p": hints.at.get("p", 0)})).fixed[0]
    source = read(names[place], replace(hints, at={axis: at for axis, at in hints.at.items() if axis != "p"}))
    source.further = {**source.further, "p": len(names)}
    if "p" not in hints.at:
        example = ",".join(f"{axis}=0" for axis in source.further)
        source.unchosen = (
            f"{path} has {len(names)} positions: say which, as in `at='{example}'`, or give `variable=`, "
            f"with one of {', '.join(names)}."
        )
    return source


@dataclass(frozen=True)
class Selection:
    """One cube of an array that may have further axes."""

    path: Path
    shape: tuple[int, ...]
    """Of the whole array."""
    kept: dict[int, str]
    """The array's axes that are the cube's b, y and x. A single band has no b."""
    fixed: dict[int, int]
    """The place along each other axis."""
    further: dict[str, int]
    unchosen: str | None

    @property
    def sizes(self) -> dict[str, int]:
        """Of b, y and x, in stored order."""
        sizes = {letter: self.shape[axis] for axis, letter in self.kept.items()}
        return sizes if "b" in sizes else {"b": 1, **sizes}

    def places(self) -> list[Place]:
        """Each band's place along all axes but y and x."""
        outer = [axis for axis in range(len(self.shape)) if self.kept.get(axis, "b") == "b"]
        return [tuple(self.fixed.get(axis, band) for axis in outer) for band in range(self.sizes["b"])]

    def of_array(
        self, dtype: np.dtype, read: Callable[[Any], np.ndarray], chunk: Sequence[int] | None = None
    ) -> ArraySource:
        """Reads the cube from an array that takes numpy's indices, and is stored plainly or in chunks."""
        axes = "".join(self.sizes)

        def read_window(window: Window) -> np.ndarray:
            parts = {axis: window[axes.index(letter)] for axis, letter in self.kept.items()} | self.fixed
            block = np.asarray(read(tuple(parts[axis] for axis in range(len(self.shape)))))
            return block if block.ndim == 3 else block[None]

        source = self._source(axes, dtype, read_window)
        if chunk:
            # Pieces are cut across the axis along which a chunk covers the least of the array.
            lengths = {"b": 1} | {letter: chunk[axis] for axis, letter in self.kept.items()}
            least = min(axes, key=lambda letter: (lengths[letter] / self.sizes[letter], letter != "b"))
            source.strips = axes.index("b" if lengths["b"] == 1 else least)
        return source

    def of_planes(self, dtype: np.dtype, planes: Mapping[Place, Callable[[], np.ndarray]]) -> ArraySource:
        """Reads the cube from a file that stores each band whole. Those not in `planes` were never taken."""
        readers = [planes.get(place) for place in self.places()]
        shape = self.sizes["y"], self.sizes["x"]

        def read_window(window: Window) -> np.ndarray:
            block = np.zeros([part.stop - part.start for part in window], dtype)
            for band, reader in zip(block, readers[window[0]], strict=True):
                band[:] = reader().reshape(shape)[window[1:]] if reader else 0
            return block

        source = self._source("byx", dtype, read_window)
        source.missing_bands = [band for band, reader in enumerate(readers) if reader is None]
        return source

    def _source(self, axes: str, dtype: np.dtype, read: Callable[[Window], np.ndarray]) -> ArraySource:
        check_size(self.path, self.sizes["b"], self.sizes["y"], self.sizes["x"], dtype.itemsize)
        shape = tuple(self.sizes[letter] for letter in axes)
        return ArraySource(shape, axes, dtype, read, further=self.further, unchosen=self.unchosen)


def select(path: Path, names: Sequence[str], shape: Sequence[int], hints: Hints) -> Selection:
    """Selects the cube that `hints.at` names. Without that it is the first, which may only be described."""
    shape = tuple(map(int, shape))
    if "y" not in names or "x" not in names:
        raise InputError(f"{path} holds no image with rows and columns.")
    long = {name: axis for axis, name in enumerate(names) if shape[axis] > 1 and name not in ("y", "x")}
    if len(long) < sum(size > 1 for name, size in zip(names, shape, strict=True) if name not in ("y", "x")):
        size = " x ".join(map(str, shape))
        raise InputError(f"{path} has more axes than a cube ({size}): name each, as in `axes='tbyx'`.")
    others = [name for name in long if name not in CubeIndex._fields]
    spectral = next((name for name in ("b", "c") if name in long), others[0] if len(others) == 1 else None)
    single = next((names.index(name) for name in ("b", "c") if name in names), None)
    letters = {long.pop(spectral) if spectral else single: "b", names.index("y"): "y", names.index("x"): "x"}
    kept = {axis: letters[axis] for axis in range(len(shape)) if axis in letters}
    lengths = {letter: shape[axis] for axis, letter in kept.items()}
    check_size(path, lengths.get("b", 1), lengths["y"], lengths["x"], 1)
    sizes = {name: shape[axis] for name, axis in long.items()}
    for name, index in hints.at.items():
        if not 0 <= index < (size := sizes.get(name, 1)):
            raise InputError(f"{path} has no {name}={index}: {name} runs from 0 to {size - 1}.")
    unchosen = None
    if open_axes := [name for name in sizes if name not in hints.at]:
        listed = " and ".join(f"{sizes[name]} {NOUNS.get(name, 'along ' + name)}" for name in open_axes)
        example = ",".join(f"{name}=0" for name in sizes)
        unchosen = f"{path} has {listed}: say which, as in `at='{example}'`."
        if not spectral:
            order = "".join([*sizes][:-1]) + "byx"
            unchosen += f" If the {NOUNS.get([*sizes][-1], 'last')} are its bands, give `axes='{order}'`."
        if not set(open_axes) <= set(CubeIndex._fields):
            raise InputError(unchosen)
    fixed = {axis: hints.at.get(name, 0) for axis, name in enumerate(names) if axis not in kept}
    further = {name: size for name, size in sizes.items() if name in CubeIndex._fields}
    return Selection(path, shape, kept, fixed, further, unchosen)
