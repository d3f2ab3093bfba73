"""Gives acquisition one thing to do at a time, and follows what becomes of it."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from ...protocols.errors import BandloomError, BusyError
from ...protocols.scan import Ending
from ...protocols.status import Job
from ...store.scan import ScanWriter
from ..messages import ByHand, Order, Report, Setup, Task
from .broadcast import Broadcast
from .jobs import Jobs
from .keeper import Keeper

END_VIEW_S = 15.0


class Orders:
    """`asked` is the `time.perf_counter()` of a request. An abort also cancels those still on their way."""

    def __init__(self, setup: Setup, jobs: Jobs, broadcast: Broadcast) -> None:
        self.keeper = Keeper(setup, broadcast, self)
        self._jobs = jobs
        self._broadcast = broadcast
        self._heard = self.keeper.heard
        self._answer: Future[Report] = Future()
        self._by_hand: ByHand | None = None
        self._stored_before: int | None = None
        """For a scan that is being continued."""
        self._aborted_at = float("-inf")

    @property
    def busy(self) -> bool:
        return bool(self._jobs.running or self._by_hand)

    @property
    def viewing(self) -> bool:
        by_hand = self._by_hand
        return by_hand is not None and by_hand.frames > 1

    def run(self, task: Task, job: Job, asked: float) -> None:
        """Returns once the task has passed its checks, and raises if it has not."""
        with self._claim(asked):
            self._jobs.admit(job)
            self._stored_before = job.frames_stored if task.continues else None
            answer = self._order(task)
        answer.result()

    def by_hand(self, task: ByHand, asked: float) -> Report:
        """Returns once it is done or, for live view, once it shows its first frame."""
        with self._claim(asked):
            self._by_hand = task
            answer = self._order(task)
        return answer.result()

    def end_view(self) -> None:
        with self._heard:
            view = self._by_hand
            if self.viewing:
                self.keeper.send(Order(do="stop"))
                self._heard.wait_for(lambda: self._by_hand is not view, END_VIEW_S)

    def pause(self, paused: bool) -> None:
        with self._heard:
            job = self._jobs.running
            if job is None or job.state == "preparing":
                raise BusyError("No scan is taking frames just now.")
            self.keeper.send(Order(do="pause" if paused else "continue"))
            self._jobs.update(job.id, state="paused" if paused else "scanning")

    def stop_early(self, job_id: str, reason: str) -> None:
        """The scan has all that it needs."""
        with self._heard:
            if (job := self._jobs.running) and job.id == job_id and not self.keeper.stop_asked:
                self.keeper.send(Order(do="stop", reason=reason))

    def abort(self) -> None:
        with self._heard:
            self._aborted_at = time.perf_counter()
            self.keeper.stop()

    def on_report(self, report: Report) -> None:
        if job := self._jobs.running:
            self._follow(job, report)
        elif self._by_hand:
            self._follow_by_hand(report)

    def on_death(self, error: BandloomError) -> None:
        if (job := self._jobs.running) and job.state == "preparing":
            self._refuse(job, error)
        elif job:
            self._end_orphan(job, error)
        elif self._by_hand:
            self._fail_by_hand(error)

    @contextmanager
    def _claim(self, asked: float) -> Iterator[None]:
        """Live view gives way to anything else."""
        self.keeper.ready.wait()
        with self._heard:
            # The bench screen makes dry runs by itself, which must not turn another client away.
            self._heard.wait_for(lambda: not (self._by_hand and self._by_hand.rehearse), END_VIEW_S)
            self.end_view()
            if asked < self._aborted_at:
                raise BandloomError("It was aborted.")
            if job := self._jobs.running:
                raise BusyError(f"The rig is busy with {job.kind} {job.id}: wait for it, or abort it.")
            if self._by_hand:
                raise BusyError("The rig is busy with another command: try again.")
            self.keeper.check_alive()
            yield

    def _order(self, task: Task | ByHand) -> Future[Report]:
        self._answer = Future()
        self.keeper.send(Order(do="run", task=task))
        return self._answer

    def _follow(self, job: Job, report: Report) -> None:
        if report.refusal:
            self._refuse(job, report.refusal.error())
        if report.progress:
            state = "scanning" if job.state == "preparing" else job.state
            self._jobs.update(job.id, state=state, **dict(report.progress))
            if not self._answer.done():
                self._answer.set_result(report)
        if report.ending:
            self._jobs.end(job.id, report.ending)

    def _follow_by_hand(self, report: Report) -> None:
        if report.refusal:
            self._fail_by_hand(report.refusal.error())
        elif report.done or (report.progress and self.viewing):
            self._by_hand = None if report.done else self._by_hand
            if not self._answer.done():
                self._answer.set_result(report)

    def _fail_by_hand(self, error: BandloomError) -> None:
        self._by_hand = None
        if self._answer.done():
            self._broadcast.event("fault", text=f"Live view ended: {error}")
        else:
            self._answer.set_exception(error)

    def _refuse(self, job: Job, error: BandloomError) -> None:
        self._jobs.update(job.id, state="failed", error=str(error), path=None)
        if self._stored_before is not None:
            self._jobs.forget(job.id)
        self._answer.set_exception(error)

    def _end_orphan(self, job: Job, error: BandloomError) -> None:
        state = "aborted" if self.keeper.stop_asked else "failed"
        ending = Ending(
            state=state, reason=str(error), frames_exposed=job.frames_exposed, seconds=job.seconds
        )
        with suppress(BandloomError, OSError):
            writer = ScanWriter(job.path or "")
            stored = len(writer.journal.headers)
            self._jobs.update(job.id, frames_stored=stored)
            if writer.journal.ending is None:
                writer.end(ending)
            elif stored != self._stored_before:  # Or the ending is that of an earlier sitting.
                ending = writer.journal.ending
        self._jobs.end(job.id, ending)
