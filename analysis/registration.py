"""Registers a stored cube: as a live scan is, by mutual information, or from landmarks."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from ..cubes.cube import as_cube
from ..pipeline.compute.buffers import FramePool
from ..pipeline.register import Register, apply_registration
from ..pipeline.registration.field import Placement
from ..pipeline.registration.multimodal.mutual import match
from ..pipeline.registration.multimodal.picture import Picture, square, warp_onto
from ..pipeline.runner import calibrated_frames
from ..protocols.data.cube import FrameSource
from ..protocols.data.image import ImageDescription
from ..protocols.data.registration import as_affine
from ..protocols.errors import InputError
from ..protocols.frames import IDENTITY, Affine, Frame
from ..store.cubes import as_stored, files_read, stored_scan
from ..store.files import check_free, check_not_read, new_path
from ..store.formats.export import check_cube_path, write_cube
from ..store.scan import ScanCube
from . import scans
from .cubes import CubeLike, Progress, frame_source
from .landmarks import Landmarks, band_at

METHODS = ("streaming", "mi", "landmarks")
SHORTEST_EXPOSURE = "shortest-exposure"
# Matched side by side. A fixed number, so that every machine gives the same transforms.
BANDS_AT_ONCE = 4

Transforms = dict[int, np.ndarray]
Placements = dict[int, Placement]


@dataclass(frozen=True)
class Registration:
    reference_band: int
    transforms: list[Affine]
    """For each band, takes the reference band's x, y to that band's."""
    unusable_bands: list[int]
    """Blank, not taken or not aligned; their transforms only repeat the last good one."""
    interpolated_bands: list[int] = field(default_factory=list)
    """Those without landmarks, whose transforms come from the marked bands on either side."""
    acquisitions: dict[str, Affine | None] = field(default_factory=dict)
    """For a scan's other images, takes the first image's x, y to theirs; None where that failed."""
    deformation_px: float = 0.0
    """The furthest that a field moved any pixel beyond its band's transform; 0 for a rigid subject."""


def register(
    cube: CubeLike,
    out: str | Path | None = None,
    progress: Progress | None = None,
    *,
    method: str = "streaming",
    reference: int | str | None = None,
    landmarks: str | Path | None = None,
    onto: str | None = None,
    fields: str | Path | None = None,
    overwrite: bool = False,
) -> Registration:
    """Finds the affine transform, in pixels, that takes the reference band's x, y to each band's.

    The streaming method also follows tissue that deforms.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        out: Where to write the calibrated and registered cube.
        progress: Is told how much is done, out of how much, and what is being done.
        method: "streaming" as in a live scan, "mi" for mutual information, or "landmarks".
        reference: A band's number, a wavelength such as "560nm", or "shortest-exposure".
        landmarks: A table of matching points.
        onto: Another image of the scan, on whose pixels the cube is written.
        fields: A .npy file for the x, y shift from each of the reference band's pixels to its place in each
            band: bands, rows, columns, 2.
        overwrite: Replace the files if they exist.
    """
    cube, out = as_stored(frame_source(cube)), Path(out) if out else None
    image, scan = cube.image.calibrated(), stored_scan(cube)
    if method not in METHODS:
        raise InputError(f"There is no registration method '{method}'; there are {', '.join(METHODS)}.")
    if (method == "landmarks") != (landmarks is not None):
        raise InputError("`method='landmarks'` and `landmarks=` go together.")
    marks = Landmarks(Path(landmarks)) if landmarks else None
    if scan is None and (onto or (marks and marks.between_images)):
        raise InputError(f"{cube.name} is not a Bandloom scan, so it has no other acquisitions.")
    if onto and (out is None or reference is not None or method == "mi" or not image.band_by_band):
        raise InputError("`onto=` goes with `out=`, and with bands that are registered as they were live.")
    if out:
        check_cube_path(out, overwrite, cube)
    if fields:
        if Path(fields).suffix.lower() != ".npy":
            raise InputError(f"The fields are written as .npy, not as {Path(fields).name}.")
        check_free(Path(fields), overwrite)
        check_not_read(Path(fields), files_read(cube))
    band = None if reference is None else _chosen_band(cube, str(reference))
    if scan and marks and marks.between_images:
        marks.keep_with(scan)
        marks = None
    elif marks and (onto or image.in_register):
        raise InputError(f"The bands of '{image.name}' cannot be moved here: mark acquisitions instead.")

    interpolated: list[int] = []
    if marks:
        band = min(marks.bands(image)) if band is None else band
        marked = marks.band_transforms(image, band)
        found, interpolated = _rigid(_interpolate(marked, image.shape[0])), _others(marked, image.shape[0])
    elif image.in_register:
        band, found = band or 0, dict.fromkeys(range(image.shape[0]), Placement(IDENTITY))
    elif method == "mi":
        band = _usual_band(cube) if band is None else band
        found = _rigid(_by_information(cube, band, progress))
    else:
        band, found = _streaming(cube, band, progress)
    if out:
        write_cube(out, *_registered(cube, found, onto, progress), overwrite)
    every: list[Placement] = []
    for index in range(image.shape[0]):
        every.append(found.get(index) or (every or [Placement(IDENTITY)])[-1])
    if fields:
        _write_fields(Path(fields), every, image.shape[1:], overwrite)
    others = {name: each.transform for name, each in scans.alignments(scan).items()} if scan else {}
    bend = max((each.field.largest_px for each in every if each.field), default=0.0)
    transforms = [each.transform for each in every]
    return Registration(band, transforms, _others(found, image.shape[0]), interpolated, others, bend)


def _rigid(transforms: Transforms) -> Placements:
    return {band: Placement(as_affine(each)) for band, each in transforms.items()}


