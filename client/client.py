"""The client that programs use."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from ..protocols import commands
from ..protocols.commands import Command, R
from ..protocols.errors import BandloomError
from ..protocols.frames import ClassMap, Frame
from ..protocols.home import Home
from ..protocols.plan import Plan
from ..protocols.scan import ReferenceKind
from ..protocols.status import Job, Status
from . import stream
from .connection import Connection
from .endpoint import Endpoint, LocalEndpoint

POLL_S = 0.025

BandsArgument = str | Iterable[float] | None


class Client:
    """Drives the daemon of `home` (by default `BANDLOOM_HOME`). Safe to share between threads."""

    def __init__(
        self, home: str | Path | None = None, *, timeout: float = 30.0, endpoint: Endpoint | None = None
    ) -> None:
        self.connection = Connection(endpoint or LocalEndpoint(Home.find(home)), timeout)

    def call(self, command: Command[R]) -> R:
        """Sends any command of `bandloom.protocols.commands`."""
        return self.connection.exchange(command)[0]

    def status(self) -> Status:
        return self.call(commands.GetStatus())

    def start_scan(
        self,
        plan: Plan | None = None,
        *,
        bands: BandsArgument = None,
        model: str | Path | None = None,
        subject: str = "",
        out: str | Path | None = None,
    ) -> Job:
        """Returns once the scan has passed every check and is running."""
        paths = {"model": _absolute(model), "out": _absolute(out)}
        return self._ask(commands.StartScan, plan=plan, bands=bands, subject=subject, **paths)

    def scan(self, plan: Plan | None = None, **arguments: Any) -> Job:
        """Scans with `start_scan`'s arguments and waits for the results. Raises unless all went well."""
        return _succeeded(self.wait(self.start_scan(plan, **arguments)))

    def start_reference(
        self, kind: ReferenceKind, plan: Plan | None = None, *, bands: BandsArgument = None
    ) -> Job:
        return self._ask(commands.TakeReference, kind=kind, plan=plan, bands=bands)

    def reference(self, kind: ReferenceKind, plan: Plan | None = None, *, bands: BandsArgument = None) -> Job:
        """Takes a reference and waits. Raises if it is not fit for use."""
        return _succeeded(self.wait(self.start_reference(kind, plan, bands=bands)))

    def abort(self) -> Status:
        return self.call(commands.Abort())

    def job(self, scan: Job | str) -> Job:
        return self.call(commands.GetJob(scan=_id(scan)))

    def wait(
        self, scan: Job | str, on_progress: Callable[[Job], None] | None = None, timeout: float | None = None
    ) -> Job:
        """Waits until the job has ended, however it ends, and its results are in."""
        started = time.monotonic()
        while True:
            job = self.job(scan)
            if on_progress:
                on_progress(job)
            if job.finished:
                return job
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"Job {job.id} is still {job.state} after {timeout:g} s.")
            time.sleep(POLL_S)

    def describe(self, scan: Job | str) -> commands.ScanContents:
        return self.call(commands.Describe(scan=_id(scan)))

    def frame(self, scan: Job | str, number: int) -> Frame:
        header, (pixels,) = self.connection.exchange(commands.GetFrame(scan=_id(scan), number=number))
        return Frame(header, pixels)

    def reference_frame(self, scan: Job | str, acquisition: str, kind: ReferenceKind, index: int) -> Frame:
        command = commands.GetReferenceFrame(scan=_id(scan), acquisition=acquisition, kind=kind, index=index)
        header, (pixels,) = self.connection.exchange(command)
        return Frame(header, pixels)

    def frames(self, scan: Job | str, start: int = 0) -> Iterator[Frame]:
        """Every raw frame of a scan once and in order, whether it is waiting, running or over."""
        return stream.follow(self.connection, _id(scan), start)

    def map(self, scan: Job | str) -> ClassMap:
        """The latest map; its header says whether it is provisional."""
        header, (labels, probabilities) = self.connection.exchange(commands.GetMap(scan=_id(scan)))
        return ClassMap(header, labels, probabilities)

    def subscribe(self, *topics: str) -> stream.Subscription:
        return stream.Subscription(self.connection.endpoint, topics)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, kind: type[Command[R]], /, **arguments: Any) -> R:
        return self.call(kind.parse(arguments, kind.command))


def _id(scan: Job | str) -> str:
    return scan.id if isinstance(scan, Job) else scan


def _absolute(path: str | Path | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


def _succeeded(job: Job) -> Job:
    if job.state != "complete" or job.error:
        raise BandloomError(job.error or f"Job {job.id} was {job.state}.")
    return job
