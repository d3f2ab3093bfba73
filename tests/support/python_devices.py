"""Micro-Manager devices that have no serial protocol, as pymmcore-plus Python devices."""

import time

from pymmcore_plus.experimental.unicore import GenericDevice, StageDevice

from bandloom.simulators.firmware.axis import Axis
from bandloom.simulators.firmware.base import History


class AnalogueOutput(GenericDevice):
    """A 12-bit, 0-5 V output with the property `Volts`."""

    def __init__(self, volts: float = 0.0) -> None:
        super().__init__()
        self.volts = History(float(volts))
        self.register_property(
            "Volts",
            getter=lambda _: self.get_volts(),
            setter=lambda _, value: self.set_volts(round(float(value) / 5 * 4095) / 4095 * 5),
            property_type=float,
            limits=(0.0, 5.0),
        )

    def get_volts(self) -> float:
        return self.volts.latest

    def set_volts(self, volts: float) -> None:
        self.volts.record(time.perf_counter(), volts)


class LinearStage(StageDevice):
    """Moves return at once, and it is busy until it arrives. `axis.position_um(at)` tells the truth."""

    def __init__(
        self,
        um_per_step: float = 0.1,
        travel_um: float = 25_000.0,
        backlash_um: float = 3.0,
        time_scale: float = 1.0,
    ) -> None:
        super().__init__()
        self.axis = Axis(um_per_step, travel_um, backlash_um)
        self.time_scale = time_scale
        self._steps_per_second = 5000 / um_per_step

    def busy(self) -> bool:
        return self.axis.moving

    def set_position_um(self, val: float) -> None:
        self.axis.go(round(val / self.axis.um_per_step), self._steps_per_second, self.time_scale)

    def get_position_um(self) -> float:
        return self.axis.counter * self.axis.um_per_step

    def home(self) -> None:
        self.axis.home(self._steps_per_second, self.time_scale)

    def stop(self) -> None:
        self.axis.stop()

    def set_origin(self) -> None:
        self.axis.zero()
