"""A Micro-Manager shutter whose state outlives its process, as a real one's does."""

import serial
from pymmcore_plus.experimental.unicore import ShutterDevice

from .lambda10 import CLOSED, CONFIGURATION, DONE, OPEN, STATUS

_SHUTTER_A, _PLACE_IN_STATUS = 0xA0, 5


class SerialShutter(ShutterDevice):
    """Shutter A of a simulated Lambda, whose URL is the pre-init property `Port`. Loading moves nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.register_property("Port", default_value="", is_pre_init=True)
        self._line = serial.Serial()

    def initialize(self) -> None:
        self._line = serial.serial_for_url(self.get_property_value("Port"), timeout=5)

    def shutdown(self) -> None:
        self._line.close()

    def get_open(self) -> bool:
        return self._ask(STATUS)[_PLACE_IN_STATUS] != _SHUTTER_A | CLOSED

    def set_open(self, open: bool) -> None:
        self._ask(_SHUTTER_A | (OPEN if open else CLOSED))

    def _ask(self, command: int) -> bytes:
        # The first byte keeps the second from being a repeat, and its echo follows all earlier replies.
        self._line.write(bytes([CONFIGURATION, command]))
        self._line.read_until(bytes([CONFIGURATION]))
        self._line.read_until(DONE)
        if not (reply := self._line.read_until(DONE)).endswith(DONE):
            raise TimeoutError("the shutter does not answer")
        return reply
