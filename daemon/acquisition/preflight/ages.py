"""Ages that hold when the wall clock is set, also across a restart of the daemon.

They rest on the computer's uptime, which goes on during sleep, as a lamp does.
"""

import platform
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from ....protocols.scan import Uptime


def _uptime_s() -> float:
    if sys.platform == "win32":
        return time.perf_counter()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


_BOOTED_AT = time.time() - _uptime_s()


def steady_time() -> float:
    """Seconds since 1970 by the wall clock as it stood when this process began. It never steps."""
    return _BOOTED_AT + _uptime_s()


def uptime_at(steady: float) -> Uptime:
    """Gives the uptime to store beside a wall time."""
    return Uptime(boot=_boot(), seconds=steady - _BOOTED_AT)


def recall(wall: float, uptime: Uptime | None) -> float | None:
    """Gives a stored moment's steady time; None if the clock was set back past it since another boot."""
    if uptime and uptime.boot == _boot():
        return _BOOTED_AT + uptime.seconds
    now, wall_now = steady_time(), time.time()
    if wall > max(now, wall_now):
        return None
    # The greatest age that any of the clocks gives.
    by_wall = wall - max(wall_now - now, 0)
    return min(by_wall, _BOOTED_AT + uptime.seconds) if uptime else by_wall


@cache
def _boot() -> str:
    """Identifies this boot or, failing that, this process, which can only make things seem older."""
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            import winreg

            path = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
                count = winreg.QueryValueEx(key, "BootId")[0]
            return uuid.uuid5(uuid.NAMESPACE_DNS, f"{count}.{platform.node()}").hex
        if sys.platform == "darwin":
            return str(psutil.Process(1).create_time())
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return uuid.uuid4().hex
