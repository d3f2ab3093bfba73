"""A thousand frames with real delays: by the bench's own log, the filter had settled for every one."""

import tempfile
import zlib

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.simulators.bench import BenchConfig
from benchmarks.rows import Row

BANDS = "450:895:5"
FRAMES = 1000


def count_unsettled(triggered: bool) -> tuple[int, int]:
    """Gives how many stored frames were exposed too early, and how many were stored."""
    config = BenchConfig(shape=(72, 96), time_scale=1, triggered=triggered)
    settled: list[bool] = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        SimulatedRig(config, home, [PlanChoice.parse({"bands": BANDS}, "drill")]) as rig,
    ):
        while len(settled) < FRAMES:
            job = rig.client.start_scan(bands=BANDS)
            checksums = [zlib.crc32(frame.pixels) for frame in rig.client.frames(job)]
            job = rig.client.wait(job)
            assert job.state == "complete", job
            log = {exposure.crc32: exposure for exposure in rig.bench.exposures()}
            settled += [log[checksum].settled for checksum in checksums]
    return settled.count(False), len(settled)


def measure() -> list[Row]:
    rows = []
    for name, triggered in (("settling-by-command", False), ("settling-by-trigger", True)):
        early, stored = count_unsettled(triggered)
        rows.append(Row(name, stored, stored - early, "frames", 1, f"stored, and settled: {early} were not"))
    return rows
