"""A controller of any number of shutters, LEDs and wheels, and its driver.

It models no product. A request is a line of JSON, `[number, verb, name, value]`, and its reply is
`[number, open shutters, wheels' positions]`.
"""

import json
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from ...drivers.serial.link import ReplyError, SerialDevice
from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import SerialSpec
from .base import Command, History, TextFirmware

DRIVER = f"{__name__}:GenericController"
BAUD = 115200
LED_SECONDS, SHUTTER_SECONDS, WHEEL_STEP_SECONDS = 0.0002, 0.01, 0.06
_MOVE_SECONDS = 5.0


class ControllerFirmware(TextFirmware):
    """Keeps the same histories as `Lambda10`."""

    def __init__(self, shutter_seconds: Mapping[str, float], wheel_sizes: Mapping[str, int]) -> None:
        super().__init__()
        self._shutter_seconds, self._wheel_sizes = shutter_seconds, wheel_sizes
        self.open_shutters = History(frozenset[str]())
        self.wheel_positions = {wheel: History[int | None](0) for wheel in wheel_sizes}

    def power_cycle(self) -> None:
        super().power_cycle()
        self.open_shutters.record(time.perf_counter(), frozenset())
        for positions in self.wheel_positions.values():
            positions.record(time.perf_counter(), 0)

    def _run(self, text: str) -> Command:
        try:
            number, verb, name, value = json.loads(text)
        except (ValueError, TypeError):
            return
        if verb == "shutter":
            for shutter in self._shutter_seconds:
                if name in (None, shutter) and value != (shutter in self.open_shutters.latest):
                    yield self._shutter_seconds[shutter]
                    self.open_shutters.record(time.perf_counter(), self.open_shutters.latest ^ {shutter})
        elif verb == "wheel" and value in range(size := self._wheel_sizes.get(name, 0)):
            positions = self.wheel_positions[name]
            if distance := abs(value - (positions.latest or 0)):
                positions.record(time.perf_counter(), None)
                yield min(distance, size - distance) * WHEEL_STEP_SECONDS
                positions.record(time.perf_counter(), value)
        shutters = {name: name in self.open_shutters.latest for name in self._shutter_seconds}
        wheels = {wheel: positions.latest for wheel, positions in self.wheel_positions.items()}
        self.line.send(json.dumps([number, shutters, wheels]).encode() + b"\r")


class GenericController(SerialDevice):
    identity = "Simulated controller"

    def __init__(self, name: str, spec: SerialSpec) -> None:
        self._lock = threading.Lock()
        with self._connecting(name, spec, (BAUD,)):
            self._ask("shutter", None, False)

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        if not is_open:  # Closing is tried twice.
            with suppress(ReplyError):
                self._ask("shutter", shutter, False)
                return
        if shutter not in self._ask("shutter", shutter, is_open)[0]:
            raise InputError(f"{self._name}: it has no shutter '{shutter}'.")

    def shutters(self) -> dict[str, bool]:
        return self._ask("state")[0]

    def set_wheel(self, wheel: str, position: int) -> None:
        if self._ask("wheel", wheel, position)[1].get(wheel) != position:
            raise DeviceError(f"wheel {wheel} does not reach position {position}.", self._name)

    def wheels(self) -> dict[str, int]:
        return self._ask("state")[1]

    def _ask(
        self, verb: str, name: str | None = None, value: int = 0
    ) -> tuple[dict[str, bool], dict[str, int]]:
        with self._lock:
            number = time.perf_counter_ns()
            self._link.send(b"\r" + json.dumps([number, verb, name, value]).encode() + b"\r")
            self._link.read_until(re.compile(rb"\[%d, " % number), _MOVE_SECONDS if verb == "wheel" else None)
            reply = b"["
            while not reply.endswith(b"\r"):
                reply += self._link.read(1)
            try:
                shutters, wheels = json.loads(reply)
            except ValueError:
                raise self._link.unexpected(reply) from None
        return shutters, wheels
