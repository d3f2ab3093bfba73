"""Scans that wait their turn. The queue is kept on disk, and after a restart it waits for the operator."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...protocols.base import FrozenModel
from ...protocols.errors import BandloomError, BusyError, DamagedError, InputError
from ...protocols.home import Home
from ...protocols.rpc.status import Job, QueueState
from ...store.files import write_durably
from ..messages import AcquisitionTask
from .catalogue import ScanCatalogue
from .jobs import Jobs

MOST_QUEUED = 1000
TICK_S = 0.05
NEVER = float("-inf")


class Entry(FrozenModel):
    task: AcquisitionTask
    started_by: str
    interval_s: float = 0.0
    """It starts no sooner than this after the entry before it did."""
    series: str | None = None
    """What the repeats of one request share."""

    def job(self) -> Job:
        return self.task.job("queued", self.started_by)


class _Saved(FrozenModel):
    entries: tuple[Entry, ...] = ()


class ScanQueue:
    def __init__(
        self,
        home: Home,
        jobs: Jobs,
        catalogue: ScanCatalogue,
        start: Callable[[AcquisitionTask, Job, float], None],
    ) -> None:
        self._file = home.root / "queue.json"
        self._jobs = jobs
        self._start = start
        self._catalogue = catalogue
        self._damage: str | None = None
        saved = self._load()
        # A scan whose folder exists had started when the daemon went down.
        self._entries = list(saved.entries)
        for entry in saved.entries:
            if Path(entry.task.path).exists():
                self._entries = self._after(entry)
        self._overtaken: dict[str, str] = {}
        """By id: what else has been under the lens since that scan was queued."""
        self._refusal: BandloomError | None = None
        self._held = "The daemon was restarted." if self._entries else None
        self._last_start = NEVER
        self._lock = threading.RLock()
        self._closing = threading.Event()
        jobs.on_stopped_short, jobs.on_started = self.hold, self._note_in_view

    def open(self) -> None:
        threading.Thread(target=self._run, name="queue", daemon=True).start()

    def close(self) -> None:
        self._closing.set()

    def __len__(self) -> int:
        return len(self._entries)

    def state(self) -> QueueState:
        with self._lock:
            return QueueState(jobs=tuple(map(Entry.job, self._entries)), held=self._held or self._damage)

    def job(self, job_id: str) -> Job | None:
        return next((entry.job() for entry in list(self._entries) if entry.task.id == job_id), None)

    def add(self, entries: Sequence[Entry]) -> None:
        with self._lock:
            if len(self._entries) + len(entries) > MOST_QUEUED:
                raise InputError(f"The queue holds at most {MOST_QUEUED} scans.")
            if not self._entries:
                self._held, self._last_start = None, NEVER
            self._save([*self._entries, *entries])
            if running := self._jobs.running:
                self._note_in_view(running)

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

    def release(self, same_subject: bool = False) -> Job | None:
        """Releases the queue and, if it was held, gives the next scan.

        Where that scan's turn is now, this raises if it is refused.
        """
        with self._lock:
            was_held, self._held, self._refusal, self._last_start = self._held, None, None, NEVER
            if not (was_held and self._entries):
                return None
            first = self._entries[0]
            self._overtaken.clear()
            if running := self._jobs.running:
                self._note_in_view(running)
            if same_subject:
                self._save(self._in_series(first, self._entries, same_subject=True))
        while self.job(first.task.id) and not self._held and not self._closing.wait(TICK_S):
            if (running := self._jobs.running) and running.id != first.task.id:
                break
        if (refusal := self._refusal) and self.job(first.task.id):
            raise refusal
        return self._jobs.get(first.task.id) or first.job()

    def _note_in_view(self, job: Job) -> None:
        what = f"scan {job.id} of '{job.subject}'" if job.kind == "scan" else f"a {job.kind} reference"
        with self._lock:
            for entry in self._entries:
                if job.kind != "scan" or job.subject != entry.task.subject:
                    self._overtaken[entry.task.id] = what

    def _after(self, started: Entry) -> list[Entry]:
        """Gives the entries left once one has started. Its repeats will be compared with it."""
        left = [each for each in self._entries if each.task.id != started.task.id]
        return self._in_series(started, left, follows=started.task.path)

    @staticmethod
    def _in_series(member: Entry, entries: list[Entry], **changes: object) -> list[Entry]:
        return [
            each.model_copy(update={"task": each.task.model_copy(update=changes)})
            if member.series and each.series == member.series
            else each
            for each in entries
        ]

    def _load(self) -> _Saved:
        try:
            return _Saved.model_validate_json(self._file.read_bytes()) if self._file.exists() else _Saved()
        except ValueError:
            aside = self._file.replace(self._file.with_name(f"queue-damaged-{self._catalogue.new_id()}.json"))
            self._damage = (
                f"{self._file} was damaged, and is set aside as {aside.name}: queue its scans again."
            )
            logging.getLogger(__name__).warning(self._damage)
            return _Saved()
        except OSError as error:
            raise DamagedError(f"{self._file} cannot be read ({error.strerror}): move it away.") from None

    def _save(self, entries: list[Entry]) -> None:
        write_durably(self._file, _Saved(entries=tuple(entries)).model_dump_json().encode())
        self._entries, self._damage = entries, None
        self._held = self._held if entries else None

    def _run(self) -> None:
        while not self._closing.wait(TICK_S):
            # Before the queue is looked at, so that any abort either holds it or cancels this start.
            now = time.perf_counter()
            if entry := self._due(now):
                self._try(entry, now)

    def _due(self, now: float) -> Entry | None:
        with self._lock:
            if not self._entries or self._jobs.running:
                return None
            task = self._entries[0].task
            if what := self._overtaken.pop(task.id, None):
                why = f"There was {what} in between: put '{task.subject}' in place first."
                self._held = f"{self._held} {why}" if self._held else why
            if self._held:
                return None
            return self._entries[0] if now - self._last_start >= self._entries[0].interval_s else None

    def _try(self, entry: Entry, now: float) -> None:
        try:
            self._catalogue.note_turn(entry.task.id)
            self._start(entry.task, entry.task.job("preparing", entry.started_by), now)
            with self._lock:
                self._last_start = now
                self._save(self._after(entry))
        except BusyError:
            return
        except (BandloomError, OSError) as error:
            self._refusal = error if isinstance(error, BandloomError) else BandloomError(str(error))
            self.hold(str(error))
