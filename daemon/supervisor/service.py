"""The supervisor: puts the daemon's parts together, and takes them apart in a safe order."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import filelock

from ...protocols.errors import BusyError
from ...protocols.home import Home
from ...protocols.rig import Rig
from ..messages import HostSetup, Setup
from .broadcast import Broadcast
from .gate import Gate
from .handlers import Parts, dispatcher
from .helpers import Helper
from .jobs import Jobs
from .keeper import Keeper
from .library import Library
from .server import CommandServer

HOST = "stages"
DEATHS_FOR_ONE_SCAN = 3


class Daemon:
    """Entering starts all that needs no device; `connect` then takes the rig and lets clients in."""

    def __init__(self, rig: Rig, home: str | Path | None = None) -> None:
        self.rig = rig
        self.home = Home.find(home)
        self._stack = ExitStack()
        self._deaths: Counter[str] = Counter()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._lock_home())
            self._gate = Gate(self.home)
            stack.callback(self._gate.close)
            broadcast = Broadcast(self._gate)
            stack.callback(broadcast.close)
            self._jobs = Jobs(broadcast, [HOST])
            server = CommandServer(self._gate, lambda command, call: self._handle(command, call))
            stack.callback(server.close)
            address = self._gate.address
            self.keeper = Keeper(
                Setup(rig=self.rig, home=str(self.home.root), address=address), self._jobs, broadcast
            )
            self._handle = dispatcher(
                Parts(self.rig, self.home, self.keeper, self._jobs, Library(self.home), broadcast)
            )
            host_setup = HostSetup(name=HOST, address=address)
            self.host = Helper(
                "bandloom.daemon.host", host_setup, self.home.logs / f"{HOST}.log", self._host_died
            )
            stack.callback(self.host.close)
            stack.callback(self.keeper.close)
            self._stack = stack.pop_all()
        return self

    def connect(self) -> None:
        self.keeper.start()
        self.host.wait_until_ready()
        self._gate.open_to_clients()

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _lock_home(self) -> filelock.AcquireReturnProxy:
        self.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            return filelock.FileLock(self.home.root / "daemon.lock", thread_local=False).acquire(timeout=0)
        except filelock.Timeout:
            raise BusyError(
                f"A daemon is running for {self.home.root} already: "
                "stop it, or set BANDLOOM_HOME to another folder."
            ) from None

    def _host_died(self) -> None:
        """A host carries on from the store when it is back, unless one scan keeps killing it."""
        if job := self._jobs.work_for(HOST):
            self._deaths[job.id] += 1
            if self._deaths[job.id] >= DEATHS_FOR_ONE_SCAN:
                self._jobs.work_done(
                    HOST, job.id, f"The stage host keeps dying on this scan; see {self.home.logs}."
                )
