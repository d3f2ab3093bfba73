"""Keeps the acquisition process alive, and closes the light itself when that process cannot."""

import math
import threading
import time
from typing import TYPE_CHECKING

from ...protocols.errors import BandloomError
from ...protocols.home import Home
from ...protocols.rpc.status import DeviceState, Light
from .. import failsafe
from ..children import FREEZE_TIMEOUT_S, HEARTBEAT_S, Child
from ..messages import Request, Setup, StatusMessage, Stop, Task
from ..standby import Standby
from .broadcast import Broadcast

if TYPE_CHECKING:
    from .dispatcher import Dispatcher

# Any live process acknowledges a stop within this time.
ACKNOWLEDGE_S = 0.35
CONFIRM_S = 3.0
# An adapter serves one call at a time, so a camera that hangs in it holds up its shutter too.
BLOCKED_S = 1.0
LEAVE_S = 1.8
RESTART_PAUSE_S = 1.0


class Watchdog:
    """Starts and watches acquisition. The dispatcher is told the news while `heard` is held."""

    def __init__(self, setup: Setup, broadcast: Broadcast, dispatcher: "Dispatcher") -> None:
        self.light: Light = "unknown"
        """That of the shutters."""
        self._announced: Light = "unknown"
        self.devices: dict[str, DeviceState] = {}
        self.fault: BandloomError | None = None
        self.stuck: str | None = None
        self.stop_asked = False
        self.ready = threading.Event()
        self.heard = threading.Condition()
        """Notified after each report, and after the process's death."""
        self._setup = setup
        self._broadcast = broadcast
        self._dispatcher = dispatcher
        self._log = Home.find(setup.home).logs / "acquisition.log"
        self._child: Child | None = None
        self._standby: Standby | None = None
        self._reports = 0
        self._closing = threading.Event()
        self._closed = False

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

    def send(self, request: Request) -> None:
        if isinstance(request, Task):
            self.stop_asked = False
        if self._child:
            self._child.send(request)

    def stop(self) -> None:
        """Returns once the light is confirmed closed, or it is clear that it will not be soon."""
        with self.heard:
            child, reports = self._child, self._reports
            self.stop_asked = True
            self.send(Stop())
            answered = self.heard.wait_for(lambda: self._reports > reports, ACKNOWLEDGE_S)
            if child and not answered and self.light != "closed":
                child.kill()
            if child and self._standby and not self.heard.wait_for(self._shutters_closed, BLOCKED_S):
                child.kill()
            self.heard.wait_for(lambda: self.light == "closed", CONFIRM_S)

    def close(self) -> None:
        with self.heard:
            self._closing.set()
            self.stop_asked = True
        if self._child:
            self._child.stop(LEAVE_S)
        if self._standby:
            self._standby.end()
        self._closed = True
        self.ready.set()

    def _shutters_closed(self) -> bool:
        return self.light == "closed" or bool(self.stuck) or not self._dispatcher.busy

    def _spawn(self) -> None:
        with self.heard:
            if not self._closing.is_set():
                self._child = Child(
                    "bandloom.daemon.acquisition", self._setup, self._log, self._on_line, self._on_exit
                )
                if failsafe.behind_a_library(self._setup.rig) and not (
                    self._standby and self._standby.is_alive
                ):
                    self._standby = Standby(self._setup.rig, self._log)

    def _watch(self) -> None:
        ended = None
        while not self._closed:
            time.sleep(HEARTBEAT_S)
            # In the dark a silent process may only be waiting for a camera's library.
            urgent = self._dispatcher.busy and (self.light != "closed" or self.stop_asked)
            child, timeout_s = self._child, FREEZE_TIMEOUT_S if urgent and self.ready.is_set() else math.inf
            if child and child is not ended and child.pulse.is_frozen(timeout_s):
                self._set_fault(BandloomError("Acquisition froze, and was ended."))
                child.kill()
                ended = child

    def _on_line(self, line: bytes) -> None:
        report = StatusMessage.model_validate_json(line)
        with self.heard:
            self._reports += 1
            # Until it has connected, the new process knows less about the light than its watchdog.
            if report.ready or self.ready.is_set():
                if report.stuck and report.stuck != self.stuck:
                    self._broadcast.event("fault", text=report.stuck)
                self.stuck = report.stuck
                self._set_light(report.light)
            if report.devices is not None:
                self.devices, self.fault = report.devices, None
            if report.fault:
                self._set_fault(report.fault.error())
            if report.ready and not self.ready.is_set():
                self.ready.set()
                self._broadcast.event("ready")
            self._announce_light()
            if report.news:
                self._dispatcher.on_news(report.news)
            self.heard.notify_all()

    def _on_exit(self) -> None:
        with self.heard:
            was_ready = self.ready.is_set()
            self.ready.clear()
            # Its last report may be out of date, unless it left when asked.
            needs_closing = self.light != "closed" or self._dispatcher.busy or not self._closing.is_set()
            if needs_closing:
                self._set_light("unknown")
        if needs_closing:
            self._close_light_directly()
        if self._dispatcher.busy:
            failsafe.stop_stages(self._setup.rig)
        with self.heard:
            if not self._closing.is_set():
                self._set_fault(self.fault or BandloomError(f"Acquisition died; {self._log} may say why."))
            self._dispatcher.on_death(self.fault or BandloomError("The daemon was stopped."))
            self.heard.notify_all()
        if not was_ready:
            # Whoever waits for the devices hears of the fault.
            self.ready.set()
            self.ready.clear()
            self._closing.wait(RESTART_PAUSE_S)
        self._spawn()

    def _close_light_directly(self) -> None:
        rig, standby = self._setup.rig, self._standby
        closed = failsafe.close_shutters(failsafe.on_a_port(rig))
        if failsafe.behind_a_library(rig):
            closed &= (standby if standby and standby.is_alive else Standby(rig, self._log)).close_light()
        light: Light = "closed" if closed else "unknown"
        with self.heard:
            self._set_light(light)
            self.heard.notify_all()

    def _set_light(self, light: Light) -> None:
        self.light = "open" if self.stuck else light
        self._announce_light()

    @property
    def light_on_subject(self) -> Light:
        """Counts the lamps that have no shutter too, as they were last read."""
        read = self.devices if self.ready.is_set() and not self.fault else {}
        lamps = (read.get(lamp) for lamp in self._setup.rig.unshuttered)
        found = [self.light, *(lamp and lamp.readings.get("light") for lamp in lamps)]
        return (
            "open" if "open" in found else "closed" if all(each == "closed" for each in found) else "unknown"
        )

    def _announce_light(self) -> None:
        if (light := self.light_on_subject) != self._announced:
            self._announced = light
            self._broadcast.event("light", text=light)

    def _set_fault(self, fault: BandloomError) -> None:
        if str(fault) != str(self.fault):
            self._broadcast.event("fault", text=str(fault))
        self.fault = fault
