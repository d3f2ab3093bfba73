"""Defines what a daemon says about itself, its jobs and a dry run, and how it sets up its children."""

from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from ..base import FrozenModel, Name, UserConfig
from ..data.quality import Quality
from ..rig import HostSpec
from ..scan import Kind, ReferenceKind

Light = Literal["open", "closed", "unknown"]
JobState = Literal["queued", "preparing", "scanning", "paused", "processing", "complete", "aborted", "failed"]
Span = tuple[float, float]
"""Least and most; the same where every exposure is known."""


class Job(FrozenModel):
    """A scan or a reference, from its request to its results."""

    id: str
    kind: Kind = "scan"
    state: JobState
    subject: str = ""
    started_by: str | None = None
    """`owner`, or the name of a key."""
    retaking: bool = False
    path: str | None = None
    """The scan's folder on the daemon's machine, once it exists."""
    started: AwareDatetime | None = None
    """By the wall clock. For the order of scans, ask `scans`."""
    frames_total: int = 0
    frames_stored: int = 0
    """The bands or lines that it holds; one that was retaken counts once."""
    frames_written: int = 0
    """With those that retakes have replaced: the frames' numbers run up to this."""
    frames_exposed: int = 0
    seconds: float = 0.0
    """Spent acquiring."""
    error: str | None = None
    """Why it failed or, for a complete scan, why a stage gave no result or a retake changed nothing."""
    reason: str | None = None
    """Why it stopped early, if it did so without failing."""
    quality: Quality | None = None
    has_map: bool = False
    """Whether its final map is ready."""

    @property
    def acquiring(self) -> bool:
        """Whether more frames may come."""
        return self.state in ("queued", "preparing", "scanning", "paused")

    @property
    def finished(self) -> bool:
        return not self.acquiring and self.state != "processing"


class QueueState(FrozenModel):
    jobs: tuple[Job, ...]
    held: str | None
    """Why the queue waits for `resume`, if it does."""


class DeviceSetting(UserConfig):
    device: Name
    setting: str = Field(max_length=100)
    """Such as a lamp's `on`, a filter's `wavelength_nm` or a stage's `home`."""
    value: bool | float | str = True


class DeviceState(FrozenModel):
    kind: str
    identity: str = ""
    readings: dict[str, JsonValue] = Field(default_factory=dict)
    """What the device last reported, such as its range, temperature or hours."""


class Status(FrozenModel):
    state: Literal["starting", "idle", "scanning", "paused", "live", "fault"]
    frames_stored: int
    """Of the running or the last job."""
    light: Light
    """`unknown` until the shutters have confirmed their state."""
    rig: str
    job: Job | None = None
    """The running or the last job."""
    queued: int = 0
    devices: dict[str, DeviceState] = Field(default_factory=dict)
    fault: str | None = None
    url: str | None = None
    """The bench screen, ready to open."""
    http: str | None = None
    """The base address of the HTTP commands."""


class Event(FrozenModel):
    number: int
    """Counts from 0 at the daemon's start, without gaps."""
    time: float
    kind: Literal["job", "light", "fault", "ready", "map", "finding"]
    job: Job | None = None
    text: str | None = None


class Address(FrozenModel):
    """Where a running daemon listens, and the secret of this run."""

    commands: str
    stream: str
    inlet: str
    """Where acquisition and stage hosts hand in what goes out on the stream."""
    secret: str = Field(repr=False)


class ReferenceFit(FrozenModel):
    acquisition: str
    kind: ReferenceKind
    reference: str | None
    """The id of the reference that a scan would use."""
    problem: str | None = None
    """Why none fits."""


class DryRunReport(FrozenModel):
    frames: int
    seconds: Span
    disk_bytes: int
    dose_j_cm2: Span | None
    """None where the rig file lacks a lamp's irradiance."""
    references: tuple[ReferenceFit, ...]
    problems: tuple[str, ...]
    """All that would stop the scan from starting now."""


class HostSetup(FrozenModel):
    name: str
    hosts: dict[str, HostSpec]
    address: Address


class Tls(FrozenModel):
    certificate: str
    key: str


class WebSetup(FrozenModel):
    """For the HTTP server and for the bench screen."""

    home: str
    address: Address
    port: int = 0
    """On loopback; 0 is any free one."""
    listen: tuple[str, int] | None = None
    """A further address and port, for holders of keys."""
    tls: Tls | None = None


class Greeting(FrozenModel):
    """A helper's first line, once it is ready."""

    url: str | None = None
