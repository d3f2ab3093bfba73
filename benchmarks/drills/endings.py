"""Ends or suspends the daemon in each way that the platform has, and times the light by the bench's log."""

import time
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks.rows import Row
from tests.endings import BANDS, TOLD, end, lit_scan, suspend
from tests.support.served import Served, served

LIMIT_S = 0.5
REPEATS = 3
ENDINGS = {
    **{("supervisor", how): partial(end, how=how) for how in (*TOLD, "kill")},
    ("supervisor", "suspend"): suspend,
    **{("acquisition", how): getattr(psutil.Process, how) for how in ("suspend", "terminate", "kill")},
}


def seconds_to_close(daemon: Served, victim: str, ending: Callable[[psutil.Process], None]) -> float:
    job, process = lit_scan(daemon), daemon.processes()[victim]
    since = time.perf_counter()
    ending(process)
    seconds = daemon.seconds_until_closed(since)
    if ending is suspend:
        process.resume()
    elif victim == "supervisor":
        daemon.start()
    daemon.client.wait(job)
    return seconds


def measure() -> list[Row]:
    rows, note = [], f"limit; slowest of {REPEATS}"
    with served(BANDS, shape=(72, 96), time_scale=1) as daemon:
        for (victim, how), ending in ENDINGS.items():
            slowest = max(seconds_to_close(daemon, victim, ending) for _ in range(REPEATS))
            rows.append(Row(f"{victim}-{how}", slowest, LIMIT_S, "s to close the light", 1, note))
    return rows
