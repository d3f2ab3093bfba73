"""A controller of any number of shutters, LEDs and wheels.

It models no product. A request is a line of JSON, `[number, verb, name, value]`, and its reply is
`[number, open shutters, wheels' positions]`.
"""

import json
import time
from collections.abc import Mapping

from .base import Command, History, TextFirmware

DRIVER = "bandloom.drivers.simulated_controller:SimulatedController"
LED_SECONDS, SHUTTER_SECONDS, WHEEL_STEP_SECONDS = 0.0002, 0.01, 0.06


class ControllerFirmware(TextFirmware):
    """A simulated shutter and wheel controller, which keeps the same histories as `Lambda10`."""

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
