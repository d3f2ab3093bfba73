"""What the supervisor and acquisition say to each other."""

from typing import Literal

from ..protocols.base import FrozenModel
from ..protocols.frames import FrameHeader
from ..protocols.plan import Acquisition, Plan
from ..protocols.rig import Rig
from ..protocols.rpc.dry_run import DryRunReport
from ..protocols.rpc.status import Address, DeviceSetting, DeviceState, Job, JobState, Light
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


class ManualCommand(FrozenModel):
    """One thing that the operator does between jobs."""

    setting: DeviceSetting | None = None
    dry_run: Plan | None = None
    view: Acquisition | None = None
    """Shows this acquisition's first frame, over and over."""
    frames: int = 1
    seconds: float = 0.0
    """A view ends after this many frames, or this long."""


class Order(FrozenModel):
    do: Literal["run", "stop", "pause", "continue"]
    task: AcquisitionTask | ManualCommand | None = None
    reason: str | None = None
    """With `stop`: why the frames so far make a whole scan."""
    same_subject: bool = False
    """With `continue`: the operator vouches for it."""


class Progress(FrozenModel):
    frames_total: int
    frames_stored: int
    frames_written: int = 0
    frames_exposed: int = 0
    seconds: float = 0.0


class Report(FrozenModel):
    light: Light
    stuck: str | None = None
    """What to do about a shutter that a camera has seen open while its controller says closed."""
    ready: bool = False
    """An attempt to connect the devices has ended."""
    devices: dict[str, DeviceState] | None = None
    progress: Progress | None = None
    """The first of a task says that it passed its checks and that its folder exists."""
    ending: FinishStatus | None = None
    done: bool = False
    """What was asked by hand has been done."""
    rehearsal: DryRunReport | None = None
    snapped: FrameHeader | None = None
    """With `done`: a view's last frame, whose pixels are in the home's `last_view` file."""
    refusal: Failure | None = None
    """The task was not started, or stays paused."""
    resumed: bool = False
    """A pause is over."""
    fault: Failure | None = None
    """A device could not be connected, or has hung."""
