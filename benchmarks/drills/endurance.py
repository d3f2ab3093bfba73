"""Hundreds of scans with clients coming and going: memory, threads and descriptors must stay level."""

import shutil

import numpy as np

from bandloom.client import Client
from benchmarks.drills.served import Served, served
from benchmarks.rows import Row

BANDS = "450:640:10"
BENCH = {"shape": (130, 174), "time_scale": 0}
SCANS = 500
WARM_UP_SCANS = 100
UNITS = ("MB", "threads", "descriptors")


def scan_repeatedly(daemon: Served, count: int, bands: str = BANDS) -> np.ndarray:
    """Gives what all the daemon's processes use afterwards, in `UNITS`."""
    for _ in range(count):
        with Client(daemon.home.root) as client:
            job = client.start_scan(bands=bands)
            assert len(list(client.frames(job))) == job.frames_total
            assert client.wait(job).state == "complete"
            shutil.rmtree(job.path or "")
    used = [
        (each.memory_info().rss / 1e6, each.num_threads(), each.num_fds())
        for each in daemon.processes().values()
    ]
    return np.sum(used, axis=0)


def measure() -> list[Row]:
    with served(BANDS, **BENCH) as daemon:
        before, after = scan_repeatedly(daemon, WARM_UP_SCANS), scan_repeatedly(daemon, SCANS)
    note = f"before {SCANS} scans of 20 frames"
    return [
        Row(f"endurance-{unit.lower()}", float(ours), float(start), unit, 1 / 1.05, note)
        for unit, ours, start in zip(UNITS, after, before, strict=True)
    ]
