"""Gives acquisition one thing to do at a time, and follows what becomes of it."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from ...protocols.errors import BandloomError, BusyError
from ...protocols.rpc.status import Job
from ...protocols.rpc.wire import Failure
from ...protocols.scan import FinishStatus
from ...store.scan import ScanWriter
from .. import messages
from ..messages import AcquisitionTask, Done, ManualCommand, News, Progress, Setup
from .broadcast import Broadcast
from .jobs import Jobs
from .watchdog import Watchdog

END_VIEW_S = 15.0
REMEMBERED_WITHDRAWALS = 256


class Dispatcher:
    """Sends requests, each `asked` at a `time.perf_counter()`. An abort cancels those on their way too."""

    def __init__(self, setup: Setup, jobs: Jobs, broadcast: Broadcast) -> None:
        self.watchdog = Watchdog(setup, broadcast, self)
        self._jobs = jobs
        self._broadcast = broadcast
        self._heard = self.watchdog.heard
        self._answer: Future[Done] = Future()
        self._manual: ManualCommand | None = None
        self._resuming: Future[None] | None = None
        self._before: Job | None = None
        """Of a scan that is being continued."""
        self._aborted_at = float("-inf")
        self._request = ""
        """The id of the request that last set the devices going."""
        self._withdrawn: deque[str] = deque(maxlen=REMEMBERED_WITHDRAWALS)

    @property
    def busy(self) -> bool:
        return bool(self._jobs.running or self._manual)

    @property
    def viewing(self) -> bool:
        return isinstance(self._manual, messages.ViewRequest) and self._manual.live_s is not None

    def run(
        self, task: AcquisitionTask, job: Job, asked: float, before: Job | None = None, request: str = ""
    ) -> None:
        """Starts a task. Returns once it has passed its checks, and raises if it has not."""
        with self._claim(asked, request):
            self._jobs.admit(job)
            self._before = before
            answer = self._start(task)
        answer.result()

    def run_manual(self, task: ManualCommand, asked: float, request: str = "") -> Done:
        """Runs a manual command. Returns once it is done or, for live view, once it shows its first frame."""
        with self._claim(asked, request):
            self._manual = task
            answer = self._start(task)
        return answer.result()

    def end_view(self) -> None:
        with self._heard:
            view = self._manual
            if self.viewing:
                self.watchdog.send(messages.Stop())
                self._heard.wait_for(lambda: self._manual is not view, END_VIEW_S)

    def pause(self) -> None:
        with self._heard:
            job = self._controlled()
            self.watchdog.send(messages.Pause())
            self._jobs.update(job.id, state="paused")

    def resume(self, same_subject: bool, request: str) -> None:
        """Resumes a paused scan.

        Returns once the subject is recognised. If it is not, this raises and the scan stays paused.
        """
        with self._heard:
            if self._controlled().state != "paused":
                return
            if request in self._withdrawn:
                raise BandloomError("It was aborted.")
            self._request = request
            answer = self._resuming = Future()
            self.watchdog.send(messages.Resume(same_subject=same_subject))
        answer.result()

    def stop_early(self, job_id: str, reason: str) -> None:
        """Ends a scan that has all that it needs."""
        with self._heard:
            if (job := self._jobs.running) and job.id == job_id and not self.watchdog.stop_asked:
                self.watchdog.send(messages.Stop(reason=reason))

    def abort(self) -> None:
        with self._heard:
            self._aborted_at = time.perf_counter()
            self.watchdog.stop()

    def withdraw(self, request: str) -> bool:
        """Keeps a request from starting anything. Gives whether it has the devices already."""
        with self._heard:
            self._withdrawn.append(request)
            return self.busy and request == self._request

    def on_news(self, news: News) -> None:
        if isinstance(news, Failure):
            self._fail(news.error())
        elif job := self._jobs.running:
            self._follow(job, news)
        elif isinstance(news, Done):
            self._manual = None
        if isinstance(news, Done | Progress) and not self._answer.done():
            self._answer.set_result(news if isinstance(news, Done) else Done())

    def on_death(self, error: BandloomError) -> None:
        if (job := self._jobs.running) and job.state != "preparing":
            self._end_orphan(job, error)
        self._fail(error)

    @contextmanager
    def _claim(self, asked: float, request: str) -> Iterator[None]:
        """Reserves the devices. Live view gives way to anything else."""
        self.watchdog.ready.wait()
        with self._heard:
            # The bench screen makes dry runs by itself, which must not turn another client away.
            self._heard.wait_for(lambda: not isinstance(self._manual, messages.DryRunRequest), END_VIEW_S)
            self.end_view()
            if asked < self._aborted_at or request in self._withdrawn:
                raise BandloomError("It was aborted.")
            if job := self._jobs.running:
                raise BusyError(f"The rig is busy with {job.kind} {job.id}: wait for it, or abort it.")
            if self._manual:
                raise BusyError("The rig is busy with another command: try again.")
            self.watchdog.check_alive()
            self._request = request
            yield

    def _controlled(self) -> Job:
        self._heard.wait_for(lambda: self._resuming is None, END_VIEW_S)
        job = self._jobs.running
        if job is None or job.state == "preparing" or self._resuming:
            raise BusyError("No scan is taking frames just now.")
        return job

    def _settle_pause(self, refusal: BandloomError | None = None) -> None:
        answer, self._resuming = self._resuming, None
        if answer and refusal:
            answer.set_exception(refusal)
        elif answer:
            answer.set_result(None)

    def _start(self, task: messages.Task) -> Future[Done]:
        self._answer = Future()
        self.watchdog.send(task)
        return self._answer

    def _follow(self, job: Job, news: News) -> None:
        if isinstance(news, Progress):
            if job.state == "preparing":
                self._jobs.on_started(job)
            self._jobs.update(
                job.id, state="scanning" if job.state == "preparing" else job.state, **dict(news)
            )
            return
        if isinstance(news, FinishStatus):
            self._jobs.end(job.id, news)
        else:
            self._jobs.update(job.id, state="scanning")
        self._settle_pause()

    def _fail(self, error: BandloomError) -> None:
        """Tells whoever waits: for a job to start, for a pause to end, or for a manual command."""
        if (job := self._jobs.running) and job.state == "preparing":
            refused = {"state": "failed", "error": str(error), "path": None}
            self._jobs.update(job.id, **dict(self._before or refused))
        manual, self._manual = self._manual, None
        self._settle_pause(error)
        if not self._answer.done():
            self._answer.set_exception(error)
        elif manual:
            self._broadcast.event("fault", text=f"Live view ended: {error}")

    def _end_orphan(self, job: Job, error: BandloomError) -> None:
        state = "aborted" if self.watchdog.stop_asked else "failed"
        ending = FinishStatus(
            state=state, reason=str(error), frames_exposed=job.frames_exposed, seconds=job.seconds
        )
        with suppress(BandloomError, OSError):
            writer = ScanWriter(job.path or "")
            written = len(writer.journal.headers)
            self._jobs.update(job.id, frames_stored=len(writer.journal.current), frames_written=written)
            if writer.journal.ending is None:
                writer.end(ending)
            elif not self._before or written > self._before.frames_written:  # Or it is an older ending.
                ending = writer.journal.ending
        self._jobs.end(job.id, ending)
