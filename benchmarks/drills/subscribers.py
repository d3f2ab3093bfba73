"""A full-size scan with 20 subscribers, some late, slow, stalled or dying; and how soon status answers."""

import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np

from bandloom.client import Client
from benchmarks.rows import Row
from tests.support.served import Served, served

BANDS = "450:900:2"
HABITS = (*["live"] * 10, *["late"] * 3, *["slow"] * 3, *["stalled"] * 2, *["dying"] * 2)


def subscriber(home: str, habit: str) -> None:
    """Reads a scan's id, then prints the numbers of the frames that it gets."""
    with Client(home) as client:
        print(client.status().state, flush=True)
        scan, numbers = input(), []
        time.sleep(5 * (habit == "late"))
        for frame in client.frames(scan):
            numbers.append(frame.header.number)
            time.sleep(0.15 * (habit == "slow"))
            if len(numbers) == 20 and habit == "stalled":
                input()
            if len(numbers) == 40 and habit == "dying":
                sys.exit()
        print(*numbers, flush=True)


def _with_subscribers(daemon: Served) -> float:
    with ExitStack() as stack:
        command = [sys.executable, "-m", __name__, str(daemon.home.root)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        processes = [stack.enter_context(subprocess.Popen([*command, habit], **pipes)) for habit in HABITS]
        for process in processes:
            stack.callback(process.kill)
            process.stdout.readline()
        job = daemon.client.start_scan(bands=BANDS)
        for process in processes:
            print(job.id, file=process.stdin)
        job = daemon.client.wait(job)
        for habit, process in zip(HABITS, processes, strict=True):
            if habit not in ("stalled", "dying"):
                assert process.stdout.readline().split() == list(map(str, range(job.frames_total))), habit
    return job.seconds


def _status_delays_ms(daemon: Served) -> list[float]:
    job, delays = daemon.client.start_scan(bands=BANDS), []
    while True:
        asked = time.perf_counter()
        if daemon.client.status().state != "scanning":
            daemon.client.wait(job)
            return delays
        delays.append(1000 * (time.perf_counter() - asked))
        time.sleep(0.01)


def measure() -> list[Row]:
    with served(BANDS) as daemon:
        alone, crowded = daemon.client.scan(bands=BANDS).seconds, _with_subscribers(daemon)
        delays = _status_delays_ms(daemon)
    return [
        Row("subscribers", crowded, alone, "s a scan", 1 / 1.05, "the same scan with none"),
        Row(
            "status",
            float(np.percentile(delays, 99)),
            10,
            "ms, 99th percentile",
            1,
            f"limit; {len(delays)} calls",
        ),
    ]


if __name__ == "__main__":
    subscriber(*sys.argv[1:])
