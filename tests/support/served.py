"""`bandloom serve` as a process of its own, on a simulated bench that outlives it."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

from bandloom.client import Client
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.simulators.bench import BenchConfig

T = TypeVar("T")
HUNG_AFTER_S = 5.0
# As if started from a terminal of its own.
OWN_TERMINAL: dict[str, Any] = (
    {"creationflags": subprocess.CREATE_NO_WINDOW} if sys.platform == "win32" else {"process_group": 0}
)


def until(condition: Callable[[], T], seconds: float = 60) -> T:
    """Waits for a condition, and gives its value."""
    deadline = time.perf_counter() + seconds
    while not (value := condition()):
        assert time.perf_counter() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def behind_launcher(process: psutil.Process) -> psutil.Process:
    """In a virtual environment on Windows, Python is the child of a launcher with the same arguments."""
    for child in process.children() if sys.platform == "win32" else ():
        with suppress(psutil.Error):
            if child.cmdline()[1:] == process.cmdline()[1:]:
                return child
    return process


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Served:
    def __init__(self, simulated: SimulatedRig) -> None:
        self.bench, self.client, self.home = simulated.bench, simulated.client, simulated.daemon.home
        self._rig_file = self.home.root / "rig.json"
        cameras = {name: spec.replace(timeout_s=HUNG_AFTER_S) for name, spec in simulated.rig.cameras.items()}
        self._rig_file.write_text(simulated.rig.replace(cameras=cameras).model_dump_json())
        self._server: psutil.Popen | None = None

    def start(self) -> None:
        self.stop()
        self._server = psutil.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "bandloom.cli",
                "serve",
                str(self._rig_file),
                "--no-screen",
                "--json",
            ],
            stdout=subprocess.PIPE,
            env={**psutil.Process().environ(), "BANDLOOM_HOME": str(self.home.root)},
            **OWN_TERMINAL,
        )
        assert b'"idle"' in self._server.stdout.readline()

    def stop(self) -> None:
        if self._server:
            family = self.processes().values()
            with self._server as server, suppress(psutil.NoSuchProcess):
                server.terminate()
            self._server = None
            until(lambda: not any(map(is_alive, family)))

    def processes(self) -> dict[str, psutil.Process]:
        """`supervisor`, `acquisition`, `host` and `http`, as far as they are running."""
        found: dict[str, psutil.Process] = {}
        if self._server is None:
            return found
        with suppress(psutil.NoSuchProcess):
            found["supervisor"] = behind_launcher(self._server)
            for child in found["supervisor"].children():
                with suppress(psutil.Error, IndexError):
                    if (module := child.cmdline()[-1]).startswith("bandloom."):
                        found[module.rpartition(".")[2]] = behind_launcher(child)
        return found

    def seconds_until_closed(self, since: float) -> float:
        """By the bench's own log."""
        until(lambda: not self.bench.open_shutters())
        return max(0.0, self.bench.light_log()[-1].time - since)


@contextmanager
def served(bands: str | None, **config: Any) -> Iterator[Served]:
    choice = PlanChoice.parse({"bands": bands}, "drill")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        SimulatedRig(BenchConfig(**config), Path(home), [choice]) as simulated,
    ):
        # Its own daemon runs in this process, which is not to be killed.
        simulated.daemon.__exit__()
        daemon = Served(simulated)
        try:
            daemon.start()
            yield daemon
        finally:
            daemon.stop()


def scan_repeatedly(daemon: Served, count: int, bands: str) -> np.ndarray:
    """Gives what all the daemon's processes use afterwards, as MB, threads and descriptors."""
    for _ in range(count):
        with Client(daemon.home.root) as client:
            job = client.start_scan(bands=bands)
            assert len(list(client.frames(job))) == job.frames_total
            assert client.wait(job).state == "complete"
            shutil.rmtree(job.path or "")
    descriptors = "num_handles" if sys.platform == "win32" else "num_fds"
    used = [
        (each.memory_info().rss / 1e6, each.num_threads(), getattr(each, descriptors)())
        for each in daemon.processes().values()
    ]
    return np.sum(used, axis=0)
