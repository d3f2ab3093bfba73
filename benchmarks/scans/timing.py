"""Our side of each comparison, and the check that both sides took what they were asked to."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.plan import Acquisition, Plan
from bandloom.protocols.rpc.status import Job
from bandloom.simulators.bench import Bench, BenchConfig

BANDS = tuple(range(450, 901, 2))
EXPOSURE_MS = 20.0
SLOW_LINK = {"baud": 9600, "latency_ms": 16.0}


@contextmanager
def running(acquisition: Acquisition, **config: Any) -> Iterator[SimulatedRig]:
    choice = PlanChoice(plan=Plan(acquisitions=(acquisition,)))
    with (
        tempfile.TemporaryDirectory() as home,
        SimulatedRig(BenchConfig(**config), home, [choice]) as simulated,
    ):
        yield simulated


def timed_scan(simulated: SimulatedRig, acquisition: Acquisition, **request: Any) -> tuple[Job, float, float]:
    """From the request until the last frame is stored, and until the job is over.

    Both include the checks before the scan. Only the second includes the results, and the look at the room
    and the lamps that follows the last frame.
    """
    stored_at = []

    def note(now: Job) -> None:
        if now.frames_stored == now.frames_total or not now.acquiring:
            stored_at.append(time.perf_counter())

    started = time.perf_counter()
    job = simulated.client.wait(
        simulated.client.start_scan(Plan(acquisitions=(acquisition,)), **request), note
    )
    finished_at = time.perf_counter()
    if job.state != "complete" or job.error:
        raise RuntimeError(job.error)
    return job, stored_at[0] - started, finished_at - started


def check_last_frames(bench: Bench, count: int, bands: Sequence[float] = ()) -> None:
    taken = [exposure for exposure in bench.exposures() if exposure.lamps][-count:]
    if not all(each.settled for each in taken) or set(bands) - {each.wavelength_nm for each in taken}:
        raise RuntimeError("A band was missed, or exposed before the optics had settled.")
