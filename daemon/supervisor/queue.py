"""Scans that wait their turn. The queue is kept on disk, and after a restart it waits for the operator."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...protocols.base import Frozen
from ...protocols.errors import BandloomError, BusyError, InputError
from ...protocols.home import Home
from ...protocols.status import Job, QueueState
from ...store.files import write_durably
from ..messages import Task
from .jobs import Jobs

MOST_QUEUED = 1000
TICK_S = 0.05
NEVER = float("-inf")


class Entry(Frozen):
    task: Task
    started_by: str
    interval_s: float = 0.0
    """It starts no sooner than this after the entry before it did."""

    def job(self) -> Job:
        return self.task.job("queued", self.started_by)


class _Saved(Frozen):
    entries: tuple[Entry, ...] = ()


class ScanQueue:
    def __init__(self, home: Home, jobs: Jobs, start: Callable[[Task, Job, float], None]) -> None:
        self._file = home.root / "queue.json"
        self._jobs = jobs
        self._start = start
        saved = _Saved.model_validate_json(self._file.read_bytes()) if self._file.exists() else _Saved()
        # A scan whose folder exists had started when the daemon went down.
        self._entries = [entry for entry in saved.entries if not Path(entry.task.path).exists()]
        self._held = "The daemon was restarted." if self._entries else None
        self._last_start = NEVER
        self._lock = threading.RLock()
        self._closing = threading.Event()
        jobs.on_stopped_short = self.hold

    def open(self) -> None:
        threading.Thread(target=self._run, name="queue", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def __len__(self) -> int:
        return len(self._entries)

    def state(self) -> QueueState:
        with self._lock:
            return QueueState(jobs=tuple(entry.job() for entry in self._entries), held=self._held)

    def job(self, job_id: str) -> Job | None:
        return next((entry.job() for entry in list(self._entries) if entry.task.id == job_id), None)

    def add(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            if len(self._entries) + len(entries) > MOST_QUEUED:
                raise InputError(f"The queue holds at most {MOST_QUEUED} scans.")
            if not self._entries:
                self._held, self._last_start = None, NEVER
            self._save([*self._entries, *entries])

    def remove(self, job_id: str | None) -> None:
        with self._lock:
            if job_id is not None and self.job(job_id) is None:
                raise InputError(f"Scan {job_id} is not in the queue.")
            if (running := self._jobs.running) and running.id == job_id:
                raise InputError(f"Scan {job_id} has started: abort it.")
            self._save([entry for entry in self._entries if job_id not in (None, entry.task.id)])

    def hold(self, why: str) -> None:
        with self._lock:
            self._held = why if self._entries else None

    def release(self) -> bool:
        """Whether it was held."""
        with self._lock:
            was_held, self._held, self._last_start = self._held is not None, None, NEVER
            return was_held

    def _save(self, entries: list[Entry]) -> None:
        write_durably(self._file, _Saved(entries=tuple(entries)).model_dump_json().encode())
        self._entries = entries
        self._held = self._held if entries else None

    def _run(self) -> None:
        while not self._closing.wait(TICK_S):
            # Before the queue is looked at, so that any abort either holds it or cancels this start.
            now = time.perf_counter()
            if entry := self._due(now):
                self._try(entry, now)

    def _due(self, now: float) -> Entry | None:
        with self._lock:
            if self._held or not self._entries or self._jobs.running:
                return None
            return self._entries[0] if now - self._last_start >= self._entries[0].interval_s else None

    def _try(self, entry: Entry, now: float) -> None:
        try:
            self._start(entry.task, entry.task.job("preparing", entry.started_by), now)
            with self._lock:
                self._last_start = now
                self._save([each for each in self._entries if each is not entry])
        except BusyError:
            return
        except (BandloomError, OSError) as error:
            self.hold(str(error))
