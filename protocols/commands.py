"""The one table of commands. Servers, clients and the reference page all come from it."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field, NonNegativeInt

from .base import Frozen, Name, Written
from .errors import InputError
from .frames import Finding, FrameHeader, MapHeader
from .plan import Bands, Plan
from .rig import Rig
from .scan import ReferenceKind, ScanDescription
from .status import Job, Status
from .wire import Failure

R = TypeVar("R", bound=Frozen)

COMMANDS: dict[str, type["Command[Any]"]] = {}


class Command(Written, Generic[R]):
    """Its fields are the arguments, and `R` is the result."""

    command: ClassVar[str]
    result: ClassVar[type[Frozen]]
    writes: ClassVar[bool]
    """Whether it changes anything. A read-only key may not send it, and a retry of it runs once."""

    def __init_subclass__(cls, command: str = "", writes: bool = False, **others: Any) -> None:
        super().__init_subclass__(**others)
        if command:
            cls.command, cls.writes = command, writes
            cls.result = cls.__mro__[1].__pydantic_generic_metadata__["args"][0]  # pyright: ignore
            COMMANDS[command] = cls


class Nothing(Frozen):
    pass


class PlanChoice(Written):
    plan: Plan | None = None
    """Left out, the rig's default plan."""
    bands: Bands | None = None
    """Takes the place of the bands of the plan's first acquisition, and that one alone is taken."""

    def plan_on(self, rig: Rig) -> Plan:
        plan = self.plan or rig.plan
        if self.bands is not None:
            first = plan.acquisitions[0].model_dump() if plan else {}
            return Plan.parse({"acquisitions": [{**first, "bands": self.bands}]}, "bands")
        if plan is None:
            raise InputError(f"Rig '{rig.name}' has no default plan: give a plan, or bands.")
        return plan


class ScanChoice(Written):
    scan: str = Field(max_length=4096)
    """A scan's id, or its folder on the daemon's machine."""


class ImageChoice(ScanChoice):
    acquisition: Name | None = None
    """Left out, the first."""


class GetStatus(Command[Status], command="status"):
    """The state of the daemon, its light and its latest job."""


class StartScan(Command[Job], PlanChoice, command="scan", writes=True):
    """Starts a scan, and answers once it has passed every check."""

    model: str | None = Field(None, max_length=4096)
    """A model file on the daemon's machine, to classify with as the frames arrive."""
    subject: str = Field("", max_length=200)
    out: str | None = Field(None, max_length=4096)
    """The scan's folder, which must not exist yet. Left out, one in the daemon's data folder."""


class TakeReference(Command[Job], PlanChoice, command="reference", writes=True):
    """Starts taking the reference that a plan needs. The target, or the cap, must be in place."""

    kind: ReferenceKind


class Abort(Command[Status], command="abort", writes=True):
    """Closes the light and stops the running job. Its frames are kept."""


class GetJob(Command[Job], ScanChoice, command="job"):
    """The state of a scan or a reference."""


class ScanContents(Frozen):
    description: ScanDescription
    frames: tuple[FrameHeader, ...]
    references: dict[str, tuple[ReferenceKind, ...]]
    """For each acquisition, the references kept with it."""


class Describe(Command[ScanContents], ScanChoice, command="describe"):
    """A scan's plan, rig and images, and the headers of its frames so far."""


class GetFrame(Command[FrameHeader], ScanChoice, command="frame"):
    """A stored frame, with one array: its raw counts."""

    number: NonNegativeInt


class GetReferenceFrame(Command[FrameHeader], ImageChoice, command="reference_frame"):
    """A frame of a reference kept with a scan, with one array. A dark's frames are offset and rate a ms."""

    kind: ReferenceKind
    index: NonNegativeInt


class GetMap(Command[MapHeader], ScanChoice, command="map"):
    """A scan's latest map, provisional or final, with two arrays: labels and probabilities."""


class GetModel(Command[Nothing], ScanChoice, command="model"):
    """The model that a scan was started with, with one array: the bytes of its file."""


class Assignment(Frozen):
    job: Job | None


class GetWork(Command[Assignment], command="work", writes=False):
    """For stage hosts: the oldest scan that this host has not finished."""

    host: Name


class PutMap(Command[Nothing], command="put_map", writes=True):
    """For stage hosts: hands in a map, with two arrays: labels and probabilities."""

    header: MapHeader


class PutFinding(Command[Nothing], command="put_finding", writes=True):
    """For stage hosts: hands in any other result."""

    finding: Finding


class FinishWork(Command[Nothing], ScanChoice, command="work_done", writes=True):
    """For stage hosts: says that a scan's results are all in, or why they are not."""

    host: Name
    failure: Failure | None = None


class Request(Written):
    protocol: Literal[1] = 1
    id: str = Field("", max_length=100)
    """Comes back in the reply. A command that changes something runs once for each id."""
    command: str = Field(max_length=100)
    arguments: dict[str, Any] = Field(default_factory=dict)
