"""Child processes, tied to their parent by a pipe of JSON lines. When the pipe ends, the parent is gone."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..protocols.base import Frozen
from ..protocols.pipes import take_pipes

# Worker threads that spin while idle would take time from the camera's process.
QUIET_THREADS = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}


class Child:
    """The parent's end. The callbacks run on this child's own reader thread."""

    def __init__(
        self,
        module: str,
        setup: Frozen,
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
            )
        self._sending = threading.Lock()
        self._reader = threading.Thread(target=self._read, args=(on_line, on_exit), name=module, daemon=True)
        self.send(setup)
        self._reader.start()

    def send(self, message: Frozen) -> None:
        assert self._process.stdin
        # A dead child is dealt with by `on_exit`.
        with self._sending, suppress(OSError, ValueError):
            self._process.stdin.write(message.model_dump_json().encode() + b"\n")
            self._process.stdin.flush()

    def kill(self) -> None:
        self._process.kill()

    def stop(self, patience_s: float) -> None:
        """Asks it to leave, ends it if it does not, and waits for `on_exit`."""
        self._close_pipe()
        self._reader.join(patience_s)
        self.kill()
        self._reader.join()

    def _read(self, on_line: Callable[[bytes], None], on_exit: Callable[[], None]) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        on_line(line)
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
    """The child's end."""

    def __init__(self) -> None:
        self._orders, self._pipe = take_pipes()
        self._sending = threading.Lock()
        # Ctrl-C reaches every process of the terminal; the parent decides the order of leaving.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
        self.setup = self._orders.readline()

    def lines(self) -> Iterator[bytes]:
        return iter(self._orders)

    def send(self, message: Frozen) -> None:
        with self._sending, suppress(OSError):
            self._pipe.write(message.model_dump_json().encode() + b"\n")
            self._pipe.flush()

    def leave_with_parent(self) -> None:
        """For a child that takes no orders and has nothing to tidy."""

        def watch() -> None:
            self._orders.read()
            os._exit(0)

        threading.Thread(target=watch, name="parent", daemon=True).start()
