"""A Zaber linear stage that speaks the ASCII protocol."""

import math
import re

from .axis import Axis
from .base import Command, Firmware, Line, TextFirmware

SPEED_FACTOR = 1.6384
# In order of priority.
FLAGS = ("FS", "WR", "NI")
REQUEST = re.compile(r"/ *(?:([0-9]+)\b *(?:([0-9])\b *(?:([0-9]{1,2})\b)?)?)?([^:]*)(?::([0-9A-Fa-f]{2}))?")


class _Rejected(Exception):
    """Carries the reason."""


class _Drive:
    """One axis, with its own settings, flags and move."""

    def __init__(self, axis: Axis, homed: bool, homing_um_per_second: float) -> None:
        self.axis = axis
        self.flags = set() if homed else {"WR"}
        self.move: list[str] | None = None
        self.settings = {
            "limit.min": 0,
            "limit.max": axis.travel_steps,
            "maxspeed": round(7000 / axis.um_per_step * SPEED_FACTOR),
            "limit.approach.maxspeed": round(homing_um_per_second / axis.um_per_step * SPEED_FACTOR),
            "accel": max(1, round(100_000 / axis.um_per_step * SPEED_FACTOR / 10_000)),
            "knob.enable": 1,
        }

    def readable(self) -> dict[str, int]:
        return self.settings | {"pos": self.axis.counter, "limit.home.triggered": int("WR" not in self.flags)}

    def target(self, words: list[str], moves_unhomed: bool) -> int:
        target = _number(words[2]) + (self.axis.counter if words[1] == "rel" else 0)
        within = self.settings["limit.min"] <= target <= self.settings["limit.max"]
        if not within or ("WR" in self.flags and not moves_unhomed):
            raise _Rejected("BADDATA")
        return target

    def start(self, words: list[str], target: int | None, time_scale: float) -> float:
        """Starts a move, or homes without a target. Gives the move's seconds."""
        fastest = self.settings["maxspeed"]
        if target is None:
            speed = min(fastest, self.settings["limit.approach.maxspeed"]) / SPEED_FACTOR
            seconds = self.axis.home(speed, time_scale)
        else:
            speed = fastest / SPEED_FACTOR / (4 if "WR" in self.flags else 1)
            seconds = self.axis.go(target, speed, time_scale, fastest / (self.settings["accel"] * 10_000))
        self.flags = self.flags - {"FS", "NI"} | ({"NI"} if self.move else set())
        self.move = words
        return seconds

    def conclude(self) -> bool:
        """Whether a move has just ended."""
        if not self.move or self.axis.moving:
            return False
        if self.axis.stopped_short:
            self.flags.add("FS")
        elif self.move == ["home"]:
            self.flags.discard("WR")
        self.move = None
        return True


