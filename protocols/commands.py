"""The one table of commands. Servers, clients and the reference page all come from it."""

from typing import Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveFloat

from .base import FrozenModel, Name, UserConfig, unless_default
from .data.events import with_fixed_bands
from .data.notes import ScanNotes
from .errors import InputError
from .frames import Finding, FrameHeader, MapHeader
from .models.model import ModelHeader
from .models.model_plans import bare_bands, made_adaptive, own_plan, with_bands
from .plan import Acquisition, AddableStage, Bands, Plan
from .products import ProductHeader
from .rig import Rig
from .rpc.status import DeviceSetting, DryRunReport, Event, Job, QueueState, Status
from .rpc.wire import Failure
from .scan import FramePlace, ReferenceKind, Region, ScanDescription

R = TypeVar("R", bound=FrozenModel)

COMMANDS: dict[str, type["Command[Any]"]] = {}


class Command(UserConfig, Generic[R]):
    """Its fields are the arguments, and `R` is the result."""

    command: ClassVar[str]
    result: ClassVar[type[FrozenModel]]
    writes: ClassVar[bool]
    """Whether it changes anything. A read-only key may not send it, and a retry of it runs once."""
    gives_arrays: ClassVar[bool] = False
    for_hosts: ClassVar[bool] = False

    def __init_subclass__(
        cls, command: str = "", writes: bool = False, gives_arrays: bool = False, for_hosts: bool = False
    ) -> None:
        super().__init_subclass__()
        if command:
            cls.command, cls.writes = command, writes
            cls.gives_arrays, cls.for_hosts = gives_arrays, for_hosts
            cls.result = cls.__mro__[1].__pydantic_generic_metadata__["args"][0]  # pyright: ignore
            COMMANDS[command] = cls


class Nothing(FrozenModel):
    pass


class PlanChoice(UserConfig):
    plan: Plan | None = None
    """Left out, the model's own plan, or else the rig's default."""
    bands: Bands | None = None
    """Takes the place of the bands of the plan's first acquisition, and that one alone is taken."""
    model: str | None = Field(default=None, max_length=4096)
    """A loaded model's name, or a model file on the daemon's machine. A scan is classified with it."""
    adaptive: bool = False
    """Takes the model's most telling bands first, and stops once its map has settled."""
    stages: tuple[AddableStage, ...] = unless_default(())
    """Processing stages to run besides the rig's and the plan's."""
    pixel_size_um: PositiveFloat | None = unless_default(None)
    """Of an unbinned pixel on the subject, in this scan. Overrules the plan's and the camera's."""

    def plan_on(self, rig: Rig, header: ModelHeader | None = None) -> Plan:
        """Resolves the plan to run on this rig. `header` is that of `model`."""
        plan = self.plan or own_plan(header, rig.plan)
        if self.bands is not None:
            plan = with_bands(plan, self.bands)
        elif plan and rig.plan and rig.plan.join and (bands := bare_bands(plan)):
            plan = with_bands(rig.plan, bands)
        if plan is None and not any(map(rig.bands_of, rig.cameras)):
            raise InputError(f"Rig '{rig.name}' has no default plan: give a plan, or bands.")
        plan = plan or Plan(acquisitions=(Acquisition(),))
        plan = plan.replace(acquisitions=[with_fixed_bands(each, rig) for each in plan.acquisitions])
        if self.pixel_size_um:
            if len({each.camera for each in plan.acquisitions}) > 1:
                raise InputError("The plan uses several cameras: give each acquisition its pixel_size_um.")
            sized = [each.replace(pixel_size_um=self.pixel_size_um) for each in plan.acquisitions]
            plan = plan.replace(acquisitions=sized)
        written = self.plan or rig.plan or plan
        stages = tuple(dict.fromkeys((*written.stages, *self.stages)))
        if (written.stage_options, stages) != (plan.stage_options, plan.stages):
            plan = plan.replace(stage_options=written.stage_options, stages=stages)
        return made_adaptive(plan, header) if self.adaptive or plan.acquisitions[-1].adaptive else plan


class ScanChoice(UserConfig):
    scan: str = Field(max_length=4096)
    """A scan's id, or its folder on the daemon's machine."""


class ImageChoice(ScanChoice):
    acquisition: Name | None = None
    """Left out, the first."""


class GetStatus(Command[Status], command="status"):
    """The state of the daemon, its light and its latest job."""


class GetRig(Command[Rig], command="rig"):
    """The rig's description, with its default plan."""


