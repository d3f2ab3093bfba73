"""Registration of a simulated full-size scan, warping included, beside OpenCV ECC and SimpleITK."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bandloom.pipeline import register
from bandloom.pipeline.calibrate import Calibrate
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.frames import Frame
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import FULL_SHAPE, make_phantom
from benchmarks.rows import Row
from tests.support.moving_cubes import errors_px
from tests.support.registration_peers import ChainedEcc, MutualInformation, Peer

SUBJECT = 31
WAVELENGTHS_NM = np.arange(450, 901, 2)
BLANK_BAND = 90


@dataclass(frozen=True, slots=True)
class Outcome:
    ms: float
    mean_px: float
    worst_px: float
    lost: int


def measure() -> list[Row]:
    cube = SimulatedCube(make_phantom(SUBJECT), WAVELENGTHS_NM, seed=SUBJECT)
    frames = [frame for _, frame in run_stages([Calibrate()], cube) if isinstance(frame, Frame)]
    noise = np.random.default_rng(0).normal(0, 0.001, FULL_SHAPE).astype(np.float32)
    frames[BLANK_BAND] = Frame(frames[BLANK_BAND].header, noise)

    register.warm_up()

    def run_ours(deformation: bool) -> Outcome:
        stage = register.Register()
        stage.options = stage.Options(deformation=deformation)
        stage.start(cube.image, None)
        return _run(lambda frame: next(iter(stage.push(frame))).header.transform, frames, cube.transforms)

    ours, watching = run_ours(False), run_ours(True)

    def run_peer(peer: Peer) -> Outcome:
        return _run(lambda frame: peer.register(frame.pixels)[0], frames, cube.transforms)

    # The peer's time is that of its quickest setting that is nearly as accurate as its best.
    eccs = {reduction: run_peer(ChainedEcc(reduction)) for reduction in (1, 2, 4, 8)}
    best_px = min(outcome.mean_px for outcome in eccs.values())
    reduction = max(reduction for reduction, outcome in eccs.items() if outcome.mean_px <= 1.25 * best_px)
    settings = "; ".join(f"1/{size}: {each.ms:.0f} ms, {each.mean_px:.2f} px" for size, each in eccs.items())
    itk = run_peer(MutualInformation(2))
    return [
        Row(
            "register",
            ours.ms,
            eccs[reduction].ms,
            "ms a band",
            10,
            f"chained ECC at 1/{reduction} ({settings})",
        ),
        Row(
            "register-watching",
            watching.ms,
            ours.ms,
            "ms a band",
            None,
            "the default, beside its affine part",
        ),
        Row("register-itk", ours.ms, itk.ms, "ms a band", 25, f"SimpleITK MI, error {itk.mean_px:.2f} px"),
        Row("register-error", ours.mean_px, best_px, "px, mean", 2, "chained ECC at its most accurate"),
        Row(
            "register-worst", ours.worst_px, 1.0, "px", 1, f"limit; {ours.lost} unusable, of which 1 is blank"
        ),
    ]


def _run(locate: Callable[[Frame], object], frames: Sequence[Frame], truth: np.ndarray) -> Outcome:
    start = time.perf_counter()
    found = [locate(frame) for frame in frames]
    ms = 1000 * (time.perf_counter() - start) / len(frames)
    errors = errors_px(found, truth, FULL_SHAPE)
    return Outcome(ms, float(np.nanmean(errors)), float(np.nanmax(errors)), int(np.isnan(errors).sum()))
