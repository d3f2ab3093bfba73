"""A push-broom scan at a fixed exposure, against its floor and the MDA engine stepping the stage."""

import time
from contextlib import closing

import numpy as np

from bandloom.drivers.registry import connect
from bandloom.protocols.plan import Acquisition, Lines
from benchmarks.rows import Row
from benchmarks.scans.mda import engine
from benchmarks.scans.timing import EXPOSURE_MS, check_last_frames, running, timed_scan

LINES = Lines(start_um=1000, step_um=10, count=300)
ACQUISITION = Acquisition(
    name="slide", mode="fluorescence", lamp="xenon", lines=LINES, exposure_ms=EXPOSURE_MS
)


def measure() -> list[Row]:
    positions = LINES.start_um + LINES.step_um * np.arange(LINES.count)
    acquisition = ACQUISITION.replace(wheels={"excitation": "330-385"})
    with running(acquisition, rig="pushbroom") as simulated:
        job, ours, _ = timed_scan(simulated, acquisition)
        check_last_frames(simulated.bench, job.frames_exposed)
        simulated.daemon.__exit__()
        with closing(connect("relay", simulated.rig.stages["relay"])) as stage:
            moves = []
            for position in positions[:20]:
                started = time.perf_counter()
                stage.start_move(float(position))
                stage.finish_move()
                moves.append(time.perf_counter() - started)
            stage.start_move(float(positions[0]))
            stage.finish_move()
        with engine(simulated.rig, acquisition) as mda:
            peer = mda.fixed(positions.tolist(), EXPOSURE_MS)
        check_last_frames(simulated.bench, LINES.count)
        readout_s = simulated.bench.config.readout_ms / 1000
    floor = LINES.count * (EXPOSURE_MS / 1000 + max(readout_s, min(moves)))
    return [
        Row("scan-pushbroom", ours, peer, "s", None, f"the MDA engine; {LINES.count} lines of 1000x1000"),
        Row(
            "scan-pushbroom-floor",
            ours,
            floor,
            "s",
            1 / 1.05,
            f"the floor; a step takes {1000 * min(moves):.0f} ms",
        ),
    ]