class Events(FrozenModel):
    events: tuple[Event, ...]


class GetEvents(Command[Events], command="events"):
    """The last 1,000 events, from a number on: for a client that has missed some."""

    since: NonNegativeInt = 0


class SetDevice(Command[Status], DeviceSetting, command="set_device", writes=True):
    """Changes one setting of one device, and answers once the device has confirmed it."""


class ViewChoice(UserConfig):
    plan: Plan | None = None
    """Whose light path and camera settings to use. Left out, the rig's default plan."""
    acquisition: Name | None = None
    wavelength_nm: PositiveFloat | None = None
    """Left out, the acquisition's first band."""
    exposure_ms: PositiveFloat | None = None
    """Left out, as the plan says."""


class Snap(Command[FrameHeader], ViewChoice, command="snap", writes=True, gives_arrays=True):
    """Takes one frame that is not stored, with one array: its raw counts."""


class Live(Command[Status], ViewChoice, command="live", writes=True):
    """Publishes frames under `preview` until its time is up, or anything else needs the devices."""

    seconds: float = Field(60.0, gt=0, le=3600)


class StopLive(Command[Status], command="stop_live", writes=True):
    """Ends live view, and closes the light."""


class DryRun(Command[DryRunReport], PlanChoice, command="dry_run", writes=True):
    """A plan's time, disk and dose, and all that would stop it. It sets up the camera, but uses no light."""


class ScanRequest(PlanChoice):
    subject: str = Field("", max_length=200)
    regions: tuple[Region, ...] = Field((), max_length=100)
    """For a region model's verdicts."""
    out: str | None = Field(None, max_length=4096)
    """The scan's folder, which must not exist yet. Left out, one in the daemon's data folder."""
    raw: bool = False
    """Counts only, with no references and no checks of the light: for proving a rig's wiring."""


class StartScan(Command[Job], ScanRequest, command="scan", writes=True):
    """Starts a scan, and answers once it has passed every check."""


class Enqueue(Command[QueueState], ScanRequest, command="enqueue", writes=True):
    """Adds scans to the queue, and answers with those that it added."""

    repeats: int = Field(1, ge=1, le=1000)
    interval_s: NonNegativeFloat = 0.0
    """From the start of one repeat to the start of the next."""


class GetQueue(Command[QueueState], command="queue"):
    """The scans that wait their turn."""


class Dequeue(Command[QueueState], command="dequeue", writes=True):
    """Takes a waiting scan out of the queue."""

    scan: str | None = Field(max_length=100)
    """Its id; null empties the queue."""


class Pause(Command[Status], command="pause", writes=True):
    """Closes the light after the present frame and holds the scan; with none running, holds the queue."""


class Vouching(UserConfig):
    same_subject: bool = False
    """The operator's word, which counts only where the frames cannot tell, and is recorded in those added."""


class Resume(Command[Job], Vouching, command="resume", writes=True):
    """Carries on with a paused scan or a held queue, or takes the frames that a stored scan lacks."""

    scan: str | None = Field(None, max_length=4096)
    """Left out: the paused scan, else the held queue, else the latest scan."""


class RetakeFrames(Command[Job], Vouching, command="retake", writes=True):
    """Takes frames of a stored scan again, and works out its results anew. A worse frame replaces none."""

    scan: str | None = Field(None, max_length=4096)
    """Left out, the latest scan."""
    frames: tuple[FramePlace, ...] = Field((), max_length=20_000)
    """Left out, those that its quality verdict names."""


class TakeReference(Command[Job], PlanChoice, command="reference", writes=True):
    """Starts taking the reference that a plan needs. The target, or the cap, must be in place."""

    kind: ReferenceKind


class Abort(Command[Status], command="abort", writes=True):
    """Closes the light and stops whatever is running. Its frames are kept, and the queue is held."""

    scan: str | None = Field(default=None, max_length=4096)
    """Only if this job is running or queued."""
    request: str | None = Field(default=None, max_length=100)
    """Only what the request with this `id` has started, or would start."""


class GetJob(Command[Job], ScanChoice, command="job"):
    """The state of a scan or a reference."""


class Scans(FrozenModel):
    scans: tuple[Job, ...]


class GetScans(Command[Scans], command="scans"):
    """Stored scans, newest first."""

    skip: NonNegativeInt = 0
    count: int = Field(50, ge=1, le=1000)


