"""The daemon, as last seen."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...client import Client
from ...client.endpoint import LocalEndpoint
from ...protocols.commands import GetEvents, ModelEntry
from ...protocols.errors import BandloomError
from ...protocols.home import Home
from ...protocols.rpc.status import Job, WebSetup
from .work import Attention, in_background

T = TypeVar("T")

POLL_S = 0.15
SILENCE_S = 5.0
# Homing a stage is the slowest command.
COMMAND_S = 180.0
SCANS_A_PAGE, SCANS_SEARCHED = 40, 200


class Bench:
    def __init__(self, setup: WebSetup) -> None:
        self.home = Home.find(setup.home)
        self.client = Client(endpoint=LocalEndpoint(setup.address), timeout=COMMAND_S)
        self._watcher = Client(endpoint=LocalEndpoint(setup.address), timeout=SILENCE_S)
        self.rig, self.status, self.queue = self.client.rig(), self.client.status(), self.client.queue()
        self.silent = self.closed = False
        self.scans: tuple[Job, ...] = ()
        """Newest first."""
        self.models: tuple[ModelEntry, ...] = ()
        self.attention = Attention()
        self._view_ending: str | None = None
        self._scans_wanted = SCANS_SEARCHED
        self._pace: deque[tuple[float, int]] = deque(maxlen=40)
        self._commanding, self._refreshing = threading.Lock(), threading.Lock()
        in_background(self._watch)

    @property
    def running(self) -> Job | None:
        job = self.status.job
        return job if job and job.acquiring else None

    @property
    def free(self) -> bool:
        """Whether the devices can take a command."""
        return not (self.running or self.silent or self.status.state == "starting")

    @property
    def last_scan(self) -> Job | None:
        job = self.status.job
        return job if job and job.kind == "scan" and job.path else next(iter(self.scans), None)

    @property
    def has_older_scans(self) -> bool:
        return len(self.scans) >= self._scans_wanted

    @property
    def troubles(self) -> tuple[str, ...]:
        if self.silent:
            return ("The daemon does not answer, so what is shown here is old. Check the light by eye.",)
        readings = (state.readings.get("error") for state in self.status.devices.values())
        faults = dict.fromkeys(str(fault) for fault in (self.status.fault, *readings) if fault)
        return tuple(f"Device fault. {fault}" for fault in faults) or tuple(filter(None, [self._view_ending]))

    @property
    def seconds_left(self) -> float | None:
        """The time that the running scan still needs, at the pace of the latest frames."""
        job, pace = self.running, list(self._pace)
        if not job or job.retaking or len(pace) < 3:
            return None
        (began, first), (now, last) = pace[1], pace[-1]
        return max(job.frames_total - last, 0) * (now - began) / (last - first)

    def job(self, scan: str | None) -> Job | None:
        return next((job for job in (self.status.job, *self.scans) if job and job.id == scan), None)

    def command(self, send: Callable[..., T], *arguments: Any, **named: Any) -> T:
        """Sends a command that uses the devices, which take one at a time, then refreshes the state."""
        try:
            with self._commanding:
                return send(*arguments, **named)
        finally:
            self.refresh()

    def list_scans(self, most: int | None = None) -> None:
        """Lists the scans a page at a time, since the daemon opens each scan."""
        found: dict[str, Job] = {}
        size = most or SCANS_A_PAGE
        for skip in range(0, most or self._scans_wanted, size):
            page = self.client.scans(skip, size)
            found |= {job.id: job for job in page}
            # The daemon's order is kept, since ids do not tell when queued scans started.
            last = max((at for at, job in enumerate(self.scans) if job.id in found), default=-1)
            older = self.scans[last + 1 :] if len(page) == size else ()
            self.scans = (*found.values(), *older)
            if len(page) < size:
                return

    def list_older_scans(self) -> None:
        self._scans_wanted += SCANS_SEARCHED
        self.list_scans()

    def list_models(self) -> None:
        self.models = self.client.models()

    def refresh(self) -> None:
        with self._refreshing:
            try:
                status, queue = self._watcher.status(), self._watcher.queue()
                if status.state != self.status.state:
                    self._view_ending = self._why_view_ended() if self.status.state == "live" else None
            except BandloomError:
                self.silent = True
                return
            before, job = self.status.job, status.job
            if not (job and before and job.id == before.id and job.state == "scanning"):
                self._pace.clear()
            elif not self._pace or job.frames_stored > self._pace[-1][1]:
                self._pace.append((time.perf_counter(), job.frames_stored))
            if job and job.kind == "scan" and job.path and job != before:
                self._list(job)
            self.status, self.queue, self.silent = status, queue, False
            # A scan can still be in the stages when the next one starts.
            if any(not each.finished and each != job for each in self.scans):
                self.scans = tuple(self._settled(each) for each in self.scans)

    def _list(self, job: Job) -> None:
        if any(each.id == job.id for each in self.scans):
            self.scans = tuple(job if each.id == job.id else each for each in self.scans)
        elif job.state != "preparing":
            with suppress(BandloomError):
                is_newest = job.id in (each.id for each in self._watcher.scans(count=1))
                self.scans = (job, *self.scans) if is_newest else (*self.scans, job)

    def _why_view_ended(self) -> str | None:
        """Gives the fault or the limit that ended live view, if one did."""
        events = self._watcher.call(GetEvents()).events
        recent = (each for each in events if time.time() - each.time < SILENCE_S)
        return next((each.text for each in recent if each.kind == "fault"), None)

    def _settled(self, job: Job) -> Job:
        try:
            return job if job.finished else self._watcher.job(job)
        except BandloomError:
            return job

    def _watch(self) -> None:
        while not self.closed:
            time.sleep(POLL_S)
            if self.attention.present:
                self.refresh()
