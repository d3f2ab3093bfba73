"""Tells from its heartbeats whether another process is frozen, or only slow."""

import os
from contextlib import suppress

import psutil

HEARTBEAT_S = 0.05
# For a process that owns no device.
SLOW_HEARTBEAT_S = 0.5
# A process that is not suspended may only be short of processor time, so it is given this long.
PATIENCE_S = 2.0
MISSED_BEFORE_ASKING = 3


def heartbeat() -> bytes:
    """The line that says "alive". It names the process, which on Windows may be behind a launcher."""
    return b"%d\n" % os.getpid()


class Pulse:
    """Missed heartbeats are counted rather than timed, so that a stall of the listener blames nobody."""

    def __init__(self) -> None:
        self.process: psutil.Process | None = None
        self.listening = True
        """False while the listener is too busy to hear."""
        self._missed = 0

    def hear(self, line: bytes) -> bool:
        """Notes a sign of life, and gives whether the line was only a heartbeat."""
        self._missed = 0
        is_heartbeat = line.strip().isdigit()
        if is_heartbeat and not (self.process and self.process.pid == int(line)):
            with suppress(psutil.Error, OSError):
                self.process = psutil.Process(int(line))
        return is_heartbeat

    def is_frozen(self, patience_s: float = PATIENCE_S, period_s: float = HEARTBEAT_S) -> bool:
        """Whether the process is suspended, or silent for too long. Ask once in every period."""
        self._missed += self.listening
        missed = self._missed
        return missed * period_s >= patience_s or (missed >= MISSED_BEFORE_ASKING and self._is_suspended())

    def _is_suspended(self) -> bool:
        with suppress(psutil.Error, OSError):
            if self.process:
                return self.process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
        return False
