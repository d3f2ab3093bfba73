"""Stores each frame and only then announces it, off the camera's thread."""

import queue
import threading
from collections.abc import Callable
from typing import Self

from ....protocols.frames import Frame
from ....store.scan import ScanWriter
from ..safety.shutters import LightCutError

# Rides out a slow write; a disk that stays slow holds the scan back rather than filling memory.
QUEUED_FRAMES = 8


class Recorder:
    def __init__(self, writer: ScanWriter, announce: Callable[[Frame], None]) -> None:
        self._writer = writer
        self._announce = announce
        self._frames: queue.Queue[tuple[Frame, Callable[[], None]] | None] = queue.Queue(QUEUED_FRAMES)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)

    def add(self, frame: Frame, confirm: Callable[[], None]) -> None:
        """Queues a frame. `confirm` raises if it must not be stored after all."""
        if self._failure:
            raise self._failure
        self._frames.put((frame, confirm))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Stores the frames that were taken, however the scan ends."""
        self._frames.put(None)
        self._thread.join()
        if self._failure and kind in (None, LightCutError):
            raise self._failure

    def _work(self) -> None:
        while entry := self._frames.get():
            frame, confirm = entry
            if self._failure is None:
                try:
                    confirm()
                    self._announce(self._writer.add(frame))
                except Exception as error:
                    self._failure = error
