"""Child processes that own no device: each is simply started again when it dies or freezes."""

import math
import threading
from collections.abc import Callable
from pathlib import Path

from ...protocols.base import FrozenModel
from ...protocols.errors import BandloomError
from ...protocols.rpc.children import Greeting
from ..children import Child
from ..heartbeat import SLOW_HEARTBEAT_S

RESTART_PAUSE_S = 0.5
# A long call into a library can hold up the heartbeat.
FREEZE_TIMEOUT_S = 60.0


class ChildProcess:
    """Its first line says that it is ready."""

    def __init__(
        self,
        module: str,
        setup: FrozenModel,
        log: Path,
        on_death: Callable[[], None] = lambda: None,
        timeout_s: float = FREEZE_TIMEOUT_S,
    ) -> None:
        self._greeting: Greeting | None = None
        self._setup = setup
        self._module, self._log, self._on_death = module, log, on_death
        self._answered = threading.Event()
        self._closing = threading.Event()
        self._spawning = threading.Lock()
        self._started = False
        self._child = self._spawn()
        threading.Thread(target=self._watch, args=(timeout_s,), name="watchdog", daemon=True).start()

    @property
    def url(self) -> str | None:
        return self._greeting and self._greeting.url

    def wait_until_ready(self) -> None:
        self._answered.wait()
        if self._greeting is None:
            lines = self._log.read_text(errors="replace").splitlines() or ["no message"]
            raise BandloomError(f"{self._log.stem} could not start ({lines[-1]}); see {self._log}.")

    def close(self) -> None:
        with self._spawning:
            self._closing.set()
        self._child.stop(0)

    def _spawn(self) -> Child:
        self._started = False
        return Child(self._module, self._setup, self._log, self._on_line, self._on_exit)

    def _watch(self, timeout_s: float) -> None:
        while not self._closing.wait(SLOW_HEARTBEAT_S):
            child = self._child
            if child.pulse.is_frozen(timeout_s if self._started else math.inf, SLOW_HEARTBEAT_S):
                child.kill()

    def _on_line(self, line: bytes) -> None:
        self._started = True
        self._greeting = Greeting.model_validate_json(line)
        self._answered.set()

    def _on_exit(self) -> None:
        self._answered.set()
        if self._closing.wait(RESTART_PAUSE_S):
            return
        self._on_death()
        with self._spawning:
            if not self._closing.is_set():
                self._child = self._spawn()
