"""The shutters of a Sutter Lambda 10-3."""

import contextlib
import re
import threading

from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import SerialSpec
from .link import Link, ReplyError

# The codec. Each byte is echoed at once, and DONE follows when the action has finished.

DONE, ON_LINE, ASK_STATUS, ASK_CONFIGURATION = b"\r", b"\xee", b"\xcc", b"\xfd"
SHUTTER_CODES = {"A": 0xA0, "B": 0xB0}
OPEN, CLOSED = 0x0A, 0x0C
PARTIAL_OPENING = b"\xde"

CONFIGURATION_REPLY = re.compile(rb"10-3((?:[WS][A-C]-[ -~]{2}){5,6})\r")
# A wheel's byte is never 0x0D. Sources disagree on the modes that follow the shutters.
STATUS_REPLY = re.compile(rb"\xcc[^\r]{4}([\xaa-\xac])([\xba-\xbc])([^\r]*)\r")


def encode_shutter(shutter: str, is_open: bool) -> bytes:
    return bytes([SHUTTER_CODES[shutter] | (OPEN if is_open else CLOSED)])


def decode_shutters(status: re.Match[bytes]) -> dict[str, bool]:
    return {"A": status[1] != encode_shutter("A", False), "B": status[2] != encode_shutter("B", False)}


# The driver.

# The fast rate comes first: slow bytes would reach a fast port as wheel moves.
BAUDS = (128000, 9600)
MOVE_SECONDS = 5.0


class Lambda10:
    def __init__(self, name: str, spec: SerialSpec) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._in_step = False
        self._previous = b""
        self._link = Link(name, spec, BAUDS)
        try:
            self._link.find_baud(self._close_shutters)
            if spec.serial_number is not None:
                raise InputError(
                    f"{name}: a Lambda 10-3 tells no serial number: remove it from the rig file."
                )
        except BaseException:
            self.close()
            raise

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        if shutter not in SHUTTER_CODES:
            raise InputError(f"{self._name}: there is no shutter '{shutter}', only A and B.")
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
            return self._status()

    def close(self) -> None:
        self._link.close()

    def _close_shutters(self) -> None:
        self._synchronise(b"".join(encode_shutter(shutter, False) for shutter in SHUTTER_CODES))
        self._confirm_closed(*SHUTTER_CODES)

    def _confirm_closed(self, *shutters: str) -> None:
        is_open = self._status()
        for shutter in shutters:
            if is_open[shutter]:
                self._move(encode_shutter(shutter, False))
                if self._status()[shutter]:
                    raise DeviceError(f"{self._name}: shutter {shutter} does not close. Switch the lamp off.")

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
        fitted = self._link.read_until(CONFIGURATION_REPLY, MOVE_SECONDS)[1].decode()
        self.identity = f"Lambda 10-3 ({' '.join(re.findall('.{5}', fitted))})"
        self._in_step, self._previous = True, ASK_CONFIGURATION

    def _move(self, command: bytes) -> None:
        if command == self._previous:
            self._status()  # Some units ignore a command that repeats the last one.
        self._begin(command)
        self._link.expect(command)
        self._link.expect(DONE, MOVE_SECONDS)
        self._in_step = True

    def _status(self) -> dict[str, bool]:
        if self._in_step and self._previous == ASK_STATUS:
            self._identify()  # So that the question is no repeat.
        self._begin(ASK_STATUS)
        status = self._link.read_until(STATUS_REPLY)
        if PARTIAL_OPENING in status[3]:
            self._link.drain()  # An opening of 13 looks like the end of the reply.
        self._in_step = True
        return decode_shutters(status)

    def _begin(self, command: bytes) -> None:
        if not self._in_step:
            self._synchronise()
        self._in_step, self._previous = False, command
        self._link.send(command)
