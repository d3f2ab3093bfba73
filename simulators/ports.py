"""Serves a simulated device where pyserial can reach it, with the delays and faults of a real line."""

import contextlib
import os
import select
import socket
import sys
import threading
import time
from abc import abstractmethod
from typing import Any, Self

import psutil

from .faults import FaultKind, FaultSchedule
from .firmware.base import Firmware
from .firmware.wire import Wire

HANG_UP_S = 0.7


class Port(Wire):
    """One device, served by a thread from construction until `close`. `url` is its name for pyserial."""

    url: str

    def __init__(
        self,
        firmware: Firmware,
        *,
        baud: int = 115200,
        latency_ms: float = 0.0,
        time_scale: float = 1.0,
        faults: FaultSchedule | None = None,
    ) -> None:
        self._resources = contextlib.ExitStack()
        self._open()
        super().__init__(firmware, baud, latency_ms, time_scale)
        self.faults = faults or FaultSchedule()
        self._bell, self._rung = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name=self.url, daemon=True)
        self._thread.start()

    def inject(self, fault: FaultKind, seconds: float = 1.5) -> None:
        """Injects one fault now; a reply's fault strikes the next reply."""
        with self._firmware.lock:
            self._strike(fault, seconds)
        self._bell.send(b"!")

    def close(self) -> None:
        self._bell.close()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        with self._resources, self._rung:
            while True:
                with self._firmware.lock:
                    wait = self._run_due()
                ready, _, _ = select.select([self._rung, *self._watched()], [], [], wait)
                if self._rung not in ready:
                    if ready and (data := self._take(ready)):
                        with self._firmware.lock:
                            self._from_host(data)
                elif not self._rung.recv(4096):
                    return

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _watched(self) -> list[Any]: ...

    @abstractmethod
    def _take(self, ready: list[Any]) -> bytes: ...


class SocketPort(Port):
    """Serves a device on a loopback TCP port.

    As on a real port, a second owner is turned away, and the device carries on between owners.
    """

    def _open(self) -> None:
        self._listener = self._resources.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self._owner: socket.socket | None = None
        self._contested_since: float | None = None
        self._resources.callback(self._drop_owner)

    def _watched(self) -> list[Any]:
        if self._unplugged:
            self._drop_owner()
        return [self._listener, *([self._owner] if self._owner else [])]

    def _take(self, ready: list[Any]) -> bytes:
        data = b""
        with contextlib.suppress(ConnectionError):
            # The owner comes first: it may just have hung up to make way for the caller.
            if self._owner is None or self._owner not in ready:
                self._accept()
                return b""
            data, self._contested_since = self._owner.recv(4096), None
        if not data and self._owner in ready:
            self._drop_owner()
        return data

    def _accept(self) -> None:
        caller, _ = self._listener.accept()
        if self._owner is not None and not self._is_abandoned(self._owner):
            caller.close()
            return
        self._drop_owner()
        caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        caller.setblocking(False)
        self._owner, self._contested_since = caller, None

    def _is_abandoned(self, owner: socket.socket) -> bool:
        """Whether the owner has gone without hanging up. It is given time first, as looking is slow."""
        now = time.perf_counter()
        self._contested_since = self._contested_since or now
        if now - self._contested_since < HANG_UP_S:
            return False
        self._contested_since = None
        return _is_orphaned(owner)

    def _deliver(self, data: bytes) -> None:
        if self._owner is not None:
            with contextlib.suppress(OSError):
                self._owner.send(data)

    def _drop_owner(self) -> None:
        if self._owner is not None:
            self._owner.close()
            self._owner = None


def _is_orphaned(connection: socket.socket) -> bool:
    """Whether no process holds the far end: Wine never closes that of a process killed while it reads."""
    if sys.platform != "win32":
        return False
    far_end = connection.getpeername()
    return not any(each.pid and each.laddr == far_end for each in psutil.net_connections("tcp4"))


class TerminalPort(Port):
    """Serves a device on a pseudo-terminal, which any program opens as a serial port.

    POSIX only; unplugged, it is silent.
    """

    def _open(self) -> None:
        import tty

        # The far end stays open here too, or the terminal would hang up between owners.
        self._near, far = os.openpty()
        for end in (self._near, far):
            self._resources.callback(os.close, end)
        tty.setraw(far)
        os.set_blocking(self._near, False)
        self.url = os.ttyname(far)

    def _watched(self) -> list[Any]:
        return [self._near]

    def _take(self, ready: list[Any]) -> bytes:
        with contextlib.suppress(BlockingIOError):
            return os.read(self._near, 4096)
        return b""

    def _deliver(self, data: bytes) -> None:
        if not self._unplugged:
            with contextlib.suppress(BlockingIOError):
                os.write(self._near, data)
