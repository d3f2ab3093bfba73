"""Keeps the acquisition process alive, and closes the light itself when that process cannot."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from ...drivers.registry import connect
from ...protocols.errors import BandloomError, BusyError
from ...protocols.home import Home
from ...protocols.scan import Ending
from ...protocols.status import DeviceState, Job, Light
from ...store.scan import ScanWriter
from ..children import Child
from ..messages import HEARTBEAT_S, ByHand, Order, Report, Setup, Task
from .broadcast import Broadcast
from .jobs import Jobs

# While the light may be open, this long without a report means that the process is frozen.
SILENCE_S = 2.0
# Any live process acknowledges a stop within this time.
ACKNOWLEDGE_S = 0.35
CONFIRM_S = 3.0
END_VIEW_S = 15.0
LEAVE_S = 1.8
RESTART_PAUSE_S = 1.0


class Keeper:
    def __init__(self, setup: Setup, jobs: Jobs, broadcast: Broadcast) -> None:
        self.light: Light = "unknown"
        self.devices: dict[str, DeviceState] = {}
        self.fault: BandloomError | None = None
        self.ready = threading.Event()
        self._setup = setup
        self._jobs = jobs
        self._broadcast = broadcast
        self._child: Child | None = None
        self._answer: Future[Report] = Future()
        self._by_hand: ByHand | None = None
        self._continuing = False
        self._stop_asked = False
        self._last_heard = 0.0
        self._heard = threading.Condition()
        self._closing = threading.Event()

    @property
    def pid(self) -> int | None:
        return self._child and self._child.pid

    def start(self) -> None:
        """Closes the light before anything else, then waits for the devices. Raises if one is absent."""
        self._close_light_directly()
        self._spawn()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        self.ready.wait()
        if self.fault:
            raise self.fault

    @property
    def viewing(self) -> bool:
        return self._by_hand is not None and self._by_hand.frames > 1

    def run(self, task: Task, job: Job) -> None:
        """Returns once the task has passed its checks, and raises if it has not."""
        with self._claim():
            self._jobs.admit(job)
            answer = self._order(task)
        answer.result()

    def by_hand(self, task: ByHand) -> Report:
        """Returns once it is done or, for live view, once it shows its first frame."""
        with self._claim():
            self._by_hand = task
            answer = self._order(task)
        return answer.result()

    def end_view(self) -> None:
        with self._heard:
            view = self._by_hand
            if self.viewing:
                self._send(Order(do="stop"))
                self._heard.wait_for(lambda: self._by_hand is not view, END_VIEW_S)

    def pause(self, paused: bool) -> None:
        with self._heard:
            job = self._jobs.running
            if job is None or job.state == "preparing":
                raise BusyError("No scan is taking frames just now.")
            self._send(Order(do="pause" if paused else "continue"))
            self._jobs.update(job.id, state="paused" if paused else "scanning")

    def stop_early(self, job_id: str, reason: str) -> None:
        """The scan has all that it needs."""
        with self._heard:
            if (job := self._jobs.running) and job.id == job_id:
                self._send(Order(do="stop", reason=reason))

    def abort(self) -> None:
        """Returns once the light is confirmed closed, or it is clear that it will not be soon."""
        with self._heard:
            child, asked = self._child, time.monotonic()
            self._stop_asked = True
            self._send(Order(do="stop"))
            answered = self._heard.wait_for(lambda: self._last_heard > asked, ACKNOWLEDGE_S)
            if child and not answered and self.light != "closed":
                child.kill()
            self._heard.wait_for(lambda: self.light == "closed", CONFIRM_S)

    def close(self) -> None:
        with self._heard:
            self._closing.set()
            self._stop_asked = True
        if self._child:
            self._child.stop(LEAVE_S)
        self.ready.set()

    @contextmanager
    def _claim(self) -> Iterator[None]:
        """The devices do one thing at a time. Live view gives way to anything else."""
        self.ready.wait()
        with self._heard:
            # The bench screen makes dry runs by itself, which must not turn another client away.
            self._heard.wait_for(lambda: not (self._by_hand and self._by_hand.rehearse), END_VIEW_S)
            self.end_view()
            if job := self._jobs.running:
                raise BusyError(f"The rig is busy with {job.kind} {job.id}: wait for it, or abort it.")
            if self._by_hand:
                raise BusyError("The rig is busy with another command: try again.")
            if self._closing.is_set() or not self.ready.is_set():
                raise self.fault or BandloomError("The daemon is stopping.")
            yield

    def _order(self, task: Task | ByHand) -> Future[Report]:
        self._answer, self._stop_asked = Future(), False
        self._continuing = isinstance(task, Task) and task.continues
        self._send(Order(do="run", task=task))
        return self._answer

    def _send(self, order: Order) -> None:
        if self._child:
            self._child.send(order)

    def _spawn(self) -> None:
        log = Home.find(self._setup.home).logs / "acquisition.log"
        with self._heard:
            if not self._closing.is_set():
                self._child = Child(
                    "bandloom.daemon.acquisition", self._setup, log, self._on_line, self._on_exit
                )

    def _watch(self) -> None:
        while not self._closing.wait(HEARTBEAT_S):
            silent = time.monotonic() - self._last_heard > SILENCE_S
            busy = self._jobs.running or self._by_hand
            if self._child and silent and self.ready.is_set() and busy and self.light != "closed":
                self._set_fault(BandloomError("Acquisition froze, and was ended."))
                self._child.kill()

    def _on_line(self, line: bytes) -> None:
        report = Report.model_validate_json(line)
        with self._heard:
            self._last_heard = time.monotonic()
            # Until it has connected, the new process knows less about the light than its keeper.
            if report.ready or self.ready.is_set():
                self._set_light(report.light)
            if report.devices is not None:
                self.devices, self.fault = report.devices, None
            if report.fault:
                self._set_fault(report.fault.error())
            if report.ready and not self.ready.is_set():
                self.ready.set()
                self._broadcast.event("ready")
            if job := self._jobs.running:
                self._follow(job, report)
            elif self._by_hand:
                self._follow_by_hand(report)
            self._heard.notify_all()

    def _follow(self, job: Job, report: Report) -> None:
        if report.refusal:
            self._refuse(job, report.refusal.error())
        if report.progress:
            state = "scanning" if job.state == "preparing" else job.state
            self._jobs.update(job.id, state=state, **dict(report.progress))
            if not self._answer.done():
                self._answer.set_result(report)
        if report.ending:
            self._jobs.end(job.id, report.ending)

    def _follow_by_hand(self, report: Report) -> None:
        if report.refusal:
            self._fail_by_hand(report.refusal.error())
        elif report.done or (report.progress and self.viewing):
            self._by_hand = None if report.done else self._by_hand
            if not self._answer.done():
                self._answer.set_result(report)

    def _fail_by_hand(self, error: BandloomError) -> None:
        self._by_hand = None
        if self._answer.done():
            self._broadcast.event("fault", text=f"Live view ended: {error}")
        else:
            self._answer.set_exception(error)

    def _refuse(self, job: Job, error: BandloomError) -> None:
        self._jobs.update(job.id, state="failed", error=str(error), path=None)
        if self._continuing:
            self._jobs.forget(job.id)
        self._answer.set_exception(error)

    def _on_exit(self) -> None:
        with self._heard:
            was_ready = self.ready.is_set()
            self.ready.clear()
            # Its last report may be out of date, unless it left when asked.
            needs_closing = self.light != "closed" or self._jobs.running or not self._closing.is_set()
            if needs_closing:
                self._set_light("unknown")
        if needs_closing:
            self._close_light_directly()
        with self._heard:
            if not self._closing.is_set():
                log = Home.find(self._setup.home).logs / "acquisition.log"
                self._set_fault(self.fault or BandloomError(f"Acquisition died; {log} may say why."))
            if job := self._jobs.running:
                self._end_orphan(job)
            elif self._by_hand:
                self._fail_by_hand(self.fault or BandloomError("The daemon was stopped."))
            self._heard.notify_all()
        if not was_ready:
            # Whoever waits for the devices hears of the fault.
            self.ready.set()
            self.ready.clear()
            self._closing.wait(RESTART_PAUSE_S)
        self._spawn()

    def _end_orphan(self, job: Job) -> None:
        error = self.fault or BandloomError("The daemon was stopped.")
        if job.state == "preparing":
            return self._refuse(job, error)
        state = "aborted" if self._stop_asked else "failed"
        ending = Ending(
            state=state, reason=str(error), frames_exposed=job.frames_exposed, seconds=job.seconds
        )
        with suppress(BandloomError, OSError):
            writer = ScanWriter(job.path or "")
            self._jobs.update(job.id, frames_stored=len(writer.journal.headers))
            if writer.journal.ending is None:
                writer.end(ending)
            ending = writer.journal.ending or ending
        self._jobs.end(job.id, ending)

    def _close_light_directly(self) -> None:
        """Connecting to a controller closes its shutters. The port must have no other owner."""
        light: Light = "closed"
        for name, spec in self._setup.rig.controllers.items():
            try:
                connect(name, spec).close()
            except BandloomError as error:
                logging.getLogger(__name__).debug("The light could not be closed: %s", error)
                light = "unknown"
        with self._heard:
            self._set_light(light)
            self._heard.notify_all()

    def _set_light(self, light: Light) -> None:
        if light != self.light:
            self.light = light
            self._broadcast.event("light", text=light)

    def _set_fault(self, fault: BandloomError) -> None:
        if str(fault) != str(self.fault):
            self._broadcast.event("fault", text=str(fault))
        self.fault = fault
