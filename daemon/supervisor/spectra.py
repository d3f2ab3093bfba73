"""The calibrated spectrum of one spot on the subject, wherever that spot was in each band."""

import numpy as np

from ...pipeline.calibrate import Calibrate
from ...pipeline.registration.multimodal.warp import square
from ...pipeline.stage import Chain, run_stages
from ...protocols.commands import Spectrum
from ...protocols.data.registration import ALIGNMENT, Alignment
from ...protocols.errors import InputError
from ...protocols.frames import IDENTITY, Frame
from ...protocols.plan import JOINED
from ...store.scan import ScanCube, StoredScan, results
from ...store.scan.window import WindowCube

# Colour is interpolated from the pixels around.
MARGIN_PX = 4


def joined_spectrum_at(scan: StoredScan, x: int, y: int, radius: int) -> Spectrum:
    """The first image's spectrum, carried on by the second's where the stages found the same spot."""
    wavelengths, plan = scan.description.image(JOINED).wavelengths_nm or (), scan.description.plan
    assert plan and plan.join
    placed = {scan.description.image().name: Alignment(method="same-sweep", transform=IDENTITY)}
    for finding in results.load_findings(scan.path):
        if finding.name == ALIGNMENT:
            placed[finding.acquisition] = Alignment.model_validate(finding.value)
    first = spectrum_at(scan.cube(plan.join[0]), x, y, radius)
    values = dict(zip(first.wavelengths_nm or (), first.values, strict=True))
    one, other = (placed.get(name) for name in plan.join)
    if one and one.transform and other and other.transform and other.gain:
        back = np.linalg.inv(square(one.transform))
        column, row, _ = np.rint(square(other.transform) @ back @ (x, y, 1)).astype(int).tolist()
        cube = scan.cube(plan.join[1])
        if 0 <= row < cube.image.shape[1] and 0 <= column < cube.image.shape[2]:
            second = spectrum_at(cube, column, row, radius)
            for nm, value in zip(second.wavelengths_nm or (), second.values, strict=True):
                values.setdefault(nm, value and value * other.gain)
    return first.replace(wavelengths_nm=wavelengths, values=[values.get(nm) for nm in wavelengths])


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
    if "flat" in cube.scan.reference_kinds(cube.image.name):
        left, top, right, bottom = 0, 0, *size.tolist()  # A flat field is relative to the whole view.
    for _, frame in run_stages([Calibrate()], WindowCube(cube, slice(top, bottom), slice(left, right))):
        if isinstance(frame, Frame) and frame.header.usable and frame.header.index in places:
            x, y = places[frame.header.index]
            values[frame.header.index] = _mean(
                frame.pixels[_around(y - top, radius), _around(x - left, radius)]
            )


def _from_lines(cube: ScanCube, x: int, y: int, radius: int, values: np.ndarray) -> None:
    chain = Chain([Calibrate()], cube.image, cube.references)
    spoilt = {index for name, index in cube.scan.journal.spoilt if name == cube.image.name}
    near = sorted({header.index for header in cube.headers if abs(header.index - y) <= radius} - spoilt)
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
