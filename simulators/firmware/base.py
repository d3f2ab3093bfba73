"""What every simulated device has: a line, a queue of commands, and a memory of what it did."""

import bisect
import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, Protocol, TypeVar

INPUT_BUFFER_BYTES = 256

Event = TypeVar("Event")

# A running command: it yields each wait, in seconds.
Command = Iterator[float]


class Line(Protocol):
    """A port, as its device sees it."""

    time_scale: float

    def send(self, data: bytes) -> None: ...

    def later(self, seconds: float, action: Callable[[], None]) -> None:
        """Runs `action` after `seconds` of the device's time, which the port scales."""
        ...


class Firmware(ABC):
    """Takes bytes one at a time, and runs commands in order, each to completion."""

    line: Line
    unsolicited = b"?\r\n"
    """What it sends unasked, when that fault strikes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._typed = bytearray()
        self._commands: deque[Command] = deque()

    def attach(self, line: Line) -> None:
        self.line = line

    @abstractmethod
    def receive(self, byte: int) -> None: ...

    def power_cycle(self) -> None:
        self._typed.clear()
        self.abort()

    def stall_motor(self) -> bool:
        """Jams the running or the next move. False for a device that has no such motor."""
        return False

    def fail_lamp(self) -> None:  # noqa: B027
        """Makes the lamp fail. Does nothing to a device without a lamp."""

    @property
    def busy(self) -> bool:
        return bool(self._commands)

    def enqueue(self, command: Command) -> None:
        self._commands.append(command)
        if len(self._commands) == 1:
            self._advance(command)

    def abort(self) -> None:
        self._commands.clear()

    def _advance(self, command: Command) -> None:
        if not self._commands or self._commands[0] is not command:
            return
        while self._commands:
            running = self._commands[0]
            if (wait := next(running, None)) is not None:
                self.line.later(wait, lambda running=running: self._advance(running))
                return
            self._commands.popleft()


class TextFirmware(Firmware):
    """Takes lines of text, without echo."""

    terminators = b"\r"

    def receive(self, byte: int) -> None:
        if byte in self.terminators:
            text = self._typed.decode("latin-1").strip()
            self._typed.clear()
            self.enqueue(self._run(text))
        elif len(self._typed) < INPUT_BUFFER_BYTES:
            self._typed.append(byte)

    @abstractmethod
    def _run(self, text: str) -> Command: ...


class History(Generic[Event]):
    """States by the `time.perf_counter()` at which each began. One thread records; any may ask."""

    def __init__(self, first: Event) -> None:
        self._entries = [(-math.inf, first)]

    def record(self, time: float, state: Event) -> None:
        self._entries.append((max(time, self._entries[-1][0]), state))

    @property
    def latest(self) -> Event:
        return self._entries[-1][1]

    def at(self, time: float) -> Event:
        return self._entries[self._position(time)][1]

    def during(self, start: float, end: float) -> list[tuple[float, float, Event]]:
        """Cuts an interval into pieces (from, to, state) over which the state held."""
        entries = self._entries[self._position(start) : self._position(end) + 1]
        edges = [start, *(time for time, _ in entries[1:]), end]
        return [(edges[count], edges[count + 1], state) for count, (_, state) in enumerate(entries)]

    def _position(self, time: float) -> int:
        return bisect.bisect_right(self._entries, time, key=lambda entry: entry[0]) - 1
