"""Kills a process of the daemon during a scan. Any loss is an AssertionError."""

import random
import time
import zlib
from contextlib import suppress

import psutil

from bandloom.protocols.errors import NoDaemonError
from bandloom.store.scan import StoredScan
from tests.support.served import Served, is_alive, until

BANDS = "450:900:10"
BENCH = {"shape": (130, 174), "time_scale": 0.25}
VICTIMS = ("acquisition", "supervisor", "all", "host", "http")


def kill_during_a_scan(daemon: Served, victim: str, rng: random.Random, bands: str = BANDS) -> float | None:
    """Gives the seconds until the light closed, where the daemon is to close it."""
    client = daemon.client
    until(lambda: client.status().state == "idle" and victim in ("all", *daemon.processes()))
    family = daemon.processes()
    with client.subscribe("raw") as stream:
        job = client.start_scan(bands=bands)
        wanted = rng.randrange(min(30, job.frames_total))
        announced = []
        while client.job(job).frames_stored < wanted:
            if message := stream.receive(0.005):
                announced.append(message.frame())
        time.sleep(rng.uniform(0, 0.02))
        counted = client.status().frames_stored
        killed = time.perf_counter()
        for process in family.values() if victim == "all" else [family[victim]]:
            with suppress(psutil.NoSuchProcess):  # A child may have left with its parent already.
                process.kill()
        with suppress(*[NoDaemonError] if victim in ("supervisor", "all") else []):
            while message := stream.receive(0.05 * (victim in VICTIMS[:3])):
                announced.append(message.frame())

    closed = daemon.seconds_until_closed(killed) if victim in ("acquisition", "supervisor") else None
    if victim in ("supervisor", "all"):
        until(lambda: not any(map(is_alive, family.values())))
        daemon.start()
        assert not daemon.bench.open_shutters(), "start-up closes the light"
    job = client.wait(job)
    scan = StoredScan(job.path or "")
    assert len(scan.journal.headers) >= counted, "every counted frame is stored"
    for frame in announced:
        assert (scan.frame(frame.header.number).pixels == frame.pixels).all(), "announced frames read back"
    if len(scan.journal.headers) < job.frames_total:
        assert victim in VICTIMS[:3], "only acquisition's death stops a scan"
        assert not scan.complete and job.state != "complete", "the scan says that it is incomplete"
        until(lambda: client.status().state == "idle")
        job = client.wait(client.resume(job, same_subject=not scan.journal.headers))
    elif not (scan.complete and job.quality):
        job = client.wait(client.resume(job))
    assert (job.state, job.error) == ("complete", None) and job.quality and not job.quality.missing_frames
    _check_against_the_bench(daemon, StoredScan(scan.path))
    return closed


def abort_with_a_hung_camera(daemon: Served) -> float:
    """Gives the seconds until the light closed."""
    client, bench = daemon.client, daemon.bench
    until(lambda: client.status().state == "idle")
    job = client.start_scan(bands=BANDS)
    until(lambda: client.job(job).frames_stored)
    bench.inject("hung_camera")
    until(lambda: time.perf_counter() - bench.exposures()[-1].end_time > 0.5)
    assert bench.open_shutters(), "the camera hangs with the light open"
    asked = time.perf_counter()
    assert client.abort().light == "closed"
    closed = daemon.seconds_until_closed(asked)
    job = client.wait(job)
    bench.clear_faults()
    assert job.state == "aborted" and "camera: it has hung" in (job.reason or ""), job
    return closed


def _check_against_the_bench(daemon: Served, scan: StoredScan) -> None:
    truth = {exposure.crc32: exposure for exposure in daemon.bench.exposures()}
    frames = list(scan.cube().frames())
    assert scan.complete and len(frames) == scan.description.frame_count
    for frame in frames:
        exposure, header = truth[zlib.crc32(frame.pixels)], frame.header
        assert exposure.settled and exposure.lamps == (header.lamp,)
        assert (round(exposure.wavelength_nm), exposure.exposure_ms) == (
            header.wavelength_nm,
            header.exposure_ms,
        )
