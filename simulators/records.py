"""What a bench is told, and what it tells."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator, model_validator

from ..protocols.base import FrozenModel, UserConfig
from ..protocols.frames import Affine
from ..protocols.rig import Rig
from ..protocols.scan import Target
from . import faults

Side = Annotated[int, Field(ge=16, le=4096)]
RigName = Literal["lctf", "dual-lctf", "pushbroom", "widefield", "wheel", "led"]

FrameFault = Literal[
    "hung_camera", "dropped_frame", "repeated_frame", "camera_reset", "lost_pulse", "doubled_pulse"
]
CameraFault = Literal["nonlinear_camera", "stale_settings", "late_exposure", "failed_cooler"]
DeviceFault = Literal["slow_filter", "stuck_shutter", "lost_steps"]
LightFault = Literal["room_light", "lamp_change", "shadow", "passing_shadow", "distance"]
FaultKind = Literal[FrameFault, CameraFault, DeviceFault, LightFault, faults.FaultKind, "schedule"]

SENSOR_SHAPES: dict[RigName, tuple[int, int]] = {
    "lctf": (1040, 1392),
    "dual-lctf": (768, 1024),
    "pushbroom": (1000, 1000),
    "widefield": (1040, 1392),
    "wheel": (1040, 1392),
    "led": (1040, 1392),
}


class Fault(UserConfig):
    kind: FaultKind
    device: str | None = None
    """Its name in the rig. Left out, the first that can have this fault."""
    after: NonNegativeInt = 0
    """The frames that the bench exposes first."""
    count: PositiveInt | None = None
    """How many frames it strikes. Left out, one; or with a rate below 1, any number."""
    rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The chance that it strikes each frame, or each request on a serial line."""
    seed: NonNegativeInt = 0
    amount: NonNegativeFloat | None = None
    """How bad it is, in the kind's own unit."""
    ramp: PositiveInt = 1
    """Over how many frames a change of light comes on."""
    schedule: faults.FaultSchedule | None = None
    """A serial line's whole schedule, for the kind `schedule`."""

    @model_validator(mode="after")
    def _schedule_goes_with_its_kind(self) -> Self:
        if (self.kind == "schedule") != (self.schedule is not None):
            raise ValueError("give a schedule with the kind 'schedule', and with no other")
        return self

    @model_validator(mode="after")
    def _amount_suits_its_kind(self) -> Self:
        if self.kind.endswith("shadow") and (self.amount or 0) > 1:
            raise ValueError("a shadow's amount is the share of the light that it takes, at most 1")
        if self.kind == "distance" and self.amount is not None and not 0.5 <= self.amount <= 2:
            raise ValueError("a distance's amount is 0.5 to 2 times that of the white")
        return self


class BenchConfig(FrozenModel):
    rig: RigName | Rig = "lctf"
    """A simulated rig's name, or any rig, which may be given as the path of its file."""
    seed: NonNegativeInt = 0
    """Changes the motion and the noise, and nothing else."""
    subject: NonNegativeInt = 0
    """Which phantom."""
    varied: bool = False
    """On a rig that images skin: subjects of any skin tone and severity, with benign look-alikes."""
    scene: str | None = None
    """The path of a cube to replay in place of the phantom; the sensor then takes its size."""
    shape: tuple[Side, Side] | None = None
    """The first sensor's rows and columns. Left out, those of the paper's camera."""
    time_scale: NonNegativeFloat = 1.0
    """Multiplies every delay. Pixels and motion stay those of unscaled time."""
    moving: bool = True
    deformation_px: NonNegativeFloat = 0.0
    """The furthest that a smooth change of shape, with each breath, takes any point of the subject."""
    readout_ms: NonNegativeFloat = 50.0
    settle_ms: NonNegativeFloat = 50.0
    """A VariSpec's; the Kurios takes five times as long."""
    early_snap: bool | None = None
    """A snap returns when the exposure ends, not when the readout does. Left out, each camera's habit."""
    snap_latency_ms: NonNegativeFloat = 0.0
    """An exposure starts this late, so an early snap returns this long before it ends."""
    stale_frames: Annotated[int, Field(ge=0, le=3)] = 0
    """A new exposure or gain applies this many frames late, while the camera already reports it."""
    triggered: bool = False
    """Each camera's exposure output is wired to its filter's trigger input, and its snap blocks."""
    stage: Literal["zaber", "optosigma"] = "zaber"
    baud: PositiveInt = 115200
    latency_ms: NonNegativeFloat = 0.0
    """What a USB serial adapter adds to each reply."""
    bit_depth: Literal[12, 16] = 12
    """Of the 1.4 megapixel CCDs."""
    clip_fraction: Annotated[float, Field(ge=0.1, le=1)] | None = None
    """The part of full scale at which sensors clip. Left out, 0.87 for the EMCCD and 1 for the others."""
    room_light: NonNegativeFloat = 0.0
    """1 is a lit room."""
    faults: tuple[Fault, ...] = ()

    @field_validator("rig", mode="before")
    @classmethod
    def _read_rig_file(cls, rig: Any) -> Any:
        if not isinstance(rig, str | Path) or rig in get_args(RigName):
            return rig
        if not Path(rig).is_file():
            raise ValueError(f"'{rig}' is no rig file, and none of {', '.join(get_args(RigName))}")
        from ..store.settings import read_rig

        return read_rig(rig)

    @property
    def name(self) -> str:
        return self.rig if isinstance(self.rig, str) else self.rig.name

    @property
    def sensor_shape(self) -> tuple[int, int]:
        return self.shape or SENSOR_SHAPES[self.rig if isinstance(self.rig, str) else "lctf"]


class PathState(FrozenModel):
    """What the lamps, wheels, filter and stage did during an exposure."""

    wavelength_nm: float | None
    """What the tunable filter was driven to as the exposure began, or a wheel's or an LED's band."""
    wavelengths_nm: tuple[tuple[float, float], ...]
    """Each wavelength that the filter passed, with its share of the exposure."""
    settled: bool
    """From start to end, the filter passed `wavelength_nm` alone, and no wheel or stage moved."""
    lamps: tuple[str, ...]
    """Those whose shutter was open for any part of the exposure."""
    shone: dict[str, bool]
    """For each lamp, whether it burned behind an open shutter from start to end."""
    wheels: dict[str, str | None]
    """Each wheel's position at the start; None between two."""
    position_um: float | None
    """Where the relay lens truly was, on average."""
    smeared: bool
    """The stage moved during the exposure."""


class Exposure(PathState):
    """What truly happened to one frame."""

    camera: str
    time: float
    """The `time.perf_counter()` at which the exposure began."""
    end_time: float
    exposure_ms: float
    em_gain: float
    target: Target
    pose: Affine
    """Takes the first band's x, y to this frame's, in unbinned pixels of the first camera's whole sensor."""
    subject_seconds: float
    """For how long the subject had been free to move."""
    room_light: float
    lamp_gains: dict[str, float]
    """For each lamp with a `lamp_change`, its output over the usual."""
    crc32: int
    """`zlib.crc32` of the pixels."""
    delivered: bool
    """False if a fault dropped these pixels, or sent the previous frame in their place."""


class ShutterMove(FrozenModel):
    time: float
    """By `time.perf_counter()`."""
    shutter: str
    is_open: bool
