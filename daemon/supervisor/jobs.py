"""The state of recent jobs, and what each stage host still owes them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from ...protocols.errors import BusyError
from ...protocols.products import Product
from ...protocols.rpc.status import Job
from ...protocols.scan import FinishStatus
from .broadcast import Broadcast

# Older jobs are read back from their folders.
KEPT_JOBS = 64
SETTLE_S = 20.0


class Jobs:
    def __init__(self, broadcast: Broadcast, hosts: Iterable[str]) -> None:
        self._broadcast = broadcast
        self._hosts = frozenset(hosts)
        self._jobs: OrderedDict[str, Job] = OrderedDict()
        self._owed: dict[str, set[str]] = {}
        self.changed = threading.Condition()
        self.latest: Job | None = None
        self.products: dict[tuple[str, str | None, str], Product] = {}
        """The latest by scan, acquisition and name, until the next job. Replaced whole, never changed."""
        self.on_stopped_short: Callable[[str], None] = lambda why: None
        """Told before anybody else can see that the devices are free."""
        self.on_started: Callable[[Job], None] = lambda job: None
        """Told when a job has passed its checks."""

    @property
    def running(self) -> Job | None:
        """The job that has the devices."""
        job = self.latest
        return job if job and job.acquiring else None

    def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def admit(self, job: Job) -> None:
        with self.changed:
            self.latest = self._jobs[job.id] = job = job.replace(started=job.started or datetime.now(UTC))
            self._jobs.move_to_end(job.id)
            self.products = {}
            self._broadcast.event("job", job=job)
            done = [each for each in self._jobs.values() if each.finished and each.id not in self._owed]
            for old in done[:-KEPT_JOBS]:
                del self._jobs[old.id]

    def update(self, job_id: str, **changes: Any) -> None:
        with self.changed:
            if (before := self._jobs.get(job_id)) is None:
                return
            job = self._jobs[job_id] = before.model_copy(update=changes)
            if self.latest and self.latest.id == job_id:
                self.latest = job
            if before.state == "preparing" and job.state == "scanning" and job.kind == "scan":
                self._owed[job_id] = set(self._hosts)
            if job.state != before.state:
                self._broadcast.event("job", job=job)
            self.changed.notify_all()

    def end(self, job_id: str, ending: FinishStatus) -> None:
        """Ends a job's acquisition. A whole scan is `processing` until every host has finished it."""
        if ending.declined:
            self.update(job_id, error=ending.declined)
        if ending.state != "complete":
            self.on_stopped_short(f"Job {job_id} {'failed' if ending.state == 'failed' else 'was aborted'}.")
        with self.changed:
            if ending.state == "failed":
                error = " ".join(filter(None, (ending.reason, ending.declined)))
                self.update(job_id, state="failed", error=error)
            elif ending.state == "complete" and self._owed.get(job_id):
                self.update(job_id, state="processing", reason=ending.reason)
            else:
                self.update(job_id, state=ending.state, reason=ending.reason)

    def process_again(self, job: Job) -> Job:
        with self.changed:
            self._jobs[job.id] = job
            self._owed[job.id] = set(self._hosts)
            self.update(job.id, state="processing", error=None)
            return self._jobs[job.id]

    def wait_until_settled(self, job_id: str) -> None:
        """Waits until no host is working on a scan that has ended."""
        with self.changed:
            if (running := self.running) and running.id == job_id:
                raise BusyError(f"Scan {job_id} is still running.")
            if not self.changed.wait_for(lambda: job_id not in self._owed, SETTLE_S):
                raise BusyError(f"The stages are still working on scan {job_id}: try again.")

    def work_for(self, host: str) -> Job | None:
        with self.changed:
            owed = (job_id for job_id, hosts in self._owed.items() if host in hosts)
            return self._jobs.get(next(owed, ""))

    def work_done(self, host: str, job_id: str, error: str | None) -> None:
        with self.changed:
            if host not in self._owed.get(job_id, ()):
                return
            self._owed[job_id].discard(host)
            job = self._jobs.get(job_id)
            if job and error and not job.error:
                self.update(job_id, error=error)
            if not self._owed[job_id]:
                del self._owed[job_id]
                if job and job.state == "processing":
                    self.update(job_id, state="complete")
            self.changed.notify_all()
