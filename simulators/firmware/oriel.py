"""A Newport Oriel 699xx arc-lamp supply."""

import time

from .base import Command, History, TextFirmware

POWER_ON, COMMAND_ERROR, EXECUTION_ERROR, COMPLETE = 0x80, 0x20, 0x10, 0x01
IGNITION_SECONDS, GIVE_UP_SECONDS = 1.0, 5.0
LAMP_VOLTS = 20.0


class Oriel(TextFirmware):
    """A simulated Oriel lamp supply.

    `output` tells the lamp's power at any time, as a share of `watts`: 0 while it is out.

    `ignitions` counts the attempts. `other_reading` plays the other side of what sources leave open: numbers
    padded with spaces, a line feed, `ESR00` for success, the interlock bit, and a first query that fails.
    """

    def __init__(
        self,
        *,
        lit: bool = False,
        watts: int = 300,
        hours: float = 120.0,
        ignites: bool = True,
        other_reading: bool = False,
    ) -> None:
        super().__init__()
        self.watts = watts
        self.ignites = ignites
        self.other_reading = other_reading
        self.output = History(float(lit))
        self.ignitions = 0
        self.faulted = self.panel_locked = False
        self._hours, self._hours_at = hours, time.perf_counter()
        self._events = POWER_ON
        self._igniting: object = None
        self._deaf = other_reading
        self._restore_defaults()
        self._memories = dict.fromkeys("12345", (self.power_mode, dict(self._settings)))

    @property
    def lit(self) -> bool:
        return self.output.latest > 0

    @property
    def hours(self) -> float:
        burns = self.output.during(self._hours_at, time.perf_counter())
        return self._hours + sum(until - since for since, until, share in burns if share) / 3600

    def power_cycle(self) -> None:
        super().power_cycle()
        self._burn(False)
        self.faulted, self._events = False, POWER_ON

    def fail_lamp(self) -> None:
        self._burn(False)
        self.faulted = True

    def _restore_defaults(self) -> None:
        self.power_mode: bool = True
        amps = self.watts / LAMP_VOLTS
        self._settings = {
            "P-PRESET": self.watts,
            "P-LIM": self.watts * 1.1,
            "A-PRESET": amps,
            "A-LIM": amps * 1.1,
        }

    def _burn(self, lit: bool) -> None:
        self._igniting = None
        watts = self._settings["P-PRESET"] if self.power_mode else self._settings["A-PRESET"] * LAMP_VOLTS
        self.output.record(time.perf_counter(), lit * watts / self.watts)

    def _run(self, text: str) -> Command:
        yield 0.005
        if self._deaf:
            self._deaf, reply = False, f"ESR{COMMAND_ERROR:02X}"
        elif not (reply := self._answer(text)):
            reply = f"ESR{self._act(*text.split('=', 1)) or (0 if self.other_reading else COMPLETE):02X}"
        self.line.send(reply.encode() + (b"\r\n" if self.other_reading else b"\r"))

    def _answer(self, text: str) -> str | None:
        if text == "IDN?":
            return "69920"
        if text == "ESR?":
            events, self._events = self._events, 0
            return f"ESR{events:02X}"
        if text == "STB?":
            bits = {0x80: self.lit, 0x20: self.power_mode, 0x08: self.faulted, 0x04: self.panel_locked}
            return f"STB{sum(bit for bit in bits if bits[bit]) + (not self.other_reading):02X}"
        watts, name = self.output.latest * self.watts, text.removesuffix("?")
        numbers = self._settings | {"WATTS": watts, "AMPS": watts / LAMP_VOLTS}
        numbers |= {"VOLTS": LAMP_VOLTS * self.lit, "LAMP HRS": int(self.hours)}
        if name == text or name not in numbers:
            return None
        return f"{numbers[name]:{'' if self.other_reading else '0'}4.{int(name[0] in 'AV')}f}"

    def _act(self, name: str, value: str | None = None) -> int:
        """Runs a command, and gives the error bits."""
        match name, value:
            case "START", None:
                return self._ignite()
            case "STOP", None:
                self._burn(False)
            case "RSTHRS", None:
                self._hours, self._hours_at = 0.0, time.perf_counter()
            case "RST", None:
                self._restore_defaults()
                self._burn(False)
            case "COMM", "0" | "1":
                self.panel_locked = value == "1"
            case "MODE", "0" | "1" if not self.lit:
                self.power_mode = value == "0"
            case "SAVE", str(place) if place in self._memories:
                self._memories[place] = self.power_mode, dict(self._settings)
            case "RECALL", str(place) if place in self._memories and not self.lit:
                self.power_mode, self._settings = self._memories[place][0], dict(self._memories[place][1])
            case _, str(number) if name in self._settings and number.replace(".", "", 1).isdecimal():
                return self._adjust(name, float(number))
            case _:
                return COMMAND_ERROR
        return 0

    def _adjust(self, name: str, value: float) -> int:
        preset, limit = f"{name[0]}-PRESET", f"{name[0]}-LIM"
        if name == preset and (value >= self._settings[limit] or self.power_mode != (name[0] == "P")):
            return COMMAND_ERROR
        self._settings[name] = value
        self._settings[preset] = min(self._settings[preset], self._settings[limit])
        if self.lit:
            self._burn(True)
        return 0

    def _ignite(self) -> int:
        if self.faulted:
            return EXECUTION_ERROR
        if not self.lit:
            self.ignitions += 1
            self._igniting = attempt = object()

            def conclude() -> None:
                if self._igniting is attempt:
                    self._burn(self.ignites)
                    self.faulted = not self.ignites

            self.line.later(IGNITION_SECONDS if self.ignites else GIVE_UP_SECONDS, conclude)
        return 0
