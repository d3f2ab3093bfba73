"""What the supervisor and acquisition say to each other."""

from typing import Literal

from ..protocols.base import Frozen
from ..protocols.plan import Plan
from ..protocols.rig import Rig
from ..protocols.scan import Ending, Kind
from ..protocols.status import Address, DeviceState, Light
from ..protocols.wire import Failure

HEARTBEAT_S = 0.25


class Setup(Frozen):
    rig: Rig
    home: str
    address: Address


class Task(Frozen):
    """A scan or a reference to take."""

    id: str
    kind: Kind
    plan: Plan
    path: str
    subject: str = ""
    model: str | None = None


class Order(Frozen):
    do: Literal["run", "stop", "pause", "continue"]
    task: Task | None = None


class Progress(Frozen):
    frames_total: int
    frames_stored: int
    frames_exposed: int = 0
    seconds: float = 0.0


class Report(Frozen):
    """Each report is also a heartbeat."""

    light: Light
    ready: bool = False
    """An attempt to connect the devices has ended."""
    devices: dict[str, DeviceState] | None = None
    progress: Progress | None = None
    """The first of a task says that it passed its checks and that its folder exists."""
    ending: Ending | None = None
    refusal: Failure | None = None
    """The task was not started."""
    fault: Failure | None = None
    """A device could not be connected, or has hung."""


class HostSetup(Frozen):
    name: str
    address: Address


class HostReady(Frozen):
    pass
