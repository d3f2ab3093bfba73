"""Tells from its heartbeats whether another process is frozen, or only slow."""

import ctypes
import os
import sys
from contextlib import suppress

import psutil

HEARTBEAT_S = 0.05
# For a process that owns no device.
SLOW_HEARTBEAT_S = 0.5
# A process that is not suspended may only be short of processor time, so it is given this long.
FREEZE_TIMEOUT_S = 2.0
MISSED_BEFORE_ASKING = 3


def heartbeat() -> bytes:
    """The line that says "alive". It names the process, which on Windows may be behind a launcher."""
    return b"%d\n" % os.getpid()


class Pulse:
    """Counts missed heartbeats. They are not timed, so that a stall of the listener blames nobody."""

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

    def is_frozen(self, timeout_s: float = FREEZE_TIMEOUT_S, period_s: float = HEARTBEAT_S) -> bool:
        """Whether the process is suspended, or silent for too long. Ask once in every period."""
        self._missed += self.listening
        missed = self._missed
        return missed * period_s >= timeout_s or (missed >= MISSED_BEFORE_ASKING and self._seems_suspended())

    def _seems_suspended(self) -> bool:
        with suppress(psutil.Error, OSError):
            return self.process is not None and _is_suspended(self.process)
        return False


if sys.platform == "win32":
    THREAD_QUERY_LIMITED_INFORMATION, THREAD_SUSPEND_COUNT = 0x800, 35

    def _is_suspended(process: psutil.Process) -> bool:
        """Asks its first thread, since under Wine psutil's status is always "running"."""
        kernel, count = ctypes.windll.kernel32, ctypes.c_ulong()
        for first in process.threads()[:1]:
            thread = kernel.OpenThread(THREAD_QUERY_LIMITED_INFORMATION, False, first.id)
            ask = ctypes.windll.ntdll.NtQueryInformationThread
            ask(thread, THREAD_SUSPEND_COUNT, ctypes.byref(count), ctypes.sizeof(count), None)
            kernel.CloseHandle(thread)
        return count.value > 0

else:

    def _is_suspended(process: psutil.Process) -> bool:
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