def _write_fields(path: Path, placements: list[Placement], shape: tuple[int, ...], overwrite: bool) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(placements), *shape, 2)}
    with new_path(path, overwrite) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for each in placements:
            each.shifts(shape).tofile(file)


def _others(transforms: Transforms | Placements, count: int) -> list[int]:
    return sorted(set(range(count)) - set(transforms))


def _chosen_band(cube: FrameSource, text: str) -> int:
    image = cube.image.calibrated()
    if text == SHORTEST_EXPOSURE:
        if not (exposures := _exposures(cube)):
            raise InputError(f"{cube.name} records no exposures: give the reference band's number instead.")
        return min(exposures, key=exposures.__getitem__)
    if text.isdecimal() and int(text) < image.shape[0]:
        return int(text)
    if text.endswith("nm") and text[:-2].strip().replace(".", "", 1).isdecimal():
        return band_at(image, float(text[:-2]), "--reference")
    raise InputError(
        f"`reference=` is a band from 0 to {image.shape[0] - 1}, a wavelength such as 560nm, or "
        f"{SHORTEST_EXPOSURE}; not '{text}'."
    )


def _exposures(cube: FrameSource) -> dict[int, float]:
    if cube.image.mode is None:
        return {}
    headers = cube.headers if isinstance(cube, ScanCube) else (frame.header for frame in cube.frames())
    exposures = ((cube.image.band_of(header.index), header.exposure_ms) for header in headers)
    return {band: exposure_ms for band, exposure_ms in exposures if band is not None and exposure_ms}


def _usual_band(cube: FrameSource) -> int:
    """Picks the default reference band.

    The shortest exposure has least blur. Without one, the middle: the ends of a spectrum are noisiest.
    """
    exposures = _exposures(cube)
    varied = len(set(exposures.values())) > 1
    bands = list(exposures) or range(cube.image.shape[0])
    return min(exposures, key=exposures.__getitem__) if varied else bands[len(bands) // 2]


def _frames(cube: FrameSource, progress: Progress | None, label: str) -> Iterator[Frame]:
    count = cube.image.calibrated().frame_count
    for frame in calibrated_frames(cube):
        if progress:
            progress(frame.header.index + 1, count, label)
        yield frame


def _streaming(cube: FrameSource, reference: int | None, progress: Progress | None) -> tuple[int, Placements]:
    stage, image = Register(), cube.image.calibrated()
    stage.start(image, None)
    frames = _frames(cube, progress, "Registering")
    found = {frame.header.index: placement for frame in frames if (placement := stage.locate(frame))}
    if not found:
        raise InputError(f"{cube.name} has no band that shows anything.")
    if reference is None:
        return min(found), found
    if reference not in found:
        raise InputError(f"{cube.name}: band {reference} is blank or cannot be aligned; choose another.")
    moved = {band: each.seen_from(found[reference], image.frame_shape) for band, each in found.items()}
    return reference, moved | {reference: Placement(IDENTITY)}


def _by_information(cube: FrameSource, reference: int, progress: Progress | None) -> Transforms:
    """Registers each band by mutual information, straight to the reference, so that errors do not add up."""
    wanted = (frame for frame in calibrated_frames(cube) if frame.header.index == reference)
    if (first := next(wanted, None)) is None:
        raise InputError(f"{cube.name}: band {reference} was not taken; choose another reference.")
    fixed, found, last = Picture(first.pixels), {reference: np.eye(3)}, np.eye(3)
    others = (frame for frame in _frames(cube, progress, "Registering") if frame.header.index != reference)
    with threadpool_limits(1), ThreadPoolExecutor(BANDS_AT_ONCE) as pool:
        while batch := list(islice(others, BANDS_AT_ONCE)):
            jobs = {
                each.header.index: pool.submit(match, fixed, Picture(each.pixels), [last]) for each in batch
            }
            for index, job in jobs.items():
                if transform := job.result().transform:
                    found[index] = last = square(transform)
    if len(found) == 1 < cube.image.shape[0]:
        raise InputError(
            f"{cube.name}: no band can be aligned with band {reference}; choose another reference."
        )
    return found


def _interpolate(marked: Transforms, count: int) -> Transforms:
    bands = sorted(marked)
    entries = np.array([marked[band].ravel() for band in bands]).T
    every = np.array([np.interp(range(count), bands, entry) for entry in entries]).T
    return dict(enumerate(every.reshape(count, 3, 3)))


def _registered(
    cube: FrameSource, found: Placements, onto: str | None, progress: Progress | None
) -> tuple[ImageDescription, Iterator[Frame]]:
    """Gives the image to write and its frames. Unusable bands are NaN, since few formats could mark them."""
    image = own = as_cube(cube).image
    between = None
    if onto and (scan := stored_scan(cube)):
        between = scans.between(scan, image.name, onto)
        target = scan.description.image(onto)
        image = image.replace(shape=(image.shape[0], *target.shape[1:]), pixel_size_um=target.pixel_size_um)

    pool = FramePool(own.frame_shape)

    def moved(frame: Frame) -> Frame:
        if (band := image.band_of(frame.header.index)) is None:
            return frame
        placement = found.get(band) if frame.header.usable else None
        if placement is None:
            return Frame(frame.header.replace(usable=False), np.full(image.frame_shape, np.nan, np.float32))
        if between is None:
            return apply_registration(frame, placement, own, pool)
        pixels, transform = frame.pixels, square(placement.transform) @ between
        if placement.field:
            pixels, transform = apply_registration(frame, placement, own, pool).pixels, between
        header = frame.header.replace(transform=placement.transform)
        return Frame(header, warp_onto(pixels, transform, image.frame_shape))

    return image, map(moved, _frames(cube, progress, "Writing"))
