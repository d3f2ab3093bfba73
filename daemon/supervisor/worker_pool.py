"""The stage hosts: starts the local ones, and gives up on work that a host will never finish."""

import threading
import time
from collections import Counter
from functools import partial

from ...protocols.home import Home
from ...protocols.rig import HostSpec
from ...protocols.rpc.children import HostSetup
from ...protocols.rpc.status import Address
from .child_process import ChildProcess
from .jobs import Jobs

DEATHS_FOR_ONE_SCAN = 3
# Long enough to restart a host by hand.
REMOTE_SILENCE_S = 120.0


class WorkerPool:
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
        """A host catches up from the store when it is back, unless one scan keeps killing it."""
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
                    self._jobs.work_done(
                        name, job.id, f"Stage host '{name}' is silent: start `bandloom host`."
                    )
