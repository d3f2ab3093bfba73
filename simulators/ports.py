"""Serves a simulated device where pyserial can reach it, with the delays of a real serial line."""

import contextlib
import heapq
import itertools
import select
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from .firmware.base import Firmware

BITS_PER_BYTE = 10  # 8N1


class Wire:
    """The timing of a serial line, whatever carries its bytes. One thread drives it."""

    def __init__(
        self,
        firmware: Firmware,
        deliver: Callable[[bytes], None],
        baud: int,
        latency_ms: float,
        time_scale: float,
    ) -> None:
        self.time_scale = time_scale
        self._firmware = firmware
        self._deliver = deliver
        self._byte_seconds = BITS_PER_BYTE / baud
        self._latency_seconds = latency_ms / 1000
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        # Delays count from when an event was due, so that a late thread's delays do not add up.
        self._now = time.monotonic()
        self._inbound_free = self._outbound_free = self._packet_due = 0.0
        firmware.attach(self)

    def from_host(self, data: bytes) -> None:
        now = time.monotonic()
        for byte in data:
            self._inbound_free = max(self._inbound_free, now) + self._byte_seconds * self.time_scale
            self._schedule(self._inbound_free, lambda byte=byte: self._firmware.receive(byte))

    def send(self, data: bytes) -> None:
        for byte in data:
            self._outbound_free = max(self._outbound_free, self._now) + self._byte_seconds * self.time_scale
            # A USB adapter holds the bytes that it has until its latency timer runs out.
            if self._packet_due < self._outbound_free:
                self._packet_due = self._outbound_free + self._latency_seconds * self.time_scale
            self._schedule(self._packet_due, lambda byte=byte: self._deliver(bytes([byte])))

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        self._schedule(self._now + seconds * self.time_scale, action)

    def run_due(self) -> float | None:
        """Does what is due, and gives the seconds until there is more."""
        while self._events:
            if (wait := self._events[0][0] - time.monotonic()) > 0:
                return wait
            self._now, _, action = heapq.heappop(self._events)
            action()
        return None

    def _schedule(self, due: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (due, next(self._order), action))


class SocketPort:
    """One device on a loopback TCP port, served by a thread from construction until `close`.

    As on a real port, a second owner is turned away, and the device carries on between owners.
    """

    def __init__(
        self, firmware: Firmware, *, baud: int = 115200, latency_ms: float = 0.0, time_scale: float = 1.0
    ) -> None:
        self._wire = Wire(firmware, self._deliver, baud, latency_ms, time_scale)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self._owner: socket.socket | None = None
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name=self.url, daemon=True)
        self._thread.start()

    @property
    def time_scale(self) -> float:
        """Multiplies every delay of the line and the device that starts from now on; 0 removes them."""
        return self._wire.time_scale

    @time_scale.setter
    def time_scale(self, scale: float) -> None:
        self._wire.time_scale = scale

    def close(self) -> None:
        self._stop.close()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        with self._listener, self._stopped, contextlib.ExitStack() as cleanup:
            cleanup.callback(self._drop_owner)
            while True:
                wait = self._wire.run_due()
                watched = [self._stopped, self._listener, *([self._owner] if self._owner else [])]
                ready, _, _ = select.select(watched, [], [], wait)
                if self._stopped in ready:
                    return
                # The owner comes first: it may just have hung up to make way for the caller.
                if self._owner is not None and self._owner in ready:
                    self._read(self._owner)
                elif ready:
                    self._accept()

    def _accept(self) -> None:
        with contextlib.suppress(ConnectionError):
            caller, _ = self._listener.accept()
            if self._owner is not None:
                caller.close()
                return
            caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            caller.setblocking(False)
            self._owner = caller

    def _read(self, owner: socket.socket) -> None:
        try:
            data = owner.recv(4096)
        except ConnectionError:
            data = b""
        if data:
            self._wire.from_host(data)
        else:
            self._drop_owner()

    def _deliver(self, data: bytes) -> None:
        # Bytes that nobody reads are lost, as on a wire.
        if self._owner is not None:
            with contextlib.suppress(OSError):
                self._owner.send(data)

    def _drop_owner(self) -> None:
        if self._owner is not None:
            self._owner.close()
            self._owner = None
