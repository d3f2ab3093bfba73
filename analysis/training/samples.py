"""Reads a labelled cube through the live stages, and keeps a bounded sample that any pixel method can fit."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...pipeline.calibrate import Calibrate
from ...pipeline.classification.accumulators import provisional_grid
from ...pipeline.classification.bands import LOG_FLOOR, Band, BandStream, Strip, Strips, untransformed
from ...pipeline.runner import registered_frames
from ...pipeline.stage import run_stages
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...protocols.models.model import Bands, Preprocessing
from ...protocols.plan import JOINED, Plan
from .examples import Example, own_classes
from .patches import Patch, empty_patch

# Shared between the cubes that are trained on together.
TRAINING_PIXELS, TRAINING_VALUES = 200_000, 50_000_000
LEAST_PIXELS = 20_000
TYPICAL_REFLECTANCE = 0.3

# Where the cube does not say.
READOUT_MS = 50.0
BRIGHTEST_PERCENTILE = 99.5


@dataclass(frozen=True, slots=True)
class Sample:
    """The training pixels drawn from one example.

    It depends on that example alone, so one sample serves every fold.
    """

    name: str
    subject: str
    image: ImageDescription
    classes: dict[int, str | None]
    """The labels' values and names, in the order that the patches' targets count them."""
    preprocessing: Preprocessing
    patches: tuple[Patch, ...]
    """At full size and then, if it was taken band by band, as the provisional maps see it."""
    costs_ms: np.ndarray
    """Each band's exposure and readout."""
    plan: Plan | None

    def conformed(
        self, bands: Bands, classes: Sequence[int], preprocessing: Preprocessing, subject: int
    ) -> list[Patch]:
        """The patches in a model's terms. `bands` may be any of the sample's, in any order."""
        indices = bands.band_indices(self.image)
        positions = np.array([*(classes.index(value) for value in self.classes), -1], np.int8)
        patches = []
        for patch in self.patches:
            values, seen = patch.bands, patch.seen
            if indices != list(range(len(values))):
                values, seen = values[indices], dict.fromkeys(tenths(len(indices)), seen[len(values)])
            if preprocessing != self.preprocessing:
                values = untransformed(values) if self.preprocessing.transform == "log" else values
                values = values * np.float32(self.preprocessing.level / preprocessing.level)
                if preprocessing.transform == "log":
                    values = np.log(np.maximum(values, 0) + np.float32(LOG_FLOOR))
            patches.append(
                replace(patch, subject=subject, bands=values, seen=seen, target=positions[patch.target])
            )
        return patches


