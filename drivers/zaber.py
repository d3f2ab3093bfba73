"""Zaber stages, in the ASCII protocol."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field

from ..protocols.base import UserConfig
from ..protocols.errors import DeviceError
from ..protocols.rig import StageSpec
from .options import read_options
from .serial.bus import BusDevice
from .stage import Stage, StageReading

# The codec. Requests carry an id and a checksum, and the id comes back.

ENDING = re.compile(rb"\n")
REPLY = re.compile(rb"@((\d\d) (\d) (\d\d) (OK|RJ) (IDLE|BUSY) ([A-Z-]{2}) ([ -9;-~]+))(?::([0-9A-F]{2}))?")
SPEED_FACTOR = 1.6384
DOUBTS = {
    "WR": "it has no reference position, as after power-up",
    "WH": "it has not been homed",
    "WL": "it hit a limit",
    "WS": "it stalled",
    "FS": "it stalled",
    "WM": "it was displaced",
    "NC": "it was moved by its knob",
}


class Reply(NamedTuple):
    route: tuple[int, int, int]
    """Address, axis and id."""
    accepted: bool
    busy: bool
    flag: str
    data: str


def checksum(body: bytes) -> bytes:
    return b"%02X" % (-sum(body) % 256)


def encode(route: tuple[int, int, int], command: str) -> bytes:
    body = "{} {} {:02} {}".format(*route, command).strip().encode()
    return b"/%b:%b\n" % (body, checksum(body))


def decode(line: bytes) -> Reply | None:
    """Decodes a reply; None for an alert, an info line, or anything damaged."""
    match = REPLY.fullmatch(line)
    if not match or match[9] not in (None, checksum(match[1])):
        return None
    route = (int(match[2]), int(match[3]), int(match[4]))
    return Reply(route, match[5] == b"OK", match[6] == b"BUSY", match[7].decode(), match[8].decode())


# The driver.

BAUDS = (115200,)


class Options(UserConfig):
    address: Annotated[int, Field(ge=1, le=99)] = 1
    axis: Annotated[int, Field(ge=1, le=9)] = 1


class RefusedError(DeviceError):
    """The device answered `RJ`."""


class Zaber(Stage, BusDevice):
    def __init__(self, name: str, spec: StageSpec) -> None:
        super().__init__(name, spec, spec.um_per_step)
        self._options = read_options(name, spec, Options)
        self._id = 0
        self._verified_after_losses: int | None = None
        with self._joining(name, spec, BAUDS, (self._options.address, self._options.axis)):
            least, most = self._get("limit.min"), self._get("limit.max")
            self._check_travel(least, most)
            self._travel_um = (most - least) * self._um_per_step
            self._um_per_second = max(self._homing_speed(), 1) / SPEED_FACTOR * self._um_per_step
            firmware = self._ask("get version", whole_device=True).data
        self.identity = f"Zaber, serial {self._serial_number}, firmware {firmware}"

    def _read(self) -> StageReading:
        reply = self._ask("get pos")
        # A reply shows only the most urgent flag, which may hide one that matters more here.
        flags = [] if reply.flag in ("--", "NI") else [reply.flag, *self._ask("warnings").data.split()[1:]]
        doubts = [f"{DOUBTS.get(flag, 'it has a fault')} ({flag})" for flag in flags if _is_doubt(flag)]
        return StageReading(self._number(reply), reply.busy, next(iter(doubts), ""))

    def _go(self, steps: int) -> None:
        self._ask(f"move abs {steps}")

    def _home(self) -> None:
        self._ask("warnings clear")
        self._ask("home")
        self._wait()

    def _halt(self) -> None:
        self._brake()
        self._wait()

    def _brake(self) -> None:
        # Without asking first which unit it is: that question may go unanswered.
        with self._turn():
            verified, self._verified_after_losses = self._verified_after_losses, None
            self._exchange("stop", self._options.axis)
            self._verified_after_losses = verified

    def _homing_speed(self) -> float:
        fastest = self._get("maxspeed")
        try:
            return min(fastest, self._get("limit.approach.maxspeed"))
        except RefusedError:  # Not every model has the setting.
            return fastest / 2

    def _get(self, setting: str) -> int:
        return self._number(self._ask(f"get {setting}"))

    def _number(self, reply: Reply) -> int:
        if not re.fullmatch(r"-?\d+", reply.data):
            raise self._link.unexpected(reply.data.encode())
        return int(reply.data)

    def _ask(self, command: str, whole_device: bool = False) -> Reply:
        with self._turn():
            if self._verified_after_losses != self._link.losses:
                self._check_serial_number(self._exchange("get system.serial", 0).data)
            self._verified_after_losses = None
            reply = self._exchange(command, 0 if whole_device else self._options.axis)
            self._verified_after_losses = self._link.losses
            return reply

    def _exchange(self, command: str, axis: int) -> Reply:
        self._id = (self._id + 1) % 100
        route = (self._options.address, axis, self._id)
        self._link.send(encode(route, command))
        replies = map(decode, self._link.frames(ENDING))
        reply = next(reply for reply in replies if reply and reply.route == route)
        if not reply.accepted:
            state = f"; {DOUBTS[reply.flag]}: home it" if reply.flag in DOUBTS else ""
            raise RefusedError(f"it refuses '{command}' ({reply.data}){state}.", self._name)
        return reply


def _is_doubt(flag: str) -> bool:
    return flag in DOUBTS or flag.startswith("F")
