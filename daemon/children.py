"""Child processes, tied to their parent by a pipe of JSON lines. When the pipe ends, the parent is gone."""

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
from .heartbeat import SLOW_HEARTBEAT_S, Pulse, heartbeat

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
        """For a child that takes no orders and has nothing to tidy."""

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
