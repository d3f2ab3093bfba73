"""Pairs of exposures of one simulated subject, for every kind of image."""

from collections.abc import Iterator

import numpy as np

from bandloom.pipeline.registration.likeness import (
    Detail,
    flat_fielded,
    frame_detail,
    line_detail,
)
from bandloom.protocols.frames import Frame
from bandloom.simulators.offline import PushbroomCube, SimulatedCube, WidefieldSubject
from bandloom.simulators.optics.spectra import GRID_NM
from bandloom.simulators.phantom import make_phantom
from bandloom.simulators.scenes.motion import Motion
from bandloom.simulators.scenes.scene import Scene
from bandloom.simulators.section import make_section

SHAPES = ((72, 96), (260, 348))
# What is left of a dye's glow at the second exposure.
BLEACHED = 0.6
Visits = tuple[Detail, Detail]


def _detail(cube: SimulatedCube, frame: Frame) -> Detail:
    return frame_detail(flat_fielded(frame, cube.image, cube.references))


def _bands(scene: Scene, nm: float, seed: int, glowing: bool = False) -> Visits:
    mode = "fluorescence" if glowing else "reflectance"
    first, second = (SimulatedCube(scene, [nm], 2 * seed + visit, mode=mode) for visit in (0, 1))
    second.transforms = Motion(scene.shape, seed).pose(20.0 + 7 * (seed % 9))[None]
    second.exposures_ms = [first.exposures_ms[0] * (BLEACHED if glowing else 1)]
    return _detail(first, first.frame(0)), _detail(second, second.frame(0))


def _lines(subject: int, columns: int, lines: range) -> Visits:
    scene = make_section(subject, (columns, columns))
    first, second = (PushbroomCube(scene, 100, 2 * subject + visit) for visit in (0, 1))
    second.exposures_ms = [BLEACHED * each for each in first.exposures_ms]
    one, other = (
        line_detail([flat_fielded(cube.frame(line), cube.image, cube.references) for line in lines])
        for cube in (first, second)
    )
    return one, other


def _mosaics(subject: int, shape: tuple[int, int]) -> dict[str, Visits]:
    sites = [WidefieldSubject(subject, shape, seed=visit) for visit in (0, 1)]
    found = {}
    for mode in ("reflectance", "fluorescence"):
        name = [name for name, each in sites[0].images.items() if each.image.mode == mode][-1]
        cubes = [site.images[name] for site in sites]
        found[mode] = tuple(frame_detail(flat_fielded(each.frame(0), each.image, each)) for each in cubes)
    return found


def _pieces(path: str) -> Iterator[Scene]:
    """Each piece of a real cube stands for a subject."""
    band = np.load(path).astype(np.float32).mean(axis=0)
    band *= 0.8 / band.max()
    rows, columns = (min(side // 2, 128) for side in band.shape)
    for top in range(0, len(band) - rows + 1, rows):
        for left in range(0, band.shape[1] - columns + 1, columns):
            piece = band[None, top : top + rows, left : left + columns].copy()
            empty = np.zeros((rows, columns), np.float32)
            yield Scene(piece, np.ones((1, len(GRID_NM))), empty.astype(np.uint8), empty)


def cases(subjects: range, cubes: list[str]) -> Iterator[tuple[str, list[Visits]]]:
    for shape in SHAPES:
        scenes = {subject: make_phantom(subject, shape) for subject in subjects}
        for nm, glowing in ((450, False), (800, False), (520, True)):
            name = f"{'fluorescence' if glowing else 'reflectance'} {nm} nm {shape}"
            yield name, [_bands(scene, nm, subject, glowing) for subject, scene in scenes.items()]
        mosaics = [_mosaics(subject, shape) for subject in subjects]
        for mode in mosaics[0]:
            yield f"mosaic {mode} {shape}", [each[mode] for each in mosaics]
    for columns, lines in ((64, range(3)), (64, range(0, 24, 3)), (256, range(3))):
        yield f"{len(lines)} lines of {columns}", [_lines(subject, columns, lines) for subject in subjects]
    for path in cubes:
        yield path, [_bands(scene, 600, seed) for seed, scene in enumerate(_pieces(path))]