class Zaber(TextFirmware):
    """An LSM050A, or a controller with several `axes`. `axis.position_um(at)` is the first's true place.

    Firmware 6 spells `deviceid` and refuses a move before homing; firmware 7 makes that move slowly.
    """

    terminators = b"\r\n"

    def __init__(
        self,
        *,
        axes: int = 1,
        um_per_step: float = 0.047625,
        travel_um: float = 50_800.0,
        backlash_um: float = 3.0,
        homing_um_per_second: float = 3500.0,
        homed: bool = False,
        serial_number: int = 41207,
        address: int = 1,
        firmware: int = 6,
        alerts: bool = False,
        checksums: bool = False,
    ) -> None:
        super().__init__()
        self.axes = [Axis(um_per_step, travel_um, backlash_um, homed) for _ in range(axes)]
        self.axis = self.axes[0]
        self.drives = [_Drive(axis, homed, homing_um_per_second) for axis in self.axes]
        self.address = address
        self.unsolicited = b"!%02d 1 IDLE --\r\n" % address
        self._moves_unhomed = firmware >= 7
        self.facts = {
            "device.id" if firmware >= 7 else "deviceid": 50081,
            "system.serial": serial_number,
            "system.axiscount": axes,
            "version": f"{firmware}.28",
            "comm.packet.size.max": 80,
            "resolution": 64,
        }
        self.settings = {"comm.alert": int(alerts), "comm.checksum": int(checksums)}

    def power_cycle(self) -> None:
        super().power_cycle()
        for drive in self.drives:
            drive.axis.stop()
            drive.axis.zero()
            drive.flags, drive.move = {"WR"}, None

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
        number = int(axis or 0)
        try:
            if number > len(self.drives):
                raise _Rejected("BADAXIS")
            verdict, data = "OK", self._obey(command.split(), number)
        except _Rejected as rejection:
            verdict, data = "RJ", rejection.args[0]
        tag = f" {int(message_id):02}" if message_id else ""
        self._say("@", f"{number}{tag} {verdict} {_state(self._addressed(number))} {data}")

    def _addressed(self, axis: int) -> list[_Drive]:
        return self.drives[axis - 1 : axis] if axis else self.drives

    def _say(self, kind: str, text: str) -> None:
        body = f"{self.address:02} {text}"
        checksum = f":{_checksum(body):02X}" if self.settings["comm.checksum"] else ""
        self.line.send(f"{kind}{body}{checksum}\r\n".encode("latin-1"))

    def _obey(self, words: list[str], axis: int) -> object:
        drives = self._addressed(axis)
        match words:
            case []:
                pass
            case ["home"] | ["move", "abs" | "rel", _]:
                # If one axis refuses, none moves.
                targets = [
                    drive.target(words, self._moves_unhomed) if words[1:] else None for drive in drives
                ]
                for drive, target in zip(drives, targets, strict=True):
                    self.line.later(drive.start(words, target, self.line.time_scale) + 0.002, self._conclude)
            case ["stop" | "estop"]:
                for drive in drives:
                    drive.axis.stop()
                    drive.move = drive.move and words
            case ["warnings"] | ["warnings", "clear"]:
                raised = _raised(drives)
                for drive in drives if "clear" in words else ():
                    drive.flags &= {"WR"}
                return " ".join([f"{len(raised):02}", *raised])
            case ["tools", "echo", *said]:
                return " ".join(said) or 0
            case ["get" | "set", name, *_] if axis and name.startswith(("system.", "comm.", "device")):
                raise _Rejected("DEVICEONLY")
            case ["get", name] if name in self.facts | self.settings:
                return (self.facts | self.settings)[name]
            case ["get", name] if name in drives[0].readable():
                return " ".join(str(drive.readable()[name]) for drive in drives)
            case ["set", name, value] if name in self.settings:
                self.settings[name] = _number(value, least=0)
            case ["set", name, value] if name in drives[0].settings:
                for drive in drives:
                    drive.settings[name] = _number(value, least=name.endswith(("maxspeed", "accel")))
            case _:
                raise _Rejected("BADCOMMAND")
        return 0

    def _conclude(self) -> None:
        for number, drive in enumerate(self.drives, 1):
            if drive.conclude() and self.settings["comm.alert"]:
                self._say("!", f"{number} {_state([drive])}")


class DaisyChain(Firmware):
    """Zaber devices behind one port: each hears every request, and answers those for its address."""

    def __init__(self, *devices: Zaber) -> None:
        super().__init__()
        self.devices = devices

    def attach(self, line: Line) -> None:
        super().attach(line)
        for device in self.devices:
            device.attach(line)

    def receive(self, byte: int) -> None:
        for device in self.devices:
            device.receive(byte)

    @property
    def busy(self) -> bool:
        return any(device.busy for device in self.devices)

    def power_cycle(self) -> None:
        for device in self.devices:
            device.power_cycle()


def _raised(drives: list[_Drive]) -> list[str]:
    return [flag for flag in FLAGS if any(flag in drive.flags for drive in drives)]


def _state(drives: list[_Drive]) -> str:
    return f"{'BUSY' if any(drive.move for drive in drives) else 'IDLE'} {next(iter(_raised(drives)), '--')}"


def _checksum(body: str) -> int:
    return -sum(body.encode("latin-1")) % 256


def _number(text: str, least: float = -math.inf) -> int:
    if not re.fullmatch(r"-?[0-9]+", text) or int(text) < least:
        raise _Rejected("BADDATA")
    return int(text)
