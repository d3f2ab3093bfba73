"""A serial line with deadlines, whose failures name the device."""

import contextlib
import os
import re
import socket
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import serial
from serial.urlhandler import protocol_socket

from ...protocols.errors import DeviceError, InputError
from ...protocols.rig import LampSpec, SerialSpec, StageSpec
from .traffic import CONNECTING

PortSpec = SerialSpec | LampSpec | StageSpec

REPLY_SECONDS = 1.0
# Longer than a USB adapter's 16 ms latency timer. Fixed, since changing a time-out reconfigures the port.
QUIET_SECONDS = 0.025


class ReplyError(DeviceError):
    """The port works, but the device was silent or said something else."""


def port_key(port: str) -> str:
    """Gives one key for all names of a port, such as a link under /dev/serial, or COM4 in lower case."""
    if "://" in port:
        return port
    return os.path.realpath(port) if port.startswith("/") else port.upper().removeprefix("\\\\.\\")


_OPEN: "weakref.WeakValueDictionary[str, Link]" = weakref.WeakValueDictionary()


class Link:
    """Opens the port. `bauds` are the rates that such a device uses, in the order to try them."""

    def __init__(self, name: str, spec: PortSpec, bauds: Sequence[int], rtscts: bool = False) -> None:
        if not spec.port:
            raise InputError(f"{name}: driver '{spec.driver}' needs a port.")
        self._key = port_key(spec.port)
        if holder := _OPEN.get(self._key):
            raise DeviceError(
                f"{spec.port} is already open for '{holder.name}'. Check both ports: only the axes "
                "of one stage controller, or Zaber devices in a chain, can share one.",
                name,
            )
        self.name = name
        self.port = spec.port
        self.losses = 0
        """After each, another unit may be behind the port."""
        self._bauds = [spec.baud] if spec.baud else bauds
        self._baud, self._rtscts = self._bauds[0], rtscts
        self.listener = CONNECTING.get()
        self._closed = self._lost = False
        self._open()
        _OPEN[self._key] = self

    @property
    def has_baud(self) -> bool:
        return self._socket is None

    @property
    def baud(self) -> int | None:
        return self._baud if self.has_baud else None

    def find_baud(self, greet: Callable[[], object]) -> None:
        """Stays at the first rate at which `greet` is answered."""
        for baud in self._bauds[1:] if self.has_baud else ():
            with contextlib.suppress(ReplyError):
                greet()
                return
            self.set_baud(baud)
        greet()

    def set_baud(self, baud: int) -> None:
        with self._guarded():
            self._serial.baudrate = self._baud = baud

    def send(self, data: bytes, flush: bool = True) -> None:
        """Writes a command, reopening a lost port. With `flush`, what arrived before it is dropped."""
        if self._lost and not self._closed:
            self._release()
            self._open()
        if self.listener:
            self.listener.passed("sent", data)
        with self._guarded():
            if flush:
                self._serial.reset_input_buffer()
            self._serial.write(data)

    def read(self, count: int, seconds: float | None = None) -> bytes:
        incoming = self._incoming(seconds)
        return b"".join(next(incoming) for _ in range(count))

    def expect(self, expected: bytes, seconds: float | None = None) -> None:
        if (received := self.read(len(expected), seconds)) != expected:
            raise self.unexpected(received)

    def read_until(self, pattern: re.Pattern[bytes], seconds: float | None = None) -> re.Match[bytes]:
        """Reads no further than the first match; its `string` also has the bytes before it."""
        incoming, received = self._incoming(seconds), b""
        while not (match := pattern.search(received)):
            received = received[-255:] + next(incoming)
        return match

    def frames(self, ending: re.Pattern[bytes], seconds: float | None = None) -> Iterator[bytes]:
        """Each reply up to its one-byte ending, stripped, until one deadline for them all."""
        received = b""
        for byte in self._incoming(seconds):
            if ending.match(byte):
                yield received.strip()
                received = b""
            else:
                received = received[-255:] + byte

    def drain(self) -> None:
        """Drops bytes until the line is quiet."""
        deadline = time.perf_counter() + REPLY_SECONDS
        while self._read_byte() and time.perf_counter() < deadline:
            pass

    def unexpected(self, received: bytes) -> ReplyError:
        return ReplyError(
            f"unexpected reply {received!r} on {self.port}. Check the port and the baud rate.", self.name
        )

    def close(self) -> None:
        self._closed = True
        if _OPEN.get(self._key) is self:
            del _OPEN[self._key]
        self._release()

    def _open(self) -> None:
        try:
            self._serial: Any = serial.serial_for_url(
                self.port,
                self._baud,
                timeout=QUIET_SECONDS,
                write_timeout=REPLY_SECONDS,
                rtscts=self._rtscts,
                exclusive=True,
            )
        except (OSError, ValueError) as error:
            raise DeviceError(
                f"cannot open {self.port} ({error.__context__ or error}). "
                "Check the cable and the port's name, and that no other program has it open.",
                self.name,
            ) from None
        self._lost = False
        self._socket: socket.socket | None = None
        if isinstance(self._serial, protocol_socket.Serial):
            # pyserial leaves Nagle's algorithm on, which holds a short command back for up to 40 ms.
            self._socket = vars(self._serial)["_socket"]
            assert self._socket is not None
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _release(self) -> None:
        if self._socket is not None:
            # pyserial's own close sleeps for 0.3 s, which would delay the port's next owner.
            self._serial.is_open = False
            self._socket.close()
        with contextlib.suppress(OSError):
            self._serial.close()

    def _read_byte(self) -> bytes:
        with self._guarded():
            byte = self._serial.read(1)
        if self.listener:
            self.listener.passed("received", byte)
        return byte

    def _incoming(self, seconds: float | None) -> Iterator[bytes]:
        seconds = seconds or REPLY_SECONDS
        deadline, last = time.perf_counter() + seconds, b""
        while True:
            overdue = time.perf_counter() - deadline
            byte = self._read_byte()
            # A reply that is already waiting still counts, if it was this process that stalled.
            if overdue > (REPLY_SECONDS if byte else 0):
                if last:
                    raise self.unexpected(last)
                raise ReplyError(
                    f"no answer on {self.port} within {seconds:g} s. "
                    "Check that the device is switched on, and its port and baud rate.",
                    self.name,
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
            self._lost = True
            self.losses += 1
            raise DeviceError(
                f"lost {self.port} ({error}). Check the cable, and that no other program has the port open.",
                self.name,
            ) from None


class SerialDevice:
    """What serial drivers share: a port that is released if connecting fails, and one unit behind it."""

    identity: str

    @property
    def baud(self) -> int | None:
        return self._link.baud

    def close(self) -> None:
        self._link.close()

    @contextlib.contextmanager
    def _connecting(
        self, name: str, spec: PortSpec, bauds: Sequence[int], rtscts: bool = False
    ) -> Iterator[None]:
        self._name = name
        self._serial_number: str | None = getattr(spec, "serial_number", None)
        self._link = Link(name, spec, bauds, rtscts)
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _check_serial_number(self, told: str | None) -> None:
        """Holds the device to the rig file's number, or else to the first that it told."""
        if self._serial_number in (None, told):
            self._serial_number = told
        elif told is None:
            raise InputError(f"{self._name}: it tells no serial number: remove it from the rig file.")
        else:
            raise DeviceError(
                f"the device on {self._link.port} has serial number {told}, "
                f"not {self._serial_number}. Check whether two ports were swapped.",
                self._name,
            )
