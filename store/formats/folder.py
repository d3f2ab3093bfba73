"""A folder with one image a band, in the natural order of the names."""

import json
import math
import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..files import read_text
from .axes import select
from .rasters import open_raster
from .source import ArraySource, Hints, Window, stopped_early
from .tiff_metadata import imagej_calibration
from .wavelengths import agreed, from_names

FORMATS = {".png": "PNG", ".tif": "GTiff", ".tiff": "GTiff", ".pgm": "PNM", ".bmp": "BMP"}
NUMBER = re.compile(r"(\d+(?:\.\d+)?|\d+,\d+(?= ?[nu]m))")
# What the word before a number says that it counts.
COUNTS = {
    **dict.fromkeys(("c", "ch", "channel", "b", "band", "w", "wl", "lambda", "wavelength"), "b"),
    **dict.fromkeys(("t", "time", "tp", "timepoint"), "t"),
    **dict.fromkeys(("p", "pos", "position", "s", "xy"), "p"),
    **dict.fromkeys(("z", "slice"), "z"),
    **dict.fromkeys(("subject", "patient", "animal", "mouse", "rat", "pig", "case"), "subject"),
}
MAX_PLAN_BYTES = 64 << 20


def read(path: Path, hints: Hints) -> ArraySource:
    files, further, remarks = _one_cube(path, _series(path), hints)
    kinds, meanings = {}, []
    for file in files:
        with open_raster(file, [FORMATS[file.suffix.lower()]], "an image") as dataset:
            kinds.setdefault((*dataset.shape, dataset.dtypes[0]), file.name)
            meanings.append(_meaning(file, dataset))
    if len(kinds) > 1:
        examples = ", ".join(f"{name} is {x} x {y} {dtype}" for (y, x, dtype), name in kinds.items())
        raise InputError(f"The images in {path} differ ({examples}): keep only the bands there.")
    ((rows, columns, dtype),) = kinds

    def read_pixels(window: Window) -> np.ndarray:
        return np.stack([_grey(file, window[1:]) for file in files[window[0]]])

    source = ArraySource(
        (len(files), rows, columns), "byx", np.dtype(dtype), read_pixels, further=further, remarks=remarks
    )
    gains, offsets, no_data = zip(*meanings, strict=True)
    source.gains, source.offsets = () if set(gains) == {1} else gains, offsets if any(offsets) else ()
    source.no_data = [value for value in set(no_data) if value is not None and not math.isnan(value)]
    planned = _planned_channels(path)
    planned_nm = from_names(planned[: len(files)]) if len(planned) >= len(files) else None
    source.wavelengths_nm = agreed(from_names([file.stem for file in files]), planned_nm)
    if len(planned) > len(files):
        source.remarks.append(stopped_early(path, len(files), len(planned)))
    return source


def _series(path: Path) -> list[Path]:
    """Finds the folder's one series of numbered images.

    A colour preview or a mask often lies beside the bands; only the bands are named alike.
    """
    series: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(path.glob("[!.]*")):
        if file.suffix.lower() in FORMATS:
            series[NUMBER.sub("#", file.name.lower())].append(file)
    numbered = [files for files in series.values() if len(files) > 1]
    if not numbered:
        within = [
            each for pattern in ("*", "*/*") for each in sorted(path.glob(pattern)) if each.suffix == ".hdr"
        ]
        hint = f" Give one of its files, such as {within[0]}." if within else ""
        raise InputError(
            f"{path} is not a Bandloom scan, OME-Zarr, NDTiff, Micro-Manager, Specim or TIVITA folder, and "
            f"holds no numbered PNG or TIFF images of bands.{hint}"
        )
    if len(numbered) > 1:
        examples = " and ".join(min(files).name for files in numbered)
        raise InputError(f"{path} holds several series of images ({examples}): give each its own folder.")
    return numbered[0]


