"""Defines the supervisor's requests to acquisition, and the status messages that come back."""

from typing import Literal

from pydantic import ConfigDict

from ..protocols.base import FrozenModel
from ..protocols.plan import Acquisition, Plan
from ..protocols.rig import Rig
from ..protocols.rpc.status import Address, DeviceSetting, DeviceState, DryRunReport, Job, JobState, Light
from ..protocols.rpc.wire import Failure
from ..protocols.scan import FinishStatus, FramePlace, Kind, Region


class Setup(FrozenModel):
    rig: Rig
    home: str
    address: Address


class AcquisitionTask(FrozenModel):
    """A scan or a reference to take."""

    id: str
    kind: Kind
    plan: Plan
    path: str
    subject: str = ""
    model: str | None = None
    regions: tuple[Region, ...] = ()
    raw: bool = False
    continues: bool = False
    """The scan at `path` exists, and what it lacks is taken."""
    retake: tuple[FramePlace, ...] = ()
    """With `continues`: frames to take again."""
    follows: str | None = None
    """For a repeat: the folder of its series' last scan."""
    same_subject: bool = False
    """The operator vouches for it."""

    def job(self, state: JobState, started_by: str) -> Job:
        facts = self.model_dump(include={"id", "kind", "subject", "path"})
        return Job(**facts, state=state, started_by=started_by, retaking=bool(self.retake))


class DryRunRequest(FrozenModel):
    plan: Plan


class ViewRequest(FrozenModel):
    """Shows an acquisition's first frame: once or, as live view, over and over for so many seconds."""

    acquisition: Acquisition
    live_s: float | None = None


class Stop(FrozenModel):
    do: Literal["stop"] = "stop"
    reason: str | None = None
    """Why the frames so far make a whole scan, if they do."""


class Pause(FrozenModel):
    do: Literal["pause"] = "pause"


class Resume(FrozenModel):
    same_subject: bool
    """The operator vouches for it."""


ManualCommand = DeviceSetting | DryRunRequest | ViewRequest
Task = AcquisitionTask | ManualCommand
# No two of these, and no two kinds of news, have the same fields.
Request = Task | Stop | Pause | Resume


class Progress(FrozenModel):
    """A task's progress. The first says that it has passed its checks, and that its folder exists."""

    frames_total: int
    frames_stored: int
    frames_written: int = 0
    frames_exposed: int = 0
    seconds: float = 0.0


class Done(FrozenModel):
    """A manual command has been carried out."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    dry_run: DryRunReport | None = None
    snap: tuple[bytes, ...] = ()
    """A snapped frame, as the parts that `wire.encode` gives."""


News = Progress | FinishStatus | Done | Failure | Literal["resumed"]
"""What has become of the task. After a `Failure` it was not started, or stays paused."""


class StatusMessage(FrozenModel):
    light: Light
    stuck: str | None = None
    """What to do about a shutter that a camera has seen open while its controller says closed."""
    ready: bool = False
    """An attempt to connect the devices has ended."""
    devices: dict[str, DeviceState] | None = None
    fault: Failure | None = None
    """A device could not be connected, or has hung."""
    news: News | None = None
