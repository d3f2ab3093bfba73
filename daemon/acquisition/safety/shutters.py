"""The one way to the shutters: at most one lamp shines, its dose is counted, and a cut stays."""

import ctypes
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ....drivers.interfaces import ShutterController
from ....protocols.base import FrozenModel
from ....protocols.errors import BandloomError, DeviceError
from ....protocols.plan import Acquisition
from ....protocols.rig import Rig
from ....protocols.rpc.status import Light
from ....store.files import write_durably

SLEPT = "The computer slept, so the light was closed. `resume` goes on with a scan."
SHORTEST_SLEEP_S = 1.0
HELD_POLL_S = 0.01


class LightCutError(Exception):
    """The light was cut from another thread, so the job must stop."""


class StuckShutter(FrozenModel):
    """A shutter that its controller calls closed, and the frame in which a camera saw its lamp."""

    lamp: str
    acquisition: Acquisition
    wavelength_nm: float | None
    exposure_ms: float
    offset: float
    """The mean count of that frame in the dark."""
    level: float
    """Its mean as it was seen, as a share of the usable range."""

    @property
    def message(self) -> str:
        return (
            f"The shutter of lamp '{self.lamp}' is stuck open: the camera sees as much light with it closed "
            "as with it open. Block the beam or put the lamp out now, then free the shutter. "
            "Room light that drowns the lamp's looks the same, so darken the room too. "
            "This clears once the camera sees the dark again."
        )


