"""Keeps the computer awake, and tells whether it has slept all the same."""

import ctypes
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

ES_CONTINUOUS, ES_SYSTEM_REQUIRED = 0x80000000, 0x1
# Each holds for as long as its command runs, and `cat` ends with this process.
INHIBITORS = {
    "darwin": ["caffeinate", "-i", "cat"],
    "linux": ["systemd-inhibit", "--what=idle:sleep", "--who=Bandloom", "--why=The rig is in use", "cat"],
}


@contextmanager
def staying_awake() -> Iterator[None]:
    """Keeps the computer awake. Where the system refuses, the job still runs."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            require = ctypes.windll.kernel32.SetThreadExecutionState
            require(ctypes.c_uint(ES_CONTINUOUS | ES_SYSTEM_REQUIRED))
            stack.callback(require, ctypes.c_uint(ES_CONTINUOUS))
        elif command := INHIBITORS.get(sys.platform):
            with suppress(OSError):
                inhibitor = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
                stack.callback(stack.enter_context(inhibitor).kill)
        yield


def seconds_asleep() -> float:
    """Grows by the length of each sleep: a clock that counts sleep, less one that does not."""
    # The middle of three, since a stall between reading the two clocks would look like a sleep.
    return sorted(_clock_difference() for _ in range(3))[1]


def _clock_difference() -> float:
    if sys.platform == "win32":
        awake = ctypes.c_ulonglong()
        ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(awake))
        return time.perf_counter() - awake.value / 1e7
    counting = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
    return time.clock_gettime(counting) - time.perf_counter()
