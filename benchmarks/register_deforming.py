"""Registration of subjects that deform, warping included, beside chained DIS flow and elastix's B-splines."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import skimage.data

from bandloom.pipeline import register
from bandloom.pipeline.compute.buffers import FramePool
from benchmarks.rows import Row
from tests.support.deforming_cubes import DeformingCube, deforming_phantom, deforming_picture, field_errors_px
from tests.support.moving_cubes import as_frames, describe
from tests.support.registration_peers import ChainedDis, ElastixSplines, FieldPeer

SHAPE = (520, 696)
DEFORMATION_PX = 8.0
# No constant of the method was chosen on any of these.
SUBJECTS = (41, 42)
PICTURES = ("coffee", "chelsea", "rocket", "grass")
DIS_SMOOTHING_PX = (8, 16, 32)
# elastix takes seconds a band, so it is given only these, each started from the truth of the band before.
ELASTIX_BANDS = (20, 44)


class Outcome(NamedTuple):
    ms: float
    mean_px: float
    percentile_99_px: float
    lost: int


def scenes() -> Iterator[DeformingCube]:
    for subject in SUBJECTS:
        yield deforming_phantom(subject, SHAPE, DEFORMATION_PX)
    for seed, name in enumerate(PICTURES, 50):
        yield deforming_picture(getattr(skimage.data, name)(), SHAPE, DEFORMATION_PX, seed)


def measure() -> list[Row]:
    register.warm_up()
    own, flows, splines = [], [], []
    for cube in scenes():
        truth = [cube.field(index) for index in range(len(cube.bands))]
        own.append(run_ours(cube, truth))
        flows.append([run_peer(ChainedDis(px), cube, truth) for px in DIS_SMOOTHING_PX])
        splines.append(run_elastix(cube, truth))
    dis = [min(each, key=lambda outcome: outcome.mean_px) for each in flows]
    ours, flow, elastix = (Outcome(*np.mean(each, axis=0)) for each in (own, dis, splines))
    worst = Outcome(*np.max(own, axis=0))

    def spread(outcomes: list[Outcome]) -> str:
        return ", ".join(f"{each.mean_px:.2f}" for each in outcomes)

    errors = f"by scene: ours {spread(own)}; DIS {spread(dis)}; elastix {spread(splines)}"
    name = "register-deforming"
    return [
        Row(name, ours.ms, flow.ms, "ms a band", 8, f"chained DIS flow; elastix takes {elastix.ms:.0f} ms"),
        Row(f"{name}-error", ours.mean_px, min(flow.mean_px, elastix.mean_px), "px, mean", 2, errors),
        Row(f"{name}-mean", worst.mean_px, 0.5, "px", 1, "limit; the worst scene"),
        Row(f"{name}-99", worst.percentile_99_px, 2.0, "px", 1, "limit; the worst scene's 99th percentile"),
        Row(
            f"{name}-bands",
            46 / (46 - worst.lost),
            46 / 44,
            "bands for each kept",
            1,
            f"{worst.lost:.0f} lost",
        ),
    ]


def run_ours(cube: DeformingCube, truth: list[np.ndarray], clock: Callable = time.perf_counter) -> Outcome:
    stage, image, pool, found = register.Register(), describe(cube.bands, "reflectance"), FramePool(SHAPE), []
    stage.start(image, None)
    start = clock()
    for frame in as_frames(cube.bands):
        found.append(stage.locate(frame))
        register.apply_registration(frame, found[-1], image, pool)
    seconds = clock() - start
    return _outcome(seconds, [each and each.shifts(SHAPE) for each in found], truth)


def run_peer(
    peer: FieldPeer, cube: DeformingCube, truth: list[np.ndarray], clock: Callable = time.perf_counter
) -> Outcome:
    start = clock()
    found = [peer.register(band)[0] for band in cube.bands]
    return _outcome(clock() - start, found, truth)


def run_elastix(cube: DeformingCube, truth: list[np.ndarray]) -> Outcome:
    peer = ElastixSplines()
    peer.register(cube.bands[0])
    start = time.perf_counter()
    found = [peer.register(cube.bands[index], truth[index - 1])[0] for index in ELASTIX_BANDS]
    return _outcome(time.perf_counter() - start, found, [truth[index] for index in ELASTIX_BANDS])


def _outcome(seconds: float, found: list, truth: list[np.ndarray]) -> Outcome:
    errors = [field_errors_px(a, b)[::4, ::4] for a, b in zip(found, truth, strict=True) if a is not None]
    mean_px, high_px = float(np.nanmean(errors)), float(np.nanpercentile(errors, 99))
    return Outcome(1000 * seconds / len(found), mean_px, high_px, len(found) - len(errors))
