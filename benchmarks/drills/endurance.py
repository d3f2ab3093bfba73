"""Hundreds of scans with clients coming and going: memory, threads and descriptors must stay level."""

from benchmarks.rows import Row
from tests.support.served import scan_repeatedly, served

BANDS = "450:640:10"
BENCH = {"shape": (130, 174), "time_scale": 0}
SCANS = 500
WARM_UP_SCANS = 100
UNITS = ("MB", "threads", "descriptors")


def measure() -> list[Row]:
    with served(BANDS, **BENCH) as daemon:
        before, after = (scan_repeatedly(daemon, count, BANDS) for count in (WARM_UP_SCANS, SCANS))
    note = f"before {SCANS} scans of 20 frames"
    return [
        Row(f"endurance-{unit.lower()}", float(ours), float(start), unit, 1 / 1.05, note)
        for unit, ours, start in zip(UNITS, after, before, strict=True)
    ]