class Shutters:
    def __init__(
        self,
        rig: Rig,
        controllers: Mapping[str, ShutterController],
        on_change: Callable[[Light], None],
        home: Path,
        unshuttered_w_cm2: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self.stuck: StuckShutter | None = None
        self._stuck_file = home / "stuck-shutter.json"
        with suppress(OSError, ValueError):  # The next job's background frame would find it again.
            stuck = StuckShutter.model_validate_json(self._stuck_file.read_bytes())
            self.stuck = stuck if stuck.lamp in rig.lamps else None
        self._confirmed: Light = "unknown"
        self._rig = rig
        self._controllers = controllers
        self._on_change = on_change
        self._maybe_open: set[tuple[str, str]] = set()
        self._changes = 0
        self.is_cut = False
        self._overdosed = False
        self._failure: str | None = None
        self._asleep_s = seconds_asleep()
        self._held = False
        self.holds = 0
        """Changes with each `hold`: a frame across which it changed may have lost light."""
        self._dose = 0.0, 0.0, 0.0
        """J/cm² up to a `time.perf_counter()`, that time, and W/cm² since."""
        self._unshuttered_w_cm2 = unshuttered_w_cm2
        self._job_started = time.perf_counter()
        self._moving = threading.RLock()

    @property
    def light(self) -> Light:
        """The state of the light. What a camera has seen counts for more than a controller's word."""
        return "open" if self.stuck else self._confirmed

    def note_stuck(self, stuck: StuckShutter | None) -> None:
        """Records a stuck shutter, or none, so that it outlasts reconnections and the process."""
        with self._moving:
            self.stuck = stuck
            self._set(self._confirmed)
        try:
            if stuck:
                write_durably(self._stuck_file, stuck.model_dump_json(indent=1).encode())
            else:
                self._stuck_file.unlink(missing_ok=True)
        except OSError as error:
            logging.getLogger(__name__).warning("%s is out of date: %s", self._stuck_file, error)

    def reconnected(self) -> None:
        """Notes that every controller has just been connected, which closes its shutters, or is absent."""
        with self._moving:
            self._maybe_open.clear()
            self._set("closed" if len(self._controllers) == len(self._rig.controllers) else "unknown")

    def open(self, lamp: str) -> None:
        spec = self._rig.lamps[lamp]
        with self._moving:
            self.check()
            if self._held:
                return
            if self.stuck:
                raise BandloomError(self.stuck.message)
            if spec.controller is None:
                return self.close()
            shutter = spec.controller, spec.shutter
            if self._maybe_open == {shutter} and self.light == "open":
                return
            self.close()
            self._maybe_open.add(shutter)
            self._dose = self._shuttered_j_cm2, time.perf_counter(), (spec.irradiance_mw_cm2 or 0) / 1000
            self._set("unknown")
            self._controllers[spec.controller].set_shutter(spec.shutter, True)
            self._set("open")

    def close(self) -> None:
        """Tries every shutter that may be open, even if one of them fails."""
        with self._moving:
            if not self._maybe_open:
                return
            self._changes += 1
            failure = None
            for name, shutter in list(self._maybe_open):
                try:
                    if controller := self._controllers.get(name):
                        controller.set_shutter(shutter, False)
                        self._maybe_open.discard((name, shutter))
                except DeviceError as error:
                    failure = error
            self._set("unknown" if self._maybe_open else "closed")
            if failure:
                raise failure

    def confirm_open(self) -> None:
        """Asks the controller, which may have been reset, whether the one shutter is still open."""
        with self._moving:
            changes, believed = self._changes, set(self._maybe_open) if self.light == "open" else set()
        for name, shutter in believed:
            found = {each for each, is_open in self._controllers[name].shutters().items() if is_open}
            with self._moving:
                if changes == self._changes and found != {shutter}:
                    self._maybe_open |= {(name, each) for each in found}
                    raise DeviceError("its shutters moved by themselves. Was it switched off?", name)

    def cut(self) -> None:
        """Closes the light from any thread, and keeps it closed until `allow`."""
        self.is_cut = True
        with suppress(DeviceError):  # The state stays unknown, and the supervisor takes over.
            self.close()

    def fail(self, why: str) -> None:
        """Cuts the light, and makes the job fail for this reason."""
        self._failure, self._asleep_s = why, seconds_asleep()
        self.cut()

    def hold(self) -> None:
        """Closes the light from any thread until `release`, without ending the job."""
        self._held = True
        self.holds += 1
        with suppress(DeviceError):
            self.close()

    def release(self) -> None:
        self._held = False

    def wait_while_held(self) -> int:
        """Gives `holds` as it was while the light was free to open."""
        while True:
            holds = self.holds
            if not self._held or self.is_cut:
                return holds
            time.sleep(HELD_POLL_S)

    def allow(self) -> None:
        """Lifts a cut and resets the dose, for a new job."""
        self._asleep_s, self._failure = seconds_asleep(), None
        self._overdosed = False
        self._dose = 0.0, time.perf_counter(), self._dose[2]
        self._job_started = time.perf_counter()
        self.is_cut = False

    def check(self) -> None:
        """Raises if the light was cut. A frame that passes this after its exposure was lit throughout."""
        if self._overdosed and self._unshuttered_w_cm2():
            raise BandloomError(
                f"The dose limit, {self._rig.safety.max_dose_j_cm2:g} J/cm² (safety.max_dose_j_cm2), "
                "is reached, and a lamp with no shutter is still shining: block it or put it out now."
            )
        if self._overdosed:
            raise BandloomError(
                f"The light was closed at the dose limit, {self._rig.safety.max_dose_j_cm2:g} J/cm² "
                "(safety.max_dose_j_cm2)."
            )
        if why := SLEPT if self.has_slept else self._failure:
            raise BandloomError(why)
        if self.is_cut:
            raise LightCutError

    @property
    def has_slept(self) -> bool:
        """Whether the computer has slept since the job began."""
        return seconds_asleep() - self._asleep_s > SHORTEST_SLEEP_S

    @property
    def dose_j_cm2(self) -> float:
        return self._shuttered_j_cm2 + self._unshuttered_w_cm2() * (time.perf_counter() - self._job_started)

    @property
    def _shuttered_j_cm2(self) -> float:
        dose, since, irradiance = self._dose
        return dose + irradiance * (time.perf_counter() - since)

    def count_earlier_dose(self, dose_j_cm2: float) -> None:
        self._dose = self._dose[0] + dose_j_cm2, *self._dose[1:]

    def enforce_dose(self, ahead_s: float) -> None:
        """Cuts the light, from any thread, if that much more of it would pass the limit."""
        # No cut would end the light of a stuck shutter.
        irradiance = 0.0 if self.stuck else self._dose[2] + self._unshuttered_w_cm2()
        if irradiance and self.dose_j_cm2 + irradiance * ahead_s > self._rig.safety.max_dose_j_cm2:
            self._overdosed = True
            self.cut()

    def _set(self, light: Light) -> None:
        self._changes += 1
        if light == "closed":
            shining = self._rig.lamps[self.stuck.lamp].irradiance_mw_cm2 if self.stuck else None
            self._dose = self._shuttered_j_cm2, time.perf_counter(), (shining or 0) / 1000
        self._confirmed = light
        self._on_change(self.light)


ES_CONTINUOUS, ES_SYSTEM_REQUIRED = 0x80000000, 0x1
# Each holds for as long as its command runs, and `cat` ends with this process.
INHIBITORS = {
    "darwin": ["caffeinate", "-i", "cat"],
    "linux": ["systemd-inhibit", "--what=idle:sleep", "--who=Bandloom", "--why=The rig is in use", "cat"],
}


@contextmanager
def staying_awake() -> Iterator[None]:
    """Keeps the computer awake. Where the system refuses, the job still runs."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            require = ctypes.windll.kernel32.SetThreadExecutionState
            require(ctypes.c_uint(ES_CONTINUOUS | ES_SYSTEM_REQUIRED))
            stack.callback(require, ctypes.c_uint(ES_CONTINUOUS))
        elif command := INHIBITORS.get(sys.platform):
            with suppress(OSError):
                inhibitor = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
                stack.callback(stack.enter_context(inhibitor).kill)
        yield


def seconds_asleep() -> float:
    """Grows by the length of each sleep: a clock that counts sleep, less one that does not."""
    # The middle of three, since a stall between reading the two clocks would look like a sleep.
    return sorted(_clock_difference() for _ in range(3))[1]


def _clock_difference() -> float:
    if sys.platform == "win32":
        awake = ctypes.c_ulonglong()
        ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(awake))
        return time.perf_counter() - awake.value / 1e7
    counting = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
    return time.clock_gettime(counting) - time.perf_counter()
