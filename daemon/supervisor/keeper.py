"""Keeps the acquisition process alive, and closes the light itself when that process cannot."""

import logging
import threading
from typing import Protocol

from ...drivers.registry import connect
from ...protocols.errors import BandloomError
from ...protocols.home import Home
from ...protocols.status import DeviceState, Light
from ..children import Child
from ..messages import HEARTBEAT_S, Order, Report, Setup
from .broadcast import Broadcast

# This many without a report mean that the process is frozen. They are counted rather than timed,
# so that a stall of the supervisor itself does not end a healthy scan.
MISSED_HEARTBEATS = 8
# Any live process acknowledges a stop within this time.
ACKNOWLEDGE_S = 0.35
CONFIRM_S = 3.0
LEAVE_S = 1.8
RESTART_PAUSE_S = 1.0


class Work(Protocol):
    """What the process has been told to do. It is told the news while `Keeper.heard` is held."""

    @property
    def busy(self) -> bool: ...

    def on_report(self, report: Report) -> None: ...

    def on_death(self, error: BandloomError) -> None: ...


class Keeper:
    def __init__(self, setup: Setup, broadcast: Broadcast, work: Work) -> None:
        self.light: Light = "unknown"
        self.devices: dict[str, DeviceState] = {}
        self.fault: BandloomError | None = None
        self.stop_asked = False
        self.ready = threading.Event()
        self.heard = threading.Condition()
        """Notified after each report, and after the process's death."""
        self._setup = setup
        self._broadcast = broadcast
        self._work = work
        self._log = Home.find(setup.home).logs / "acquisition.log"
        self._child: Child | None = None
        self._reports = 0
        self._closing = threading.Event()

    def start(self) -> None:
        """Closes the light before anything else, then waits for the devices. Raises if one is absent."""
        self._close_light_directly()
        self._spawn()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        self.ready.wait()
        if self.fault:
            raise self.fault

    def check_alive(self) -> None:
        if self._closing.is_set() or not self.ready.is_set():
            raise self.fault or BandloomError("The daemon is stopping.")

    def send(self, order: Order) -> None:
        if order.task:
            self.stop_asked = False
        if self._child:
            self._child.send(order)

    def stop(self) -> None:
        """Returns once the light is confirmed closed, or it is clear that it will not be soon."""
        with self.heard:
            child, reports = self._child, self._reports
            self.stop_asked = True
            self.send(Order(do="stop"))
            answered = self.heard.wait_for(lambda: self._reports > reports, ACKNOWLEDGE_S)
            if child and not answered and self.light != "closed":
                child.kill()
            self.heard.wait_for(lambda: self.light == "closed", CONFIRM_S)

    def close(self) -> None:
        with self.heard:
            self._closing.set()
            self.stop_asked = True
        if self._child:
            self._child.stop(LEAVE_S)
        self.ready.set()

    def _spawn(self) -> None:
        with self.heard:
            if not self._closing.is_set():
                self._child = Child(
                    "bandloom.daemon.acquisition", self._setup, self._log, self._on_line, self._on_exit
                )

    def _watch(self) -> None:
        reports = missed = 0
        while not self._closing.wait(HEARTBEAT_S):
            reports, missed = self._reports, missed + 1 if reports == self._reports else 0
            # In the dark a silent process may only be waiting for a camera's library.
            urgent = self._work.busy and (self.light != "closed" or self.stop_asked)
            if self._child and missed >= MISSED_HEARTBEATS and self.ready.is_set() and urgent:
                self._set_fault(BandloomError("Acquisition froze, and was ended."))
                self._child.kill()

    def _on_line(self, line: bytes) -> None:
        report = Report.model_validate_json(line)
        with self.heard:
            self._reports += 1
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
            self._work.on_report(report)
            self.heard.notify_all()

    def _on_exit(self) -> None:
        with self.heard:
            was_ready = self.ready.is_set()
            self.ready.clear()
            # Its last report may be out of date, unless it left when asked.
            needs_closing = self.light != "closed" or self._work.busy or not self._closing.is_set()
            if needs_closing:
                self._set_light("unknown")
        if needs_closing:
            self._close_light_directly()
        with self.heard:
            if not self._closing.is_set():
                self._set_fault(self.fault or BandloomError(f"Acquisition died; {self._log} may say why."))
            self._work.on_death(self.fault or BandloomError("The daemon was stopped."))
            self.heard.notify_all()
        if not was_ready:
            # Whoever waits for the devices hears of the fault.
            self.ready.set()
            self.ready.clear()
            self._closing.wait(RESTART_PAUSE_S)
        self._spawn()

    def _close_light_directly(self) -> None:
        """Connecting to a controller closes its shutters. The port must have no other owner."""
        light: Light = "closed"
        for name, spec in self._setup.rig.controllers.items():
            try:
                # Unrecorded, since a full disk must not keep the light open.
                connect(name, spec.replace(record=None)).close()
            except Exception as error:  # Whatever one driver does, the others are still tried.
                logging.getLogger(__name__).debug("The light could not be closed: %s", error)
                light = "unknown"
        with self.heard:
            self._set_light(light)
            self.heard.notify_all()

    def _set_light(self, light: Light) -> None:
        if light != self.light:
            self.light = light
            self._broadcast.event("light", text=light)

    def _set_fault(self, fault: BandloomError) -> None:
        if str(fault) != str(self.fault):
            self._broadcast.event("fault", text=str(fault))
        self.fault = fault
