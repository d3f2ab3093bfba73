"""A scan with auto-exposure, against the MDA engine with one probe frame a band."""

import numpy as np

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.plan import Acquisition
from bandloom.store.scan import ScanCube, StoredScan
from benchmarks.rows import Row
from benchmarks.scans.mda import engine
from benchmarks.scans.timing import BANDS, SLOW_LINK, check_last_frames, running, timed_scan

ACQUISITION = Acquisition(bands=BANDS)


def peer_scan(simulated: SimulatedRig, ours: ScanCube) -> tuple[float, list[tuple[np.ndarray, float]]]:
    """Stops the daemon. Gives the seconds, and the frames, which must be as well exposed as ours."""
    simulated.daemon.__exit__()
    offset, saturation = float(np.median(ours.references.dark(0).offset)), ours.image.saturation
    with engine(simulated.rig, ACQUISITION) as mda:
        seconds = mda.auto(BANDS, offset, saturation)
    check_last_frames(simulated.bench, 2 * len(BANDS), BANDS)
    clear = ~simulated.bench.truth().glare[::4, ::4]
    for frames in ((pixels for pixels, _ in mda.frames), (frame.pixels for frame in ours.frames())):
        peaks = np.array([np.percentile(pixels[::4, ::4][clear], 99.5) for pixels in frames])
        levels = (peaks - offset) / (saturation - offset)
        if levels.min() < 0.6 or levels.max() > 0.9:
            raise RuntimeError(f"Levels ran from {levels.min():.2f} to {levels.max():.2f}.")
    return seconds, mda.frames


def measure() -> list[Row]:
    rows = []
    for name, config, target in (("scan-auto", {}, 2.2), ("scan-auto-9600", SLOW_LINK, None)):
        with running(ACQUISITION, **config) as simulated:
            job, ours, _ = timed_scan(simulated, ACQUISITION)
            check_last_frames(simulated.bench, job.frames_exposed, BANDS)
            peer, _ = peer_scan(simulated, StoredScan(job.path).cube())
        note = f"the MDA engine with probes; we exposed {job.frames_exposed} frames"
        rows.append(Row(name, ours, peer, "s", target, note))
    return rows
