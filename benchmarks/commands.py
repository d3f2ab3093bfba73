"""Runs a `bandloom` command as a user would, and measures it."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil


def run(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and the most resident memory in MB of it and its workers, looked at every 5 ms."""
    command = [sys.executable, "-P", "-m", "bandloom.cli", *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        start, peak, looks, workers = time.perf_counter(), 0, count(1), []
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                # Listing them takes a millisecond or more.
                workers = workers if next(looks) % 100 else process.children(recursive=True)
                peak = max(peak, sum(each.memory_info().rss for each in (process, *workers)))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"bandloom {arguments[0]} failed: {log.read().decode()[-500:]}")
    return seconds, peak / 1e6
