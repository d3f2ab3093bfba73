"""A scan at a fixed exposure, against the hardware's floor and the MDA engine."""

from bandloom.protocols.plan import Acquisition
from benchmarks.rows import Row
from benchmarks.scans.mda import engine
from benchmarks.scans.timing import BANDS, EXPOSURE_MS, SLOW_LINK, check_last_frames, running, timed_scan

ACQUISITION = Acquisition(bands=BANDS, exposure_ms=EXPOSURE_MS)
CASES = {"scan-fixed": {}, "scan-fixed-triggered": {"triggered": True}, "scan-fixed-9600": SLOW_LINK}
# "W 450.00" and its terminator, at ten bits a byte.
COMMAND_BITS = 90


def measure() -> list[Row]:
    rows = []
    for name, config in CASES.items():
        with running(ACQUISITION, **config) as simulated:
            job, ours, whole = timed_scan(simulated, ACQUISITION)
            check_last_frames(simulated.bench, job.frames_exposed, BANDS)
            simulated.daemon.__exit__()
            with engine(simulated.rig, ACQUISITION) as mda:
                peer = mda.fixed(BANDS, EXPOSURE_MS)
            check_last_frames(simulated.bench, len(BANDS), BANDS)
            bench = simulated.bench.config
        wire_ms = 0 if bench.triggered else 1000 * COMMAND_BITS / bench.baud
        floor = len(BANDS) * (EXPOSURE_MS + max(bench.readout_ms, bench.settle_ms + wire_ms)) / 1000
        targets = (None, None) if config is SLOW_LINK else (1.65, 1 / 1.05)
        rows.append(
            Row(name, ours, peer, "s", targets[0], f"the MDA engine; {whole:.2f} s with closing checks")
        )
        rows.append(Row(f"{name}-floor", ours, floor, "s", targets[1], "the hardware's floor"))
    return rows
