"""A light source that Micro-Manager switches or dims, such as a halogen source on an analogue output."""

import contextlib
import hashlib
from typing import Annotated

import psutil
from pydantic import Field

from ...protocols.errors import DeviceError, InputError
from ...protocols.home import Home
from ...protocols.rig import LampSpec
from ..lamps import from_level, to_level
from ..options import read_options
from .core import same
from .device import DeviceSource, MicroManagerDevice

# One step of an 8-bit output.
TOLERANCE = 1 / 255
VOLTAGES = ("Volts", "Voltage")
# On initialising, these write 0 V or report it without reading.
FORGETFUL = ("NIDAQ", "NIMultiAnalog", "Arduino", "K8055", "K8061")
# The system works its boot time out from the clock, so it wanders.
SAME_BOOT_S = 30.0


class Options(DeviceSource):
    property: str | None = None
    """Sets the level. Left out, `Volts` or `Voltage` where there is no `switch`."""
    range: tuple[float, float] = (0.0, 5.0)
    """The property's values for off and for full power."""
    level: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Where switching on takes it, until another level is set."""
    switch: str | None = None
    """A property that switches it, with the values `on` and `off`."""
    on: str | int | float = "On"
    off: str | int | float = "Off"
    forgets: bool | None = None
    """Whether the adapter loses the output when it is loaded. Left out, it follows from the adapter."""


class MicroManagerLamp(MicroManagerDevice):
    """Drives a lamp through Micro-Manager.

    It knows what the lamp was told, which says nothing of whether the bulb is whole.
    """

    def __init__(self, name: str, spec: LampSpec) -> None:
        self._options = options = read_options(name, spec, Options)
        if options.range[0] == options.range[1]:
            raise InputError(f"{name}: options.range needs different values for off and for full power.")
        super().__init__(name, options)
        where = options.model_dump_json(include={*DeviceSource.model_fields, "property", "range"})
        self._memory = Home.find().root / "outputs" / hashlib.sha256(where.encode()).hexdigest()[:16]
        with self._connecting():
            usual = None if options.switch else next(filter(self._has, VOLTAGES), VOLTAGES[0])
            self._dimmer = options.property or usual
            for needed in filter(None, (options.switch, self._dimmer)):
                self._require(needed)
            forgets = self._core.getDeviceLibrary(self._label) in FORGETFUL
            self._forgets = bool(self._dimmer) and (forgets if options.forgets is None else options.forgets)
            self._is_known = not self._forgets
            if self._forgets and (level := self._recalled()) is not None:
                self._drive(level)
            self._level = self._present() if self._dimmer and self._present() > TOLERANCE else options.level

    def is_on(self) -> bool | None:
        if switch := self._options.switch:
            with self._reporting("cannot read its switch"):
                if not same(self._get(switch), self._options.on):
                    return False
        if not self._is_known:
            return None
        return not self._dimmer or self._present() > TOLERANCE

    def switch(self, on: bool) -> None:
        options = self._options
        if self._dimmer and (on or not options.switch):
            self._drive(self._level if on else 0.0)
        if options.switch:
            with self._reporting("cannot switch it"):
                self._set(options.switch, options.on if on else options.off)
            if bool(self.is_on()) != on:
                raise DeviceError(f"it does not switch {'on' if on else 'off'}.", self._name)

    def set_level(self, level: float) -> None:
        if not self._dimmer:
            raise InputError(f"{self._name}: give options.property and options.range to dim it.")
        from_level(self._name, level, self._options.range)
        if self.is_on():
            self._drive(level)
        if level > TOLERANCE:
            self._level = level

    def readings(self) -> dict[str, float]:
        return {"level": round(self._present(), 3)} if self._dimmer and self._is_known else {}

    def _present(self) -> float:
        with self._reporting("cannot read its output"):
            return to_level(float(self._get(self._dimmer or "")), self._options.range)

    def _drive(self, level: float) -> None:
        if self._forgets:
            # First, so that a lamp that was put out is never lit again from an old note.
            self._memory.unlink(missing_ok=True)
        with self._reporting("cannot set its output"):
            self._set(self._dimmer or "", from_level(self._name, level, self._options.range))
        if abs((actual := self._present()) - level) > TOLERANCE:
            raise DeviceError(f"its level was set to {level:g}, but reads back as {actual:g}.", self._name)
        self._is_known = True
        if self._forgets:
            with contextlib.suppress(OSError):
                self._memory.parent.mkdir(parents=True, exist_ok=True)
                self._memory.write_text(f"{level} {psutil.boot_time()}", encoding="ascii")

    def _recalled(self) -> float | None:
        """The level that it was last given since the computer started."""
        with contextlib.suppress(OSError, ValueError):
            level, booted = map(float, self._memory.read_text(encoding="ascii").split())
            return level if abs(booted - psutil.boot_time()) < SAME_BOOT_S else None
        return None
