"""A Zaber linear stage that speaks the ASCII protocol."""

import re
from collections.abc import Iterator

from .axis import Axis
from .base import Command, TextFirmware

SPEED_FACTOR = 1.6384
# In order of priority.
FLAGS = ("FS", "WR", "NI")
REQUEST = re.compile(r"/ *(?:([0-9]+)\b *(?:([0-9])\b *(?:([0-9]{1,2})\b)?)?)?([^:]*)(?::([0-9A-Fa-f]{2}))?")


class _Rejected(Exception):
    """Carries the reason."""


class Zaber(TextFirmware):
    """An LSM050A. `axis.position_um(at)` tells where it truly was.

    Firmware 6 spells `deviceid` and refuses a move before homing; firmware 7 makes that move slowly.
    """

    terminators = b"\r\n"

    def __init__(
        self,
        *,
        um_per_step: float = 0.047625,
        travel_um: float = 50_800.0,
        backlash_um: float = 3.0,
        homed: bool = False,
        serial_number: int = 41207,
        address: int = 1,
        firmware: int = 6,
        alerts: bool = False,
        checksums: bool = False,
    ) -> None:
        super().__init__()
        self.axis = Axis(um_per_step, travel_um, backlash_um, homed)
        self.address = address
        self.unsolicited = b"!%02d 1 IDLE --\r\n" % address
        self._moves_unhomed = firmware >= 7
        self._flags = set() if homed else {"WR"}
        self._move: list[str] | None = None
        self.facts = {
            "device.id" if firmware >= 7 else "deviceid": 50081,
            "system.serial": serial_number,
            "system.axiscount": 1,
            "version": f"{firmware}.28",
            "comm.packet.size.max": 80,
            "resolution": 64,
        }
        self.settings = {
            "limit.min": 0,
            "limit.max": self.axis.travel_steps,
            "maxspeed": round(7000 / um_per_step * SPEED_FACTOR),
            "accel": max(1, round(100_000 / um_per_step * SPEED_FACTOR / 10_000)),
            "knob.enable": 1,
            "comm.alert": int(alerts),
            "comm.checksum": int(checksums),
        }

    def power_cycle(self) -> None:
        super().power_cycle()
        self.axis.stop()
        self.axis.zero()
        self._flags, self._move = {"WR"}, None

    def stall_motor(self) -> bool:
        self._conclude()
        self.axis.stall()
        return True

    def _run(self, text: str) -> Command:
        if not (request := REQUEST.fullmatch(text)) or int(request[1] or 0) not in (0, self.address):
            return
        _, axis, message_id, command, checksum = request.groups()
        if checksum and int(checksum, 16) != _checksum(text[1:-3]):
            return
        yield 0.0005
        self._conclude()
        try:
            if int(axis or 0) > 1:
                raise _Rejected("BADAXIS")
            verdict, data = "OK", self._obey(command.split(), axis == "1")
        except _Rejected as rejection:
            verdict, data = "RJ", rejection.args[0]
        tag = f" {int(message_id):02}" if message_id else ""
        self._say("@", f"{axis or 0}{tag} {verdict} {'BUSY' if self._move else 'IDLE'} {self._flag} {data}")

    @property
    def _flag(self) -> str:
        return next(self._raised(), "--")

    def _raised(self) -> Iterator[str]:
        return (flag for flag in FLAGS if flag in self._flags)

    def _say(self, kind: str, text: str) -> None:
        body = f"{self.address:02} {text}"
        checksum = f":{_checksum(body):02X}" if self.settings["comm.checksum"] else ""
        self.line.send(f"{kind}{body}{checksum}\r\n".encode("latin-1"))

    def _obey(self, words: list[str], to_axis: bool) -> object:
        match words:
            case []:
                pass
            case ["home"] | ["move", "abs" | "rel", _]:
                self._start(words)
            case ["stop" | "estop"]:
                self.axis.stop()
                self._move = self._move and words
            case ["warnings"] | ["warnings", "clear"]:
                report = " ".join([f"{len(self._flags):02}", *self._raised()])
                if "clear" in words:
                    self._flags &= {"WR"}
                return report
            case ["tools", "echo", *said]:
                return " ".join(said) or 0
            case ["get" | "set", name, *_] if to_axis and name.startswith(("system.", "comm.", "device")):
                raise _Rejected("DEVICEONLY")
            case ["get", name]:
                state = {"pos": self.axis.counter, "limit.home.triggered": int("WR" not in self._flags)}
                if name not in (known := self.facts | self.settings | state):
                    raise _Rejected("BADCOMMAND")
                return known[name]
            case ["set", name, value] if name in self.settings:
                if _number(value) < (name in ("maxspeed", "accel")):
                    raise _Rejected("BADDATA")
                self.settings[name] = _number(value)
            case _:
                raise _Rejected("BADCOMMAND")
        return 0

    def _start(self, words: list[str]) -> None:
        speed, scale = self.settings["maxspeed"] / SPEED_FACTOR, self.line.time_scale
        if words == ["home"]:
            seconds = self.axis.home(speed, scale)
        else:
            target = _number(words[2]) + (self.axis.counter if words[1] == "rel" else 0)
            unhomed = "WR" in self._flags
            if not self.settings["limit.min"] <= target <= self.settings["limit.max"] or (
                unhomed and not self._moves_unhomed
            ):
                raise _Rejected("BADDATA")
            ramp = self.settings["maxspeed"] / (self.settings["accel"] * 10_000)
            seconds = self.axis.go(target, speed / 4 if unhomed else speed, scale, ramp)
        self._flags = self._flags - {"FS", "NI"} | ({"NI"} if self._move else set())
        self._move = words
        self.line.later(seconds + 0.002, self._conclude)

    def _conclude(self) -> None:
        if self._move and not self.axis.moving:
            if self.axis.stopped_short:
                self._flags.add("FS")
            elif self._move == ["home"]:
                self._flags.discard("WR")
            self._move = None
            if self.settings["comm.alert"]:
                self._say("!", f"1 IDLE {self._flag}")


def _checksum(body: str) -> int:
    return -sum(body.encode("latin-1")) % 256


def _number(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]+", text):
        raise _Rejected("BADDATA")
    return int(text)
