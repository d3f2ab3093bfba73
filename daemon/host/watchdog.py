"""Notices a stage that makes no progress."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from numba.core import event

TICK_S = 0.25

Item = TypeVar("Item")


class StageWatchdog(event.Listener):
    """Taking a frame, giving an output and each pass of numba's compiler count as progress."""

    def __init__(self, timeout_s: float, on_stuck: Callable[[], None]) -> None:
        self._working = False
        self._ticks = 0
        event.register("numba:run_pass", self)
        threading.Thread(target=self._watch, args=(timeout_s, on_stuck), name="watchdog", daemon=True).start()

    def timing(self, outputs: Iterable[Item]) -> Iterator[Item]:
        """The stages have the time-out for making each of these."""
        return self._each(outputs, working=True)

    def excusing(self, frames: Iterable[Item]) -> Iterator[Item]:
        """The wait for each of these is no fault of the stages."""
        return self._each(frames, working=False)

    def on_start(self, event: event.Event) -> None:
        self._ticks = 0

    def on_end(self, event: event.Event) -> None:
        self._ticks = 0

    def _each(self, items: Iterable[Item], working: bool) -> Iterator[Item]:
        remaining = iter(items)
        while True:
            self._working, self._ticks = working, 0
            try:
                item = next(remaining)
            except StopIteration:
                return
            finally:
                self._working, self._ticks = not working, 0
            yield item

    def _watch(self, timeout_s: float, on_stuck: Callable[[], None]) -> None:
        # Counted rather than timed, so that a suspension is not held against a stage.
        while self._ticks * TICK_S <= timeout_s:
            time.sleep(TICK_S)
            self._ticks += self._working
        on_stuck()
