"""The client that programs use."""

import hashlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack, cast

from ..protocols import commands
from ..protocols.commands import Command, R
from ..protocols.errors import BandloomError, NoDaemonError
from ..protocols.frames import ClassMap, Finding, Frame, FrameHeader
from ..protocols.plan import Plan
from ..protocols.products import Product, ProductHeader
from ..protocols.rig import Rig
from ..protocols.rpc.status import DryRunReport, Event, Job, QueueState, Status
from ..protocols.scan import FramePlace, ReferenceKind, Region
from . import stream
from .connection import Connection
from .endpoint import Endpoint, LocalEndpoint, find_endpoint

POLL_S = 0.025
MOVES_DEVICES = (
    commands.StartScan,
    commands.TakeReference,
    commands.Resume,
    commands.RetakeFrames,
    commands.Snap,
    commands.Live,
    commands.SetDevice,
)

BandsArgument = str | Iterable[float] | None


class PlanArguments(TypedDict, total=False):
    bands: BandsArgument
    model: str | Path | None
    adaptive: bool
    stages: Iterable[str]


class ScanArguments(PlanArguments, total=False):
    subject: str
    raw: bool
    pixel_size_um: float | None
    regions: Iterable[Region]
    out: str | Path | None


class View(TypedDict, total=False):
    plan: Plan | None
    acquisition: str | None
    exposure_ms: float | None


