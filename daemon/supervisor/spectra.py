"""The calibrated spectrum of one spot on the subject, wherever that spot was in each band."""

import numpy as np

from ...pipeline.calibrate import Calibrate
from ...pipeline.stage import Chain, run_stages
from ...protocols.commands import Spectrum
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...store.scan import ScanCube, results
from ...store.scan.window import WindowCube

# Colour is interpolated from the pixels around.
MARGIN_PX = 4


def spectrum_at(cube: ScanCube, x: int, y: int, radius: int) -> Spectrum:
    _, rows, columns = cube.image.shape
    if not (0 <= x < columns and 0 <= y < rows):
        raise InputError(f"Pixel {x},{y} is outside the scan, which has {columns} columns and {rows} rows.")
    image = Calibrate().passes_on(cube.image)
    values = np.full(image.shape[0], np.nan)
    places = _places(cube, x, y)
    if cube.image.sweep == "lines":
        _from_lines(cube, x, y, radius, values)
    else:
        _from_bands(cube, places or dict.fromkeys(range(len(values)), (x, y)), radius, values)
    return Spectrum(
        wavelengths_nm=image.wavelengths_nm,
        values=tuple(value if np.isfinite(value) else None for value in values.tolist()),
        registered=places is not None or cube.image.sweep == "lines",
    )


def _places(cube: ScanCube, x: int, y: int) -> dict[int, tuple[int, int]] | None:
    """By band, leaving out those that could not be aligned. None until the stages have finished the image."""
    for finding in results.load_findings(cube.scan.path):
        if (finding.acquisition, finding.name) == (cube.image.name, "motion") and isinstance(
            finding.value, dict
        ):
            transforms = finding.value["transforms"]
            assert isinstance(transforms, dict)
            moved = {int(index): np.array(each) @ (x, y, 1) for index, each in transforms.items() if each}
            return {index: (round(place[0]), round(place[1])) for index, place in moved.items()} or None
    return None


def _from_bands(cube: ScanCube, places: dict[int, tuple[int, int]], radius: int, values: np.ndarray) -> None:
    corners, size = np.array(list(places.values())), np.array(cube.image.shape[:0:-1])
    # An even corner keeps a colour mosaic's pattern.
    left, top = (np.clip(corners.min(axis=0) - radius - MARGIN_PX, 0, size - 1) // 2 * 2).tolist()
    right, bottom = np.clip(corners.max(axis=0) + radius + MARGIN_PX + 1, 1, size).tolist()
    if cube.image.mode == "fluorescence" and "white" in cube.scan.reference_kinds(cube.image.name):
        left, top, right, bottom = 0, 0, *size.tolist()  # A flat field is relative to the whole view.
    for _, frame in run_stages([Calibrate()], WindowCube(cube, slice(top, bottom), slice(left, right))):
        if isinstance(frame, Frame) and frame.header.index in places:
            x, y = places[frame.header.index]
            values[frame.header.index] = _mean(
                frame.pixels[_around(y - top, radius), _around(x - left, radius)]
            )


def _from_lines(cube: ScanCube, x: int, y: int, radius: int, values: np.ndarray) -> None:
    chain = Chain([Calibrate()], cube.image, cube.references)
    near = [header.index for header in cube.headers if abs(header.index - y) <= radius]
    lines = [
        frame.pixels[:, _around(x, radius)]
        for index in near
        for _, frame in chain.push(cube.frame(index))
        if isinstance(frame, Frame)
    ]
    if lines:
        values[:] = [_mean(band) for band in np.hstack(lines)]


def _around(centre: int, radius: int) -> slice:
    return slice(max(centre - radius, 0), max(centre + radius + 1, 0))


def _mean(pixels: np.ndarray) -> float:
    known = pixels[np.isfinite(pixels)]
    return float(known.mean()) if known.size else np.nan
