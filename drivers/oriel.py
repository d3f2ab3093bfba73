"""Newport Oriel 699xx arc-lamp supplies."""

import re
import time

from ..protocols.base import UserConfig
from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import LampSpec, Range
from .lamps import from_level, to_level
from .options import read_options
from .serial.dialogue import Dialogue, Question
from .serial.link import SerialDevice

# The codec. Every command gets one line.

ENDING = b"\r"
IDENTIFY = Question(b"IDN?\r", re.compile(rb"699\d\d"))
ASK_STATUS = Question(b"STB?\r", re.compile(rb"STB([0-9A-Fa-f]{2})"))
EVENTS, NUMBER = re.compile(rb"ESR([0-9A-Fa-f]{2})"), re.compile(rb"\d{1,4}(?:\.\d*)?")
LIT, POWER_MODE, FAULT = 0x80, 0x20, 0x08
ERROR_EVENTS = 0x3C

# The driver.

BAUDS = (9600,)
SWITCH_REPLY_SECONDS, IGNITION_SECONDS = 10.0, 15.0


class Options(UserConfig):
    range_w: Range | None = None
    """The lamp's rated range, for a supply in power mode."""
    range_a: Range | None = None
    """The same in current mode."""


class Oriel(SerialDevice):
    """Drives an Oriel supply. Connecting and closing leave the lamp as it is, and the panel unlocked."""

    def __init__(self, name: str, spec: LampSpec) -> None:
        self._options = read_options(name, spec, Options)
        with self._connecting(name, spec, BAUDS):
            self._dialogue = Dialogue(self._link, ENDING, (ASK_STATUS, IDENTIFY))
            self.identity = f"Oriel {self._dialogue.ask(IDENTIFY)[0].decode()}"
            self._dialogue.ask(Question(b"ESR?\r", EVENTS))  # Clears old events.

    def is_on(self) -> bool:
        status = self._status()
        if status & FAULT:
            raise DeviceError(
                f"its supply shows a fault, at {self.hours():g} lamp hours. "
                "Check the lamp and the housing's interlock, then switch the supply off and on.",
                self._name,
            )
        return bool(status & LIT)

    def switch(self, on: bool) -> None:
        if on and self.is_on():
            return
        self._act("START" if on else "STOP", SWITCH_REPLY_SECONDS)
        deadline = time.perf_counter() + IGNITION_SECONDS
        # A fault must not stand in the way of putting it out.
        while not self.is_on() if on else self._status() & LIT:
            if time.perf_counter() > deadline:
                outcome = "light" if on else "go out"
                raise DeviceError(f"the lamp did not {outcome}. Check the supply's panel.", self._name)
            time.sleep(0.1)

    def set_level(self, level: float) -> None:
        preset, option, allowed = self._mode()
        if allowed is None:
            raise InputError(f"{self._name}: to dim it, give the lamp's rated range as options.{option}.")
        wanted = round(from_level(self._name, level, allowed), 0 if option == "range_w" else 1)
        self._act(f"{preset}={wanted:.0f}" if option == "range_w" else f"{preset}={wanted:.1f}")
        if (actual := self._number(preset)) != wanted:
            raise DeviceError(f"{preset} was set to {wanted:g}, but reads back as {actual:g}.", self._name)

    def readings(self) -> dict[str, float]:
        told = {"watts": self._number("WATTS")}
        if self._options.range_w or self._options.range_a:
            preset, _, allowed = self._mode()
            told |= {"level": to_level(self._number(preset), allowed)} if allowed else {}
        return told

    def hours(self) -> float:
        return self._number("LAMP HRS")

    def _mode(self) -> tuple[str, str, Range | None]:
        if self._status() & POWER_MODE:
            return "P-PRESET", "range_w", self._options.range_w
        return "A-PRESET", "range_a", self._options.range_a

    def _status(self) -> int:
        return int(self._dialogue.ask(ASK_STATUS)[1], 16)

    def _number(self, name: str) -> float:
        return float(self._dialogue.ask(Question(f"{name}?\r".encode(), NUMBER))[0])

    def _act(self, command: str, seconds: float | None = None) -> None:
        events = int(self._dialogue.ask(Question(f"{command}\r".encode(), EVENTS), seconds)[1], 16)
        if events & ERROR_EVENTS:
            raise DeviceError(
                f"it refuses {command} (ESR{events:02X}). Check the supply's limit and faults.", self._name
            )
