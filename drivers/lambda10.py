"""The shutters and filter wheels of a Sutter Lambda 10-3, or of a 10-B, which takes the same bytes."""

import contextlib
import re
import threading
from typing import Annotated

from pydantic import Field

from ..protocols.base import UserConfig
from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import SerialSpec
from .options import read_options
from .serial.link import ReplyError, SerialDevice

# The codec. Each byte is echoed at once, and DONE follows when the action has finished.

DONE, ON_LINE, ASK_STATUS, ASK_CONFIGURATION = b"\r", b"\xee", b"\xcc", b"\xfd"
SHUTTER_CODES = {"A": 0xA0, "B": 0xB0}
OPEN, CLOSED = 0x0A, 0x0C
PARTIAL_OPENING, WHEEL_C = b"\xde", b"\xfc"

CONFIGURATION_REPLY = re.compile(rb"(10-3|10-B|LBXL)((?:[WS][A-C]?-[ -~]{2}){2,6})\r")
# A wheel's byte is never 0x0D. Sources disagree on the modes that follow the shutters.
STATUS_REPLY = re.compile(rb"\xcc([^\r]{4})([\xaa-\xac])([\xba-\xbc])([^\r]*)\r")
# A 10-B has a wheel and a shutter, or two shutters.
SHORT_STATUS_REPLY = re.compile(rb"\xcc([\x00-\x0c\x0e-\x7f]?)([\xaa-\xac])([\xba-\xbc]?)([^\r]*)\r")


def encode_shutter(shutter: str, is_open: bool) -> bytes:
    return bytes([SHUTTER_CODES[shutter] | (OPEN if is_open else CLOSED)])


def decode_shutters(status: re.Match[bytes]) -> dict[str, bool]:
    told = {"A": status[2], "B": status[3]}
    return {shutter: byte != encode_shutter(shutter, False) for shutter, byte in told.items() if byte}


def encode_wheel(wheel: str, position: int, speed: int) -> bytes:
    return (WHEEL_C if wheel == "C" else b"") + bytes([(wheel == "B") * 128 + speed * 16 + position])


def decode_wheels(status: re.Match[bytes]) -> dict[str, int]:
    offsets = {"A": 0, "B": 1, "C": 3}
    return {wheel: status[1][offset] % 16 for wheel, offset in offsets.items() if offset < len(status[1])}


def decode_identity(configuration: re.Match[bytes]) -> str:
    parts = re.findall("[WS][A-C]?-..", configuration[2].decode())
    return f"Lambda {configuration[1].decode()} ({' '.join(parts)})"


# The driver.

# The fast rate comes first: slow bytes would reach a fast port as wheel moves.
BAUDS = (128000, 9600)
MOVE_SECONDS = 5.0


class Options(UserConfig):
    speed: Annotated[int, Field(ge=0, le=7)] = 6
    """Of the wheels; 0 is the fastest. A loaded wheel that turns too fast loses its place."""


class Lambda10(SerialDevice):
    def __init__(self, name: str, spec: SerialSpec) -> None:
        self._speed = read_options(name, spec, Options).speed
        self._lock = threading.Lock()
        self._in_step = False
        self._previous = b""
        with self._connecting(name, spec, BAUDS):
            self._link.find_baud(self._close_shutters)
            self._check_serial_number(None)

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        if shutter not in self._shutters:
            raise InputError(
                f"{self._name}: there is no shutter '{shutter}', only {' and '.join(self._shutters)}."
            )
        command = encode_shutter(shutter, is_open)
        with self._lock:
            if is_open:
                self._move(command)
                return
            # Closing is tried twice, and never waits for a disordered line to be put right.
            if self._in_step:
                with contextlib.suppress(ReplyError):
                    self._move(command)
                    return
            self._synchronise(command)
            self._confirm_closed(shutter)

    def shutters(self) -> dict[str, bool]:
        with self._lock:
            return decode_shutters(self._status())

    def set_wheel(self, wheel: str, position: int) -> None:
        if wheel not in self._fitted:
            raise InputError(f"{self._name}: it has no wheel '{wheel}' (fitted: {', '.join(self._fitted)}).")
        if position not in range(10):
            raise InputError(f"{self._name}: a wheel has positions 0 to 9, not {position}.")
        with self._lock:
            self._move(encode_wheel(wheel, position, self._speed))
            if (actual := decode_wheels(self._status())[wheel]) != position:
                raise DeviceError(
                    f"wheel {wheel} is at {actual}, not {position}. Try a slower options.speed.", self._name
                )

    def wheels(self) -> dict[str, int]:
        with self._lock:
            positions = decode_wheels(self._status())
        return {wheel: positions[wheel] for wheel in self._fitted}

    def _close_shutters(self) -> None:
        self._synchronise(b"".join(encode_shutter(shutter, False) for shutter in SHUTTER_CODES))
        self._confirm_closed(*self._shutters)

    def _confirm_closed(self, *shutters: str) -> None:
        is_open = decode_shutters(self._status())
        for shutter in shutters:
            if is_open[shutter]:
                self._move(encode_shutter(shutter, False))
                if decode_shutters(self._status())[shutter]:
                    raise DeviceError(f"shutter {shutter} does not close. Switch the lamp off.", self._name)

    def _synchronise(self, urgent: bytes = b"") -> None:
        """Sends `urgent` at once, then drops all replies up to the configuration's, which is unmistakable."""
        self._in_step = False
        # ON_LINE takes control from the keypad. It may be ignored, so another command breaks any repeat.
        self._link.send(ON_LINE + (urgent or ASK_STATUS))
        self._link.drain()
        self._identify()

    def _identify(self) -> None:
        self._in_step = False
        self._link.send(ASK_CONFIGURATION)
        self._link.read_until(re.compile(ASK_CONFIGURATION))
        configuration = self._link.read_until(CONFIGURATION_REPLY, MOVE_SECONDS)
        self.identity = decode_identity(configuration)
        self._fitted: list[str] = [each or "A" for each in re.findall(r"W([A-C]?)-(?!NC)", self.identity)]
        self._status_reply = STATUS_REPLY if configuration[1] == b"10-3" else SHORT_STATUS_REPLY
        self._shutters = ("A", "B") if "SB-" in self.identity else ("A",)
        self._in_step, self._previous = True, ASK_CONFIGURATION

    def _move(self, command: bytes) -> None:
        if command == self._previous:
            self._status()  # Some units ignore a command that repeats the last one.
        self._begin(command)
        self._link.expect(command)
        self._link.expect(DONE, MOVE_SECONDS)
        self._in_step = True

    def _status(self) -> re.Match[bytes]:
        if self._in_step and self._previous == ASK_STATUS:
            self._identify()  # So that the question is no repeat.
        self._begin(ASK_STATUS)
        status = self._link.read_until(self._status_reply)
        if PARTIAL_OPENING in status[4]:
            self._link.drain()  # An opening of 13 looks like the end of the reply.
        self._in_step = True
        return status

    def _begin(self, command: bytes) -> None:
        if not self._in_step:
            self._synchronise()
        self._in_step, self._previous = False, command
        self._link.send(command)
