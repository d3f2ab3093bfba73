"""A serial line with deadlines, whose failures name the device."""

import contextlib
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import serial
from serial.urlhandler import protocol_socket

from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import SerialSpec

REPLY_SECONDS = 1.0
# Longer than a USB adapter's 16 ms latency timer. Fixed, since changing a time-out reconfigures the port.
QUIET_SECONDS = 0.025


class ReplyError(DeviceError):
    """The port works, but the device was silent or said something else."""


class Link:
    """`bauds` are the rates that such a device uses, in the order to try them."""

    def __init__(self, name: str, spec: SerialSpec, bauds: Sequence[int]) -> None:
        if spec.options:
            raise InputError(f"{name}: driver '{spec.driver}' has no option '{next(iter(spec.options))}'.")
        self.name = name
        self.port = spec.port
        self._bauds = [spec.baud] if spec.baud else bauds
        try:
            self._serial: Any = serial.serial_for_url(
                spec.port, self._bauds[0], timeout=QUIET_SECONDS, write_timeout=REPLY_SECONDS, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"{name}: cannot open {spec.port} ({error.__context__ or error}). "
                "Check the cable and the port's name, and that no other program has it open."
            ) from None
        self._socket: socket.socket | None = None
        if isinstance(self._serial, protocol_socket.Serial):
            # pyserial leaves Nagle's algorithm on, which holds a short command back for up to 40 ms.
            self._socket = vars(self._serial)["_socket"]
            assert self._socket is not None
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._bauds = self._bauds[:1]

    def find_baud(self, greet: Callable[[], object]) -> None:
        """Stays at the first rate at which `greet` is answered."""
        for baud in self._bauds[1:]:
            with contextlib.suppress(ReplyError):
                greet()
                return
            with self._guarded():
                self._serial.baudrate = baud
        greet()

    def send(self, data: bytes) -> None:
        """Whatever arrived before this command cannot be its answer, and is dropped."""
        with self._guarded():
            self._serial.reset_input_buffer()
            self._serial.write(data)

    def read(self, count: int, seconds: float = REPLY_SECONDS) -> bytes:
        incoming = self._incoming(seconds)
        return b"".join(next(incoming) for _ in range(count))

    def expect(self, expected: bytes, seconds: float = REPLY_SECONDS) -> None:
        if (received := self.read(len(expected), seconds)) != expected:
            raise self.unexpected(received)

    def read_until(self, pattern: re.Pattern[bytes], seconds: float = REPLY_SECONDS) -> re.Match[bytes]:
        """Reads no further than the first match; its `string` also has the bytes before it."""
        incoming, received = self._incoming(seconds), b""
        while not (match := pattern.search(received)):
            received = received[-255:] + next(incoming)
        return match

    def drain(self) -> None:
        """Drops bytes until the line is quiet."""
        deadline = time.monotonic() + REPLY_SECONDS
        with self._guarded():
            while self._serial.read(1) and time.monotonic() < deadline:
                pass

    def unexpected(self, received: bytes) -> ReplyError:
        return ReplyError(
            f"{self.name}: unexpected reply {received!r} on {self.port}. Check the port and the baud rate."
        )

    def close(self) -> None:
        if self._socket is not None:
            # pyserial's own close sleeps for 0.3 s, which would delay the port's next owner.
            self._serial.is_open = False
            self._socket.close()
        with contextlib.suppress(OSError):
            self._serial.close()

    def _incoming(self, seconds: float) -> Iterator[bytes]:
        deadline, last = time.monotonic() + seconds, b""
        while True:
            overdue = time.monotonic() - deadline
            with self._guarded():
                byte = self._serial.read(1)
            # A reply that is already waiting still counts, if it was this process that stalled.
            if overdue > (REPLY_SECONDS if byte else 0):
                if last:
                    raise self.unexpected(last)
                raise ReplyError(
                    f"{self.name}: no answer on {self.port} within {seconds:g} s. "
                    "Check that the device is switched on, and its port and baud rate."
                )
            if byte:
                last = last[-31:] + byte
                yield byte

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        # An unplugged port also raises termios.error, which is no OSError and exists only on POSIX.
        except Exception as error:
            raise DeviceError(
                f"{self.name}: lost {self.port} ({error}). "
                "Check the cable, and that no other program has the port open."
            ) from None
