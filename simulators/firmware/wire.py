"""The timing and the faults of a serial line, whatever carries its bytes."""

import functools
import heapq
import itertools
import time
from collections.abc import Callable

from ..faults import FaultKind, FaultSchedule
from .base import Firmware

BITS_PER_BYTE = 10  # 8N1
# Longer than the silence that a driver takes for a quiet line.
SPLIT_SECONDS = 0.04


class Wire:
    """Bytes keep their order, however late. Callers hold the firmware's lock."""

    def __init__(
        self,
        firmware: Firmware,
        deliver: Callable[[bytes], None],
        baud: int,
        latency_ms: float,
        time_scale: float,
    ) -> None:
        self.time_scale = time_scale
        self.faults = FaultSchedule()
        self.requests = 0
        self.fault_log: list[tuple[float, FaultKind]] = []
        self.unplugged_until = 0.0
        self._firmware = firmware
        self._deliver = deliver
        self._byte_seconds = BITS_PER_BYTE / baud
        self._latency_seconds = latency_ms / 1000
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        # Delays count from when an event was due, so that a late thread's delays do not add up.
        self._now = time.perf_counter()
        self._inbound_free = self._outbound_free = self._packet_due = 0.0
        self._next_fault: FaultKind | None = None
        self._reply_fault: FaultKind | None = None
        self._copy = b""
        firmware.attach(self)

    def from_host(self, data: bytes) -> None:
        self.run_due()
        self._now = now = time.perf_counter()
        if fault := self.faults.fault(self.requests):
            self.inject(fault, self.faults.seconds)
        self.requests += 1
        if now < self.unplugged_until:
            return
        # A copy comes at the worst time: just where the next reply is expected.
        self._transmit(self._copy)
        self._reply_fault, self._next_fault, self._copy = self._next_fault, None, b""
        for byte in data:
            self._inbound_free = max(self._inbound_free, now) + self._byte_seconds * self.time_scale
            self._schedule(self._inbound_free, lambda byte=byte: self._firmware.receive(byte))

    def inject(self, fault: FaultKind, seconds: float) -> None:
        self._now = now = time.perf_counter()
        self.fault_log.append((now, fault))
        match fault:
            case "late":
                self._outbound_free = max(self._outbound_free, now + seconds)
            case "unsolicited":
                self._transmit(self._firmware.unsolicited)
            case "unplug":
                self.unplugged_until = now + seconds
            case "power_cycle":
                self._firmware.power_cycle()
            case "lamp_failure":
                self._firmware.fail_lamp()
            case "stall":
                if not self._firmware.stall_motor():
                    self._inbound_free = max(self._inbound_free, now + seconds)
            case _:
                self._next_fault = fault

    def send(self, data: bytes) -> None:
        if self._reply_fault == "lost":
            return
        if self._reply_fault == "doubled":
            self._copy += data
        if self._reply_fault == "split":
            self._reply_fault, middle = None, (len(data) + 1) // 2
            self._transmit(data[:middle])
            self._outbound_free += SPLIT_SECONDS
            data = data[middle:]
        self._transmit(data)

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        self._schedule(self._now + seconds * self.time_scale, action)

    def run_due(self) -> float | None:
        """Does what is due, and gives the seconds until there is more."""
        while self._events:
            if (wait := self._events[0][0] - time.perf_counter()) > 0:
                return wait
            self._now, _, action = heapq.heappop(self._events)
            action()
        return None

    def _transmit(self, data: bytes) -> None:
        packets: dict[float, bytearray] = {}
        for byte in data:
            packets.setdefault(self._next_due(), bytearray()).append(byte)
        for due, packet in packets.items():
            self._schedule(due, functools.partial(self._deliver, bytes(packet)))

    def _next_due(self) -> float:
        self._outbound_free = max(self._outbound_free, self._now) + self._byte_seconds * self.time_scale
        # A USB adapter holds the bytes that it has until its latency timer runs out.
        if self._packet_due < self._outbound_free:
            self._packet_due = self._outbound_free + self._latency_seconds * self.time_scale
        return self._packet_due

    def _schedule(self, due: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (due, next(self._order), action))