class ScanContents(FrozenModel):
    description: ScanDescription
    frames: tuple[FrameHeader, ...]
    references: dict[str, tuple[ReferenceKind, ...]]
    """For each acquisition, the references kept with it."""


class Describe(Command[ScanContents], ScanChoice, command="describe"):
    """A scan's plan, rig and images, and the headers of its frames so far."""


class GetFrame(Command[FrameHeader], ScanChoice, command="frame", gives_arrays=True):
    """A stored frame, with one array: its raw counts."""

    number: NonNegativeInt


class GetReferenceFrame(Command[FrameHeader], ImageChoice, command="reference_frame", gives_arrays=True):
    """A frame of a reference kept with a scan, with one array. A dark's frames are offset and rate a ms."""

    kind: ReferenceKind
    index: NonNegativeInt


class Spectrum(FrozenModel):
    wavelengths_nm: tuple[float, ...] | None
    values: tuple[float | None, ...]
    """Null where there is no true value."""
    registered: bool
    """Always true: the subject's motion is allowed for, also in the bands so far of a running scan."""


class GetSpectrum(Command[Spectrum], ImageChoice, command="spectrum"):
    """The calibrated spectrum of a spot, given as the first band sees it."""

    x: NonNegativeInt
    y: NonNegativeInt
    radius: int = Field(0, ge=0, le=50)
    """The pixels this near along both axes are averaged, the same ones in every band."""


class Findings(FrozenModel):
    findings: tuple[Finding, ...]


class GetFindings(Command[Findings], ScanChoice, command="findings"):
    """All results of a scan's stages other than its products."""


class Annotate(Command[ScanNotes], ScanChoice, command="annotate", writes=True):
    """Adds a note or fields to a scan, or corrects its subject, and gives all that it has."""

    note: str | None = None
    fields: dict[str, str] = Field(default_factory=dict)
    """An empty value removes one."""
    subject: str | None = None


class ModelEntry(FrozenModel):
    name: str
    header: dict[str, JsonValue] | None = None
    problem: str | None = None


class Models(FrozenModel):
    models: tuple[ModelEntry, ...]


class LoadModel(Command[ModelEntry], command="load_model", writes=True):
    """Checks a model and keeps it under a name that scans can give. One array: the bytes of its file."""

    name: Name


class GetModels(Command[Models], command="models"):
    """The models that have been loaded."""


class GetMap(Command[MapHeader], ScanChoice, command="map", gives_arrays=True):
    """A scan's latest map, provisional or final, with two arrays: labels and probabilities."""


class Products(FrozenModel):
    products: tuple[ProductHeader, ...]


class GetProducts(Command[Products], ScanChoice, command="products"):
    """A scan's products: those that are stored, and the latest of those that are still provisional."""


class GetProduct(Command[ProductHeader], ScanChoice, command="product", gives_arrays=True):
    """The latest product of a name, with one array."""

    name: Name
    acquisition: Name | None = None
    """Needed where several have a product of that name."""
    index: NonNegativeInt | None = None
    """Only this part of its first axis."""


class GetModel(Command[Nothing], ScanChoice, command="model", gives_arrays=True):
    """The model that a scan was started with, with one array: the bytes of its file."""


class Assignment(FrozenModel):
    job: Job | None


class GetWork(Command[Assignment], command="work", for_hosts=True):
    """For stage hosts: the oldest scan that this host has not finished."""

    host: Name


class PutMap(Command[Nothing], command="put_map", writes=True, for_hosts=True):
    """For stage hosts: hands in a map, with two arrays: labels and probabilities."""

    header: MapHeader


class PutProduct(Command[Nothing], command="put_product", writes=True, for_hosts=True):
    """For stage hosts: hands in a product or a part of one, with one array."""

    header: ProductHeader


class PutFinding(Command[Nothing], command="put_finding", writes=True, for_hosts=True):
    """For stage hosts: hands in any other result."""

    finding: Finding


class FinishWork(Command[Nothing], ScanChoice, command="work_done", writes=True, for_hosts=True):
    """For stage hosts: says that a scan's results are all in, or why they are not."""

    host: Name
    failure: Failure | None = None


class Request(UserConfig):
    protocol: Literal[1] = 1
    id: str = Field("", max_length=100)
    """Comes back in the reply. A command that changes something runs once for each id."""
    command: str = Field(max_length=100)
    arguments: dict[str, Any] = Field(default_factory=dict)
    on_behalf_of: str | None = Field(None, max_length=100)
    """From the owner: carry it out with the rights of this key."""
