"""The timing and the faults of a serial line, whatever carries its bytes."""

import functools
import heapq
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from ..faults import FaultKind, FaultSchedule
from .base import Firmware

BITS_PER_BYTE = 10  # 8N1
# Longer than the silence that a driver takes for a quiet line.
SPLIT_SECONDS = 0.04


class Wire(ABC):
    """Carries bytes to and from a device in order, however late. Private methods need the firmware's lock."""

    def __init__(self, firmware: Firmware, baud: int, latency_ms: float, time_scale: float) -> None:
        self.time_scale = time_scale
        """Multiplies every delay of the line and the device that starts from now on; 0 removes them."""
        self.fault_log: list[tuple[float, FaultKind]] = []
        """Each fault so far, with its `time.perf_counter()`."""
        self._faults, self._requests = FaultSchedule(), 0
        self._unplugged_until = 0.0
        self._firmware = firmware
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

    @property
    def faults(self) -> FaultSchedule:
        """The fault schedule. May be replaced at any time, which restarts the count of requests."""
        return self._faults

    @faults.setter
    def faults(self, schedule: FaultSchedule) -> None:
        with self._firmware.lock:
            self._faults, self._requests = schedule, 0

    @property
    def _unplugged(self) -> bool:
        return time.perf_counter() < self._unplugged_until

    @abstractmethod
    def _deliver(self, data: bytes) -> None:
        """Hands bytes to the host. Those that nobody reads are lost, as on a wire."""

    def _from_host(self, data: bytes) -> None:
        self._run_due()
        self._now = now = time.perf_counter()
        if fault := self.faults.fault(self._requests):
            self._strike(fault, self.faults.seconds)
        self._requests += 1
        if self._unplugged:
            return
        # A copy comes at the worst time: just where the next reply is expected.
        self._transmit(self._copy)
        self._reply_fault, self._next_fault, self._copy = self._next_fault, None, b""
        for byte in data:
            self._inbound_free = max(self._inbound_free, now) + self._byte_seconds * self.time_scale
            self._schedule(self._inbound_free, lambda byte=byte: self._firmware.receive(byte))

    def _strike(self, fault: FaultKind, seconds: float) -> None:
        self._now = now = time.perf_counter()
        self.fault_log.append((now, fault))
        match fault:
            case "late":
                self._outbound_free = max(self._outbound_free, now + seconds)
            case "unsolicited":
                self._transmit(self._firmware.unsolicited)
            case "unplug":
                self._unplugged_until = now + seconds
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

    def _run_due(self) -> float | None:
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