class Client:
    """Drives the daemon of `home` (by default `BANDLOOM_HOME`). Safe to share between threads."""

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        address: str | None = None,
        key: str | Path | None = None,
        timeout: float = 60.0,
        endpoint: Endpoint | None = None,
    ) -> None:
        """Finds the daemon.

        For a daemon on another machine, give its `HOST:PORT` as `address`, and a `key` file.
        """
        self.connection = Connection(endpoint or find_endpoint(home, address, key), timeout)
        self._started: set[str] = set()

    def call(self, command: Command[R]) -> R:
        """Sends any command of `bandloom.protocols.commands`."""
        return self._exchange(command)[0]

    def status(self) -> Status:
        return self.call(commands.GetStatus())

    def wait_until_ready(self, seconds: float = 60) -> Status:
        """Waits for a daemon that has just been started, and may not be listening yet."""
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            with suppress(NoDaemonError):
                if (status := self.status()).state != "starting":
                    return status
            time.sleep(0.1)
        if (status := self.status()).state == "starting":
            raise NoDaemonError(f"The daemon is still starting after {seconds:g} s.")
        return status

    def rig(self) -> Rig:
        return self.call(commands.GetRig())

    def set_device(self, device: str, setting: str, value: bool | float | str = True) -> Status:
        return self._ask(commands.SetDevice, device=device, setting=setting, value=value)

    def snap(self, wavelength_nm: float | None = None, **view: Unpack[View]) -> Frame:
        return self._frame(commands.Snap.parse({"wavelength_nm": wavelength_nm, **view}, "snap"))

    def live(self, wavelength_nm: float | None = None, seconds: float = 60, **view: Unpack[View]) -> Status:
        """Starts live view, whose frames come to `subscribe("preview")`."""
        return self._ask(commands.Live, wavelength_nm=wavelength_nm, seconds=seconds, **view)

    def stop_live(self) -> Status:
        return self.call(commands.StopLive())

    def dry_run(self, plan: Plan | None = None, **choice: Unpack[PlanArguments]) -> DryRunReport:
        return self._ask(commands.DryRun, plan=plan, **self._with_paths(choice))

    def start_scan(self, plan: Plan | None = None, **request: Unpack[ScanArguments]) -> Job:
        """Starts a scan, and returns once it has passed every check and is running."""
        return self._ask(commands.StartScan, plan=plan, **self._with_paths(request))

    def enqueue(
        self,
        plan: Plan | None = None,
        *,
        repeats: int = 1,
        interval_s: float = 0,
        **request: Unpack[ScanArguments],
    ) -> QueueState:
        arguments = self._with_paths(request)
        return self._ask(commands.Enqueue, plan=plan, repeats=repeats, interval_s=interval_s, **arguments)

    def queue(self) -> QueueState:
        return self.call(commands.GetQueue())

    def dequeue(self, scan: Job | str | None) -> QueueState:
        """Removes a scan from the queue. None empties the queue."""
        return self.call(commands.Dequeue(scan=None if scan is None else _id(scan)))

    def pause(self) -> Status:
        return self.call(commands.Pause())

    def resume(self, scan: Job | str | None = None, *, same_subject: bool = False) -> Job:
        """Resumes a paused scan or a held queue, or finishes a scan that was cut off.

        Raises `SubjectError` unless the same subject is in view; `same_subject` vouches for that.
        """
        return self._ask(commands.Resume, scan=scan and _id(scan), same_subject=same_subject)

    def retake(
        self, scan: Job | str | None = None, frames: Iterable[FramePlace] = (), *, same_subject: bool = False
    ) -> Job:
        """Takes bad frames of a scan again. The job's `error` says why, if any frame was left as it was."""
        return self._ask(
            commands.RetakeFrames, scan=scan and _id(scan), frames=tuple(frames), same_subject=same_subject
        )

    def load_model(self, path: str | Path, name: str | None = None) -> commands.ModelEntry:
        """Sends a model file to the daemon. Scans can then name it."""
        import numpy as np

        command = commands.LoadModel.parse({"name": name or Path(path).name}, "model")
        return self.connection.exchange(command, [np.fromfile(path, np.uint8)])[0]

    def models(self) -> tuple[commands.ModelEntry, ...]:
        return self.call(commands.GetModels()).models

    def scan(self, plan: Plan | None = None, **arguments: Unpack[ScanArguments]) -> Job:
        """Scans with `start_scan`'s arguments and waits for the results. Raises unless all went well."""
        return _succeeded(self.wait(self.start_scan(plan, **arguments)))

    def start_reference(
        self, kind: ReferenceKind, plan: Plan | None = None, **choice: Unpack[PlanArguments]
    ) -> Job:
        return self._ask(commands.TakeReference, kind=kind, plan=plan, **self._with_paths(choice))

    def reference(
        self, kind: ReferenceKind, plan: Plan | None = None, **choice: Unpack[PlanArguments]
    ) -> Job:
        """Takes a reference and waits. Raises if it is not fit for use."""
        return _succeeded(self.wait(self.start_reference(kind, plan, **choice)))

    def abort(self) -> Status:
        return self.call(commands.Abort())

    def job(self, scan: Job | str) -> Job:
        return self.call(commands.GetJob(scan=_id(scan)))

    def wait(
        self, scan: Job | str, on_progress: Callable[[Job], None] | None = None, timeout: float | None = None
    ) -> Job:
        """Waits until the job has ended, however it ends, and its results are in.

        Ctrl-C aborts a job that this client started.
        """
        own = _id(scan) in self._started
        with self._aborting_if_interrupted(commands.Abort(scan=_id(scan))) if own else nullcontext():
            started = time.perf_counter()
            while True:
                job = self.job(scan)
                if on_progress:
                    on_progress(job)
                if job.finished:
                    return job
                if timeout is not None and time.perf_counter() - started > timeout:
                    raise TimeoutError(f"Job {job.id} is still {job.state} after {timeout:g} s.")
                time.sleep(POLL_S)

    def describe(self, scan: Job | str) -> commands.ScanContents:
        return self.call(commands.Describe(scan=_id(scan)))

    def scans(self, skip: int = 0, count: int = 50) -> tuple[Job, ...]:
        """Stored scans, newest first."""
        return self._ask(commands.GetScans, skip=skip, count=count).scans

    def frame(self, scan: Job | str, number: int) -> Frame:
        return self._frame(commands.GetFrame(scan=_id(scan), number=number))

    def reference_frame(self, scan: Job | str, acquisition: str, kind: ReferenceKind, index: int) -> Frame:
        return self._frame(
            commands.GetReferenceFrame(scan=_id(scan), acquisition=acquisition, kind=kind, index=index)
        )

    def spectrum(
        self, scan: Job | str, x: int, y: int, radius: int = 0, acquisition: str | None = None
    ) -> commands.Spectrum:
        return self._ask(
            commands.GetSpectrum, scan=_id(scan), x=x, y=y, radius=radius, acquisition=acquisition
        )

    def findings(self, scan: Job | str) -> tuple[Finding, ...]:
        return self.call(commands.GetFindings(scan=_id(scan))).findings

    def events(self, since: int | None = None) -> Iterator[Event]:
        """Every event once and in order, from that number or from now on."""
        return stream.follow_events(self.connection, since)

    def frames(self, scan: Job | str, start: int = 0) -> Iterator[Frame]:
        """Every raw frame of a scan once and in order, whether it is waiting, running or over."""
        return stream.follow(self.connection, _id(scan), start)

    def map(self, scan: Job | str) -> ClassMap:
        """The latest map; its header says whether it is provisional."""
        header, (labels, probabilities) = self.connection.exchange(commands.GetMap(scan=_id(scan)))
        return ClassMap(header, labels, probabilities)

    def products(self, scan: Job | str) -> tuple[ProductHeader, ...]:
        """Lists a scan's products, provisional ones too."""
        return self.call(commands.GetProducts(scan=_id(scan))).products

    def product(
        self, scan: Job | str, name: str, acquisition: str | None = None, index: int | None = None
    ) -> Product:
        """Fetches the latest product of that name or, with `index`, that part of its first axis."""
        choice = {"scan": _id(scan), "name": name, "acquisition": acquisition, "index": index}
        header, (values,) = self.connection.exchange(commands.GetProduct.parse(choice, "product"))
        return Product(header, values)

    def subscribe(self, *topics: str) -> stream.Subscription:
        return stream.Subscription(self.connection, topics)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _exchange(self, command: Command[R]) -> tuple[R, list[Any]]:
        if not isinstance(command, MOVES_DEVICES):
            return self.connection.exchange(command)
        request = uuid.uuid4().hex
        with self._aborting_if_interrupted(commands.Abort(request=request)):
            result, arrays = self.connection.exchange(cast(Command[Any], command), request_id=request)
            if isinstance(result, Job):
                self._started.add(result.id)
            return cast(R, result), arrays

    @contextmanager
    def _aborting_if_interrupted(self, abort: commands.Abort) -> Iterator[None]:
        """Aborts on Ctrl-C or exit, so that nobody walks away from an open light."""
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            with suppress(BandloomError):
                self.call(abort)
            raise

    def _frame(self, command: Command[FrameHeader]) -> Frame:
        header, (pixels,) = self._exchange(command)
        return Frame(header, pixels)

    def _with_paths(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Makes a request's paths usable by the daemon.

        A local daemon gets whole paths. A remote one gets the model itself, where it is a file here.
        """
        local = isinstance(self.connection.endpoint, LocalEndpoint)
        model, out = request.get("model"), request.get("out")
        if model and Path(model).is_file():
            digest = "" if local else hashlib.sha256(Path(model).read_bytes()).hexdigest()[:16]
            model = Path(model).absolute() if local else self.load_model(model, f"{digest}.model").name
        out = Path(out).absolute() if out and local else out
        paths = {"model": model and str(model), "out": out and str(out)}
        return {name: paths.get(name, value) for name, value in request.items()}

    def _ask(self, kind: type[Command[R]], /, **arguments: Any) -> R:
        return self.call(kind.parse(arguments, kind.command))


def _id(scan: Job | str) -> str:
    return scan.id if isinstance(scan, Job) else scan


def _succeeded(job: Job) -> Job:
    if job.state != "complete" or job.error:
        raise BandloomError(job.error or f"Job {job.id} was {job.state}.")
    return job
