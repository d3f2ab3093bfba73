"""The append-only list of a scan's frames. A frame exists once its line is whole."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from ...protocols.base import FrozenModel
from ...protocols.errors import DamagedError
from ...protocols.frames import FrameHeader, Place
from ...protocols.scan import FinishStatus
from ..windows import patiently


class _Line(FrozenModel):
    frame: FrameHeader | None = None
    end: FinishStatus | None = None


class Journal:
    def __init__(self, path: Path) -> None:
        self.headers: list[FrameHeader] = []
        self.current: dict[Place, FrameHeader] = {}
        """The newest frame in each place."""
        self.ending: FinishStatus | None = None
        self._spoilt_numbers: set[int] = set()
        self._path = path
        self._bytes_read = 0
        self._lock = threading.Lock()
        self.refresh()

    @property
    def spoilt(self) -> set[Place]:
        """The place of each frame that a finish status calls spoilt, until it is retaken."""
        with self._lock:
            return {place for place, header in self.current.items() if header.number in self._spoilt_numbers}

    def refresh(self) -> None:
        """Takes in lines added since. A last line without its end was cut off, and does not count."""
        with self._lock, patiently(self._path.open, "rb") as file:
            file.seek(self._bytes_read)
            for text in file:
                if not text.endswith(b"\n"):
                    break
                self._take(text)
                self._bytes_read += len(text)

    def append(self, entries: Sequence[FrameHeader | FinishStatus]) -> None:
        """Appends entries, for the scan's one writer; returns once the lines are on the disk."""
        lines = [_Line(end=each) if isinstance(each, FinishStatus) else _Line(frame=each) for each in entries]
        text = "".join(line.model_dump_json(exclude_none=True) + "\n" for line in lines)
        self.refresh()
        with patiently(self._path.open, "r+b") as file:
            patiently(file.truncate, self._bytes_read)
            file.seek(self._bytes_read)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        self.refresh()

    def _take(self, text: bytes) -> None:
        try:
            line = _Line.model_validate_json(text)
        except ValueError:
            line = None
        if line is None or (line.frame and line.frame.number != len(self.headers)):
            raise DamagedError(
                f"{self._path} is damaged at frame {len(self.headers)}: restore it from a copy."
            )
        self.ending = line.end
        if line.end:
            self._spoilt_numbers.update(line.end.spoilt)
        if line.frame:
            self.headers.append(line.frame)
            self.current[line.frame.place] = line.frame
