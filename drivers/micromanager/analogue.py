"""A DC950-class halogen source, dimmed through a Micro-Manager analogue output."""

from typing import Annotated

from pydantic import Field

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import LampSpec
from ..lamps import from_level, to_level
from ..options import read_options
from .device import DeviceSource, MicroManagerDevice

# One step of an 8-bit output.
TOLERANCE = 1 / 255


class Options(DeviceSource):
    property: str = "Volts"
    range: tuple[float, float] = (0.0, 5.0)
    """The property's values for off and for full power."""
    level: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Where switching on takes it, until another level is set."""


class AnalogueLamp(MicroManagerDevice):
    """Drives a lamp by a control voltage, which says nothing of whether the bulb is whole."""

    def __init__(self, name: str, spec: LampSpec) -> None:
        self._options = options = read_options(name, spec, Options)
        if options.range[0] == options.range[1]:
            raise InputError(f"{name}: options.range needs different values for off and for full power.")
        super().__init__(name, options, "output")
        with self._connecting():
            self._require(options.property)
            self._level = self._present() if self.is_on() else options.level

    def is_on(self) -> bool:
        return self._present() > TOLERANCE

    def switch(self, on: bool) -> None:
        self._drive(self._level if on else 0.0)

    def set_level(self, level: float) -> None:
        from_level(self._name, level, self._options.range)
        if self.is_on():
            self._drive(level)
        if level > TOLERANCE:
            self._level = level

    def readings(self) -> dict[str, float]:
        return {"level": round(self._present(), 3)}

    def _present(self) -> float:
        with self._reporting("cannot read its output"):
            return to_level(float(self._get(self._options.property)), self._options.range)

    def _drive(self, level: float) -> None:
        with self._reporting("cannot set its output"):
            self._set(self._options.property, from_level(self._name, level, self._options.range))
        if abs((actual := self._present()) - level) > TOLERANCE:
            raise DeviceError(f"its level was set to {level:g}, but reads back as {actual:g}.", self._name)
