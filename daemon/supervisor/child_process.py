"""Starts the processes that own no device, and starts each again when it dies or freezes."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...protocols.base import FrozenModel
from ...protocols.errors import BandloomError
from ...protocols.home import Home
from ...protocols.rig import HostSpec
from ...protocols.rpc.status import Address, Greeting, HostSetup
from ..children import SLOW_HEARTBEAT_S, Child
from .jobs import Jobs

RESTART_PAUSE_S = 0.5
# A long call into a library can hold up the heartbeat.
FREEZE_TIMEOUT_S = 60.0
DEATHS_FOR_ONE_SCAN = 3
# Long enough to restart a host by hand.
REMOTE_SILENCE_S = 120.0


class ChildProcess:
    """Keeps one child running. Its first line says that it is ready."""

    def __init__(
        self,
        module: str,
        setup: FrozenModel,
        log: Path,
        on_death: Callable[[], None] = lambda: None,
        timeout_s: float = FREEZE_TIMEOUT_S,
    ) -> None:
        self._greeting: Greeting | None = None
        self._setup = setup
        self._module, self._log, self._on_death = module, log, on_death
        self._answered = threading.Event()
        self._closing = threading.Event()
        self._spawning = threading.Lock()
        self._started = False
        self._child = self._spawn()
        threading.Thread(target=self._watch, args=(timeout_s,), name="watchdog", daemon=True).start()

    @property
    def url(self) -> str | None:
        return self._greeting and self._greeting.url

    def wait_until_ready(self) -> None:
        self._answered.wait()
        if self._greeting is None:
            lines = self._log.read_text(errors="replace").splitlines() or ["no message"]
            raise BandloomError(f"{self._log.stem} could not start ({lines[-1]}); see {self._log}.")

    def close(self) -> None:
        with self._spawning:
            self._closing.set()
        self._child.stop(0)

    def _spawn(self) -> Child:
        self._started = False
        return Child(self._module, self._setup, self._log, self._on_line, self._on_exit)

    def _watch(self, timeout_s: float) -> None:
        while not self._closing.wait(SLOW_HEARTBEAT_S):
            child = self._child
            if child.pulse.is_frozen(timeout_s if self._started else math.inf, SLOW_HEARTBEAT_S):
                child.kill()

    def _on_line(self, line: bytes) -> None:
        self._started = True
        self._greeting = Greeting.model_validate_json(line)
        self._answered.set()

    def _on_exit(self) -> None:
        self._answered.set()
        if self._closing.wait(RESTART_PAUSE_S):
            return
        self._on_death()
        with self._spawning:
            if not self._closing.is_set():
                self._child = self._spawn()


class WorkerPool:
    """Starts the local stage hosts, and gives up on work that a host will never finish."""

    def __init__(self, hosts: dict[str, HostSpec], address: Address, home: Home, jobs: Jobs) -> None:
        self._jobs = jobs
        self._home = home
        self._deaths: Counter[tuple[str, str]] = Counter()
        self._heard = {name: time.perf_counter() for name, host in hosts.items() if host.remote}
        self._closing = threading.Event()
        self.local = {
            name: ChildProcess(
                "bandloom.daemon.host",
                HostSetup(name=name, hosts=hosts, address=address),
                home.logs / f"host-{name}.log",
                partial(self._died, name),
                host.timeout_s,
            )
            for name, host in hosts.items()
            if not host.remote
        }
        if self._heard:
            threading.Thread(target=self._watch_remote, name="remote hosts", daemon=True).start()

    def heard_from(self, name: str) -> None:
        if name in self._heard:
            self._heard[name] = time.perf_counter()

    def close(self) -> None:
        self._closing.set()
        for child in self.local.values():
            child.close()

    def _died(self, name: str) -> None:
        """Counts a host's death against its scan, and gives up on that work if the scan keeps killing it.

        Otherwise the host catches up from the store when it is back.
        """
        if job := self._jobs.work_for(name):
            self._deaths[name, job.id] += 1
            if self._deaths[name, job.id] >= DEATHS_FOR_ONE_SCAN:
                why = f"Stage host '{name}' keeps dying or freezing; see {self._home.logs}."
                self._jobs.work_done(name, job.id, why)

    def _watch_remote(self) -> None:
        while not self._closing.wait(1):
            for name, heard in self._heard.items():
                job = self._jobs.work_for(name)
                if job and not job.acquiring and time.perf_counter() - heard > REMOTE_SILENCE_S:
                    why = f"Stage host '{name}' is silent: start `bandloom host`."
                    self._jobs.work_done(name, job.id, why)
