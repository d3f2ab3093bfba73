"""Work that goes on behind the page."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from ...protocols.errors import BandloomError

T = TypeVar("T")

# Long enough to reload the page.
AWAY_S = 6.0


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def explain(error: Exception) -> str:
    if isinstance(error, BandloomError | OSError):
        return str(error)
    logging.getLogger(__name__).error("The screen met a fault of its own", exc_info=error)
    return f"The screen met a fault of its own ({error!r}); see logs/screen.log in Bandloom's home."


class Attention:
    """Whether somebody is looking at something."""

    def __init__(self) -> None:
        self._seen = time.perf_counter()

    def touch(self) -> None:
        self._seen = time.perf_counter()

    @property
    def present(self) -> bool:
        return time.perf_counter() - self._seen < AWAY_S


class BackgroundTask(Generic[T]):
    """Starts `work`, which reports its progress to the task that it is given."""

    def __init__(self, label: str, work: Callable[["BackgroundTask[T]"], T]) -> None:
        self.label, self.fraction = label, 0.0
        self.running, self._cancelled = True, False
        self.result: T | None = None
        self.error: str | None = None
        in_background(lambda: self._run(work))

    def report(self, done: float, total: float, label: str) -> None:
        if self._cancelled:
            raise BandloomError("It was cancelled.")
        self.label, self.fraction = label, done / max(total, 1)

    def cancel(self) -> None:
        self._cancelled = True

    def _run(self, work: Callable[["BackgroundTask[T]"], T]) -> None:
        try:
            self.result = work(self)
        except Exception as error:
            self.error = explain(error)
        self.running = False


class LatestTask(Generic[T]):
    """Keeps one task for as long as it is asked for by the same key."""

    _kept: tuple[Hashable, BackgroundTask[T]] | None = None

    def of(self, key: Hashable, work: Callable[[], T]) -> BackgroundTask[T]:
        if self._kept is None or self._kept[0] != key:
            self._kept = key, BackgroundTask("", lambda _: work())
        return self._kept[1]
