"""The simulated bench's controller of any number of shutters, LEDs and wheels. It drives no product."""

import json
import re
import threading
import time
from contextlib import suppress

from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import SerialSpec
from .serial.link import ReplyError, SerialDevice

BAUD = 115200
_MOVE_SECONDS = 5.0


class SimulatedController(SerialDevice):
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