def tenths(bands: int) -> list[int]:
    """The partial models' numbers of bands."""
    return sorted({max(1, bands * tenth // 10) for tenth in range(1, 11)})


def extract_pixels(example: Example, cubes: int, seed: int, on_frame: Callable[[Frame], None]) -> Sample:
    """Draws a sample of an example's pixels.

    `cubes` is how many will be trained on together, which sets the sample's size.
    """
    cube, classes = example.cube, own_classes(example)
    image, preprocessing = cube.image.calibrated(), choose_preprocessing(cube)
    count, shape = image.shape[0], image.shape[1:]
    target = np.full(shape, -1, np.int8)
    for position, value in enumerate(classes):
        target[example.labels == value] = position
    budget = max(LEAST_PIXELS, min(TRAINING_PIXELS, TRAINING_VALUES // count) // cubes)
    grids = [np.s_[:, :], provisional_grid(shape)[1]] if image.band_by_band else [np.s_[:, :]]
    rng = np.random.default_rng(seed)
    placed = [empty_patch(target, grid, count, budget, rng) for grid in grids]
    band_counts = tenths(count)
    for patch, place in placed:
        patch.seen.update({bands: np.zeros(place.shape, bool) for bands in band_counts})
    costs_ms = np.full(count, readout_ms(cube), float)

    def note(frame: Frame) -> None:
        if (band := image.band_of(frame.header.index)) is not None:
            costs_ms[band] += frame.header.exposure_ms or 0
        on_frame(frame)

    for strip in _strips(cube, preprocessing, note):
        start, size = strip.top * shape[1], strip.stream.seen_enough().size
        parts = [np.flatnonzero((place >= start) & (place < start + size)) for _, place in placed]
        sources = [place.take(part) - start for (_, place), part in zip(placed, parts, strict=True)]
        for done, band in enumerate(strip.bands, 1):
            seen = strip.stream.seen_enough() if done in band_counts else None
            for (patch, _), part, source in zip(placed, parts, sources, strict=True):
                patch.bands[band.position].put(part, band.values.take(source))
                if seen is not None:
                    patch.seen[done].put(part, seen.take(source))
    patches = tuple(patch for patch, _ in placed)
    return Sample(cube.name, example.subject, image, classes, preprocessing, patches, costs_ms, plan_of(cube))


def choose_preprocessing(cube: FrameSource) -> Preprocessing:
    """Chooses logarithms, which turn brightness and absorption into sums, unless many values are negative."""
    if cube.image.mode == "reflectance":
        return Preprocessing(transform="log", level=TYPICAL_REFLECTANCE)
    _, grid = provisional_grid(cube.image.frame_shape)
    frames = (output for _, output in run_stages([Calibrate()], cube) if isinstance(output, Frame))
    values = np.concatenate([[], *(frame.pixels[grid].flat[::7] for frame in frames)])
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        raise InputError(f"{cube.name} cannot be trained on: it is blank or saturated throughout.")
    level = float(np.median(np.abs(values)))
    return Preprocessing(transform="linear" if np.mean(values < 0) > 0.05 else "log", level=level)


def _strips(
    cube: FrameSource, preprocessing: Preprocessing, on_frame: Callable[[Frame], None]
) -> Iterator[Strip]:
    """Yields the cube in strips. An image taken band by band is one strip."""
    image = cube.image.calibrated()

    def frames() -> Iterator[Frame]:
        for frame in registered_frames(cube):
            yield frame
            on_frame(frame)

    def bands(stream: BandStream) -> Iterator[Band]:
        for frame in frames():
            yield from stream.push(frame)
        yield from stream.finish()

    def whole() -> Generator[Strip, None, str | None]:
        stream = BandStream(range(image.shape[0]), image.frame_shape, preprocessing)
        yield Strip(0, stream, bands(stream))
        return stream.shortfall()

    def in_strips() -> Generator[Strip, None, str | None]:
        strips = Strips(image, range(image.shape[0]), preprocessing)
        for frame in frames():
            yield from strips.push(frame)
        return strips.shortfall()

    if shortfall := (yield from {BAND_FRAMES: whole, LINE_FRAMES: in_strips}[image.frame_axes]()):
        raise InputError(f"{cube.name} cannot be trained on: {shortfall}.")


def plan_of(cube: FrameSource) -> Plan | None:
    """Gives the plan of just the acquisition that the cube is, or the two that it joins."""
    scan = getattr(cube, "scan", None)
    plan: Plan | None = scan and scan.description.plan
    if plan is None:
        return None
    join = plan.join if cube.image.name == JOINED else None
    own = [each for each in plan.acquisitions if each.name in (join or (cube.image.name,))]
    # The zoom belongs to that scan, and not to those that its model will be used on.
    kept = tuple(each.replace(adaptive=False, pixel_size_um=None) for each in own)
    return Plan(acquisitions=kept, join=join) if own else None


def readout_ms(cube: FrameSource) -> float:
    scan, plan = getattr(cube, "scan", None), plan_of(cube)
    cameras = scan.description.rig.get("cameras", {}) if scan else {}
    camera = (plan and plan.acquisitions[0].camera) or next(iter(cameras), None)
    return cameras.get(camera, {}).get("readout_ms") or READOUT_MS


def brightest_spectrum(
    patches: Sequence[Patch], order: Sequence[int], preprocessing: Preprocessing
) -> tuple[float, ...] | None:
    """Gives the spectrum of the bright tissue that auto-exposure meters, as the geometric mean over cubes."""
    seen = [(patch, patch.seen[len(patch.bands)]) for patch in patches]
    peaks = [
        np.percentile(
            patch.bands[list(order)][:, where],
            BRIGHTEST_PERCENTILE,
            axis=1,
            weights=patch.weight[where],
            method="inverted_cdf",
        )
        for patch, where in seen
        if where.any()
    ]
    if preprocessing.transform != "log" or not peaks:
        return None
    return tuple(np.maximum(untransformed(np.mean(peaks, axis=0)) * preprocessing.level, 1e-4).tolist())
