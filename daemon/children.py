"""Runs child processes, tied to their parent by a pipe of JSON lines, and hears their heartbeats.

When the pipe ends, the parent is gone.
"""

import ctypes
import logging
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from ..protocols.base import FrozenModel
from ..protocols.rpc.pipes import take_pipes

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


# Worker threads that spin while idle would take time from the camera's process.
QUIET_THREADS = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
# Gives a child on Windows a hidden console of its own.
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
# A killed process is waited for this long: a vendor's driver can keep it from ending.
EXIT_S = 2.0


class Child:
    """The parent's end. The callbacks run on this child's own reader thread.

    The child is out of the terminal's reach, so that it can still act when the parent is ended or suspended.
    """

    def __init__(
        self,
        module: str,
        setup: FrozenModel,
        log: Path,
        on_line: Callable[[bytes], None],
        on_exit: Callable[[], None],
    ) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**QUIET_THREADS, **os.environ},
                start_new_session=True,
                creationflags=NO_WINDOW,
            )
        self.pulse = Pulse()
        self.pulse.hear(b"%d" % self._process.pid)
        self._sending = threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(on_line, on_exit), name=module, daemon=True)
        self.send(setup)
        self._reader.start()

    def send(self, message: FrozenModel) -> None:
        self._write(_line(message))

    def kill(self) -> None:
        with suppress(psutil.Error, OSError):
            if behind_launcher := self.pulse.process:
                behind_launcher.kill()
        self._process.kill()

    def stop(self, patience_s: float) -> None:
        """Asks it to leave, ends it if it does not, and waits for `on_exit`."""
        self._close_pipe()
        self._reader.join(patience_s)
        self.kill()
        self._reader.join()
        # Behind a launcher, the real process holds its log until it has gone too.
        if (real := self.pulse.process) and real.pid != self._process.pid:
            with suppress(psutil.Error, OSError):
                real.wait(EXIT_S)

    def _write(self, line: bytes) -> None:
        assert self._process.stdin
        # A dead child is dealt with by `on_exit`.
        with self._sending, suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _read(self, on_line: Callable[[bytes], None], on_exit: Callable[[], None]) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as lines:
                for line in lines:
                    if self.pulse.hear(line):
                        self._write(heartbeat())
                    elif line.endswith(b"\n"):
                        self.pulse.listening = False
                        on_line(line)
                        self.pulse.listening = True
        except Exception:
            logging.getLogger(__name__).exception("A message from %s could not be handled", self._reader.name)
        self.kill()
        self._process.wait()
        self._close_pipe()
        on_exit()

    def _close_pipe(self) -> None:
        assert self._process.stdin
        with self._sending, suppress(OSError):
            self._process.stdin.close()


class Parent:
    """The child's end. Sending never waits, so a frozen parent holds up no thread."""

    def __init__(self) -> None:
        self._orders, self._pipe = take_pipes()
        self._outbox: queue.SimpleQueue[bytes | threading.Event] = queue.SimpleQueue()
        self.pulse = Pulse()
        """The parent answers each heartbeat with its own."""
        # The parent decides the order of leaving.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
        self.setup = self._orders.readline()
        threading.Thread(target=self._write, name="outbox", daemon=True).start()
        self.beat()

    def lines(self) -> Iterator[bytes]:
        return (line for line in self._orders if not self.pulse.hear(line) and line.endswith(b"\n"))

    def send(self, message: FrozenModel) -> None:
        self._outbox.put(_line(message))

    def beat(self) -> None:
        if self._outbox.empty():
            self._outbox.put(heartbeat())

    def flush(self, seconds: float) -> None:
        """Waits until all that was sent is in the pipe."""
        written = threading.Event()
        self._outbox.put(written)
        written.wait(seconds)

    def leave_with_parent(self) -> None:
        """Sends heartbeats in the background, and ends this process when the parent goes.

        It is for a child that takes no requests and has nothing to tidy.
        """

        def watch() -> None:
            for _ in self.lines():
                pass
            os._exit(0)

        def keep_beating() -> None:
            while True:
                time.sleep(SLOW_HEARTBEAT_S)
                self.beat()

        threading.Thread(target=watch, name="parent", daemon=True).start()
        threading.Thread(target=keep_beating, name="heartbeat", daemon=True).start()

    def _write(self) -> None:
        while True:
            item = self._outbox.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            with suppress(OSError):
                self._pipe.write(item)
                self._pipe.flush()


def _line(message: FrozenModel) -> bytes:
    return message.model_dump_json().encode() + b"\n"