def _one_cube(path: Path, files: list[Path], hints: Hints) -> tuple[list[Path], dict[str, int], list[str]]:
    """Gives the bands in order, the further axes, and remarks. Each number in a name may be an axis."""
    words = NUMBER.split(files[0].stem.lower())[::2]
    numbers = [[float(each.replace(",", ".")) for each in NUMBER.findall(file.stem)] for file in files]
    columns = {at: column for at, column in enumerate(zip(*numbers, strict=True)) if len(set(column)) > 1}
    counts = {at: _counted(words[at], words[at + 1]) for at in columns}
    spectral = [at for at in columns if counts[at] == "b"]
    if len(set(map(tuple, numbers))) < len(files):
        raise InputError(f"{path} holds several images with the same numbers: keep one of each.")
    if "subject" in counts.values() and not hints.axes:
        raise _several_cubes(path, files)
    distinct = [at for at in columns if len(set(columns[at])) == len(files)]
    if hints.axes or (set(spectral) <= set(distinct) if spectral else _is_one_count(columns, counts, hints)):
        # A counter, a wavelength and an exposure may all be in one name.
        order = sorted(range(len(files)), key=numbers.__getitem__)
        rising = [at for at in distinct if [columns[at][each] for each in order] == sorted(columns[at])]
        counting = [columns[at] for at in distinct if at in (spectral or rising)]
        select(path, "byx", (len(files), 1, 1), hints)
        return [files[at] for at in order], {}, _check_gaps(path, counting, files, hints)
    axes = {name: columns[at] for at in reversed(columns) if (name := counts[at])}
    ticks = {name: sorted(set(column)) for name, column in axes.items()}
    places = {
        tuple(ticks[name].index(axes[name][at]) for name in axes): file for at, file in enumerate(files)
    }
    if len(places) < len(files) or "b" not in axes:
        raise _several_cubes(path, files)
    selection = select(path, [*axes, "y", "x"], [*map(len, ticks.values()), 1, 1], hints)
    if selection.unchosen:
        raise InputError(f"{selection.unchosen} Each is a cube of {len(ticks['b'])} bands.")
    if lacking := sum(place not in places for place in selection.places()):
        raise InputError(
            f"{path} lacks {lacking} of that cube's {len(ticks['b'])} bands: it was stopped early."
        )
    own = [places[place] for place in selection.places()]
    return own, selection.further, _check_gaps(path, [axes["b"]], own, hints)


def _several_cubes(path: Path, files: list[Path]) -> InputError:
    return InputError(
        f"{path} holds several cubes, or one band several times ({files[0].name} to {files[-1].name}): "
        "give each cube its own folder. If every image is a band of one cube, give `axes='byx'`."
    )


def _counted(before: str, after: str) -> str | None:
    if re.match(r"[ _-]?[nuµ]m(?![a-z])", after):
        return "b"
    word = re.search(r"([a-z]+)[ _=-]?$", before)
    return COUNTS.get(word[1]) if word else None


def _is_one_count(columns: dict[int, tuple[float, ...]], counts: dict[int, str | None], hints: Hints) -> bool:
    """Whether numbers that no word marks as the bands' still count through just one cube."""
    if not {"t", "p"}.isdisjoint(counts.values()) and not hints.wavelengths_nm:
        return False
    # Beside a running count, a number that starts again counts the bands of several cubes.
    repeated = [column for column in columns.values() if len(set(column)) < len(column)]
    return not any(len(set(Counter(column).values())) == 1 for column in repeated) and len(repeated) < len(
        columns
    )


def _check_gaps(path: Path, columns: list[tuple[float, ...]], files: list[Path], hints: Hints) -> list[str]:
    """Refuses a gap in a count, which would misplace the later bands. Gaps in wavelengths are said."""
    numbers = sorted(set(columns[0])) if columns else []
    steps = Counter(round(later - earlier, 6) for earlier, later in pairwise(numbers))
    if len(steps) < 2:
        return []
    step = min(steps)
    gap = next(earlier for earlier, later in pairwise(numbers) if round(later - earlier, 6) > step)
    problem = f"{path} has a gap in its series: {gap + step:g} is missing."
    if step == 1 and not (hints.wavelengths_nm or from_names([file.stem for file in files])):
        raise InputError(
            f"{problem} Put it there, or give `wavelengths=` for the {len(files)} bands that are."
        )
    is_even = 2 * steps[step] >= steps.total() and all(round(each / step, 3) % 1 == 0 for each in steps)
    return [problem] if is_even else []


def _planned_channels(path: Path) -> list[str]:
    """Reads the channels' names in the plan that pymmcore-plus or Micro-Manager saved beside the images."""
    if (plan := path / "_useq_MDASequence.json").is_file():
        return [each["config"] for each in json.loads(read_text(plan, MAX_PLAN_BYTES)).get("channels", ())]
    if (plan := path / "metadata.txt").is_file():
        # After a crash the whole is no JSON.
        found = re.search(r'"ChNames"\s*:\s*(\[[^\]]*\])', read_text(plan, MAX_PLAN_BYTES))
        return json.loads(found[1]) if found else []
    return []


def _meaning(file: Path, dataset: Any) -> tuple[float, float, float | None]:
    """The gain, the offset and the no-data value."""
    description = dataset.tags().get("TIFFTAG_IMAGEDESCRIPTION", "")
    if description.startswith("ImageJ="):
        return *imagej_calibration(file, dict(re.findall(r"(?m)^(\w+)=(.*)$", description))), None
    return dataset.scales[0], dataset.offsets[0], dataset.nodata


def _grey(file: Path, window: Window) -> np.ndarray:
    with open_raster(file, [FORMATS[file.suffix.lower()]], "an image") as dataset:
        planes = dataset.read(window=tuple((part.start, part.stop) for part in window))
        colours = [
            plane for plane, kind in zip(planes, dataset.colorinterp, strict=True) if kind.name != "alpha"
        ]
        if dataset.subdatasets or any(not np.array_equal(plane, colours[0]) for plane in colours[1:]):
            raise InputError(f"{file} is a colour image or a stack, not one band: move it out of the folder.")
    return colours[0]
