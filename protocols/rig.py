"""A rig: the devices on a bench, and how they are connected."""

from collections.abc import Container
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from .base import Name, UserConfig, unless_default
from .data.image import WAVELENGTH_TOLERANCE_NM, Bayer
from .plan import Plan

DEFAULT_STAGES = ("calibrate", "register", "assess", "covariance", "indices", "ratio", "classify")
# A frame follows the move of a wheel that selects bands at once.
BAND_SETTLE_MS = 30.0

Range = tuple[PositiveFloat, PositiveFloat]
Reflectance = Annotated[float, Field(gt=0, le=1)]


class Band(UserConfig):
    """What a fixed filter passes, or an LED emits."""

    centre_nm: Annotated[float, Field(ge=100)]
    width_nm: PositiveFloat | None = None
    """Full width at half maximum."""


class DeviceSpec(UserConfig):
    driver: str
    """A registered driver's name, or `package.module:Class`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that only this driver knows; it checks them."""
    record: str | None = None
    """A file to which a serial device's traffic is appended, for replay as a test."""


class SerialSpec(DeviceSpec):
    port: str | None = None
    """A port's name, or a pyserial URL such as `socket://127.0.0.1:7000`. Not for `micromanager`."""
    baud: PositiveInt | None = None
    """Left out, the driver tries the rates that such a device uses."""
    serial_number: str | None = None
    """If given, another unit on this port is refused."""

    @model_validator(mode="after")
    def _has_a_port(self) -> Self:
        if self.port is None and self.driver != "micromanager":
            raise ValueError(f"driver '{self.driver}' needs a port, which `bandloom ports` finds")
        return self


class FilterSpec(SerialSpec):
    settle_ms: NonNegativeFloat | None = None
    """Optical settling after a move. Left out, the worst case known for the model."""


class Spectrograph(UserConfig):
    """In front of a push-broom camera: the sensor's rows are wavelengths, and its columns the slit."""

    stage: Name
    """Steps the relay lens."""
    range_nm: Range | None = None
    """Roughly, at the first and the last row. A wavelength reference gives the true values."""
    wavelengths_nm: tuple[tuple[NonNegativeFloat, Annotated[float, Field(ge=100)]], ...] = unless_default(())
    """The maker's table: pairs of unbinned row and nm, or each row's nm. A rig file may name a file."""
    magnification: PositiveFloat = 1.0
    """A step of the stage covers this many times less of the subject."""
    line_lamp: Name | None = None
    """The lamp for wavelength references."""

    @field_validator("wavelengths_nm", mode="before")
    @classmethod
    def _number_the_rows(cls, table: Any) -> Any:
        is_plain = isinstance(table, list | tuple) and all(isinstance(nm, int | float) for nm in table)
        return tuple(enumerate(table)) if is_plain else table

    @model_validator(mode="after")
    def _has_one_source_of_wavelengths(self) -> Self:
        if self.line_lamp and (self.wavelengths_nm or not self.range_nm):
            raise ValueError("a line_lamp goes with range_nm, and without wavelengths_nm")
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(self.wavelengths_nm)]
        is_steady = steps and all(rows > 0 and nm * steps[0][1] > 0 for rows, nm in steps)
        if self.wavelengths_nm and not is_steady:
            raise ValueError("wavelengths_nm needs two or more rising rows, whose nm all rise or all fall")
        return self


class CameraSpec(DeviceSpec):
    driver: str = "micromanager"
    config: str | None = None
    """A Micro-Manager `.cfg` file. Otherwise give `adapter` and `device`, or `python_device`."""
    adapter: str | None = None
    device: str | None = None
    hub: str | None = None
    """The adapter's device that must be loaded first."""
    pre_init: dict[str, str | int | float] = unless_default({})
    """Properties that are set before it is initialised."""
    python_device: str | None = None
    """A pymmcore-plus Python camera, as `package.module:Class`; `options` are its arguments."""
    properties: dict[str, str | int | float] = Field(default_factory=dict)
    """Micro-Manager properties, set in this order and read back."""
    filter: Name | None = None
    """What selects this camera's bands: a tunable filter, or a wheel that has `bands`."""
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    """Left out, what the camera reports."""
    saturation: PositiveInt | None = None
    """The count at which the sensor clips, if that is below full scale."""
    pixel_size_um: PositiveFloat | None = None
    """One unbinned pixel's size on the subject."""
    min_exposure_ms: PositiveFloat = 0.1
    readout_ms: NonNegativeFloat = 100.0
    """For estimates of a scan's time."""
    overlap_margin_ms: NonNegativeFloat | None = None
    """How long after a snap returns the sensor may still be exposing. Left out, tuning waits for readout."""
    timeout_s: PositiveFloat = 10.0
    """A frame that is this much later than its exposure and readout means that the camera has hung."""
    discard_after_change: NonNegativeInt = 0
    """Frames that still show the old exposure after a change."""
    triggers_filter: bool = False
    """Its exposure output is wired to its filter's trigger input, which steps the filter during readout."""
    family: Literal["andor", "pvcam", "qcam", "iidc"] | None = None
    """Whose property names it uses. Left out, it follows from the adapter."""
    bayer: Bayer | None = None
    """A colour camera's mosaic, from the top left pixel of the whole sensor."""
    temperature_c: float | None = None
    """The cooler's set point. Nothing is taken while the sensor is at another temperature."""
    max_em_gain: Annotated[float, Field(ge=1, le=1000)] = 300.0
    em_settle_s: NonNegativeFloat | None = None
    """How long a new EM gain takes to hold. Left out, the worst case known for the family."""
    spectrograph: Spectrograph | None = None


class LampTimes(NamedTuple):
    warm_up_min: float
    restrike_min: float
    min_burn_min: float


CAUTIOUS_LAMP_TIMES = {
    "xenon": LampTimes(30, 20, 30),
    "halogen": LampTimes(15, 0, 0),
    "led": LampTimes(1, 0, 0),
    "line": LampTimes(2, 5, 0),
}


class LampSpec(DeviceSpec):
    """Times that are left out are cautious ones for the lamp's kind."""

    driver: str = "manual"
    """`manual` is a lamp switched by hand, whose state the operator confirms."""
    port: str | None = None
    baud: PositiveInt | None = None
    kind: Literal["xenon", "halogen", "led", "line"] = "xenon"
    controller: Name | None = None
    """The controller whose shutter stands in front of this lamp. Left out, it has no shutter."""
    shutter: str = "A"
    range_nm: Range | None = None
    """The bands that this lamp lights when a plan names no lamp."""
    irradiance_mw_cm2: PositiveFloat | None = None
    """On the subject, for the dose of a scan."""
    warm_up_min: NonNegativeFloat | None = None
    restrike_min: NonNegativeFloat | None = None
    """How long after it went out it may be lit again."""
    min_burn_min: NonNegativeFloat | None = None
    rated_hours: PositiveFloat | None = None
    lines_nm: tuple[PositiveFloat, ...] = ()
    """A line lamp's strongest lines."""
    band: Band | None = None
    """An LED's own. A camera with no filter takes its bands from such lamps."""

    @model_validator(mode="after")
    def _shutter_has_a_controller(self) -> Self:
        if self.controller is None and (self.shutter != "A" or self.band):
            raise ValueError("a lamp with a `shutter` or a `band` needs the `controller` that switches it")
        return self

    @property
    def is_strobed(self) -> bool:
        """Whether its shutter is its only switch, so that it is always ready and lit only for its frames."""
        return self.band is not None and self.kind == "led" and self.driver == "manual"

    def covers(self, nm: float | None) -> bool:
        """Whether it lights this band, or a frame of no one band, when a plan names no lamp."""
        if self.range_nm and nm is not None:
            return self.kind != "line" and self.range_nm[0] <= nm <= self.range_nm[1]
        if self.band:
            return nm is not None and abs(nm - self.band.centre_nm) <= (self.band.width_nm or 0) / 2
        return self.kind != "line"

    @property
    def times(self) -> LampTimes:
        given = {
            field: minutes for field in LampTimes._fields if (minutes := getattr(self, field)) is not None
        }
        return CAUTIOUS_LAMP_TIMES[self.kind]._replace(**given)


class WheelSpec(UserConfig):
    controller: Name
    wheel: str = "A"
    positions: tuple[Name, ...] = Field(min_length=1)
    """What each position holds, from position 0. The first is used where a plan names none."""
    bands: dict[Name, Band] = unless_default({})
    """By position, for a wheel that is a camera's `filter`."""
    settle_ms: NonNegativeFloat | None = None
    """How long it shakes after a move. Left out, 30 for a wheel with `bands`, and otherwise 0."""

    @property
    def settle_s(self) -> float:
        return (BAND_SETTLE_MS * bool(self.bands) if self.settle_ms is None else self.settle_ms) / 1000

    @model_validator(mode="after")
    def _bands_have_positions(self) -> Self:
        for name in self.bands:
            if self.positions.count(name) != 1:
                raise ValueError(f"band '{name}' must be one of its positions ({', '.join(self.positions)})")
        return self


class StageSpec(DeviceSpec):
    port: str | None = None
    baud: PositiveInt | None = None
    serial_number: str | None = None
    um_per_step: PositiveFloat | None = None
    """For controllers that count steps."""
    limits_um: tuple[float, float]
    backlash_um: NonNegativeFloat = 0.0
    """Every position is approached from below, after backing off by this much."""
    settle_ms: NonNegativeFloat = 20.0


class Safety(UserConfig):
    max_dose_j_cm2: PositiveFloat = 50.0
    """For one scan or one live view: open-shutter time by each lamp's irradiance."""
    max_room_light: Annotated[float, Field(gt=0, le=1)] = 0.01
    """As a share of the signal; 1 switches the check off."""
    max_lamp_change: Annotated[float, Field(gt=0, le=1)] = 0.03
    """How much brighter or dimmer a frame may be when it is exposed again; 1 switches the check off."""
    white_max_age_h: PositiveFloat = 8.0
    dark_max_age_h: PositiveFloat = 24.0


class HostSpec(UserConfig):
    """A process that runs stages on every scan."""

    stages: tuple[str, ...] = Field(min_length=1)
    """In order. Each is a built-in stage, an entry point's name or `package.module:Class`."""
    after: Name | None = None
    """The host whose last stage's frames it takes. Left out, raw frames."""
    remote: bool = False
    """It is started by hand, with `bandloom host`, on any machine."""
    timeout_s: float = Field(default=120.0, gt=0)
    """Its stages are given up when they take no frame and give no output for this long."""


class Rig(UserConfig):
    """A bench: its devices, their drivers and ports, and its safety limits. See docs/plans.md."""

    name: str = "rig"
    cameras: dict[Name, CameraSpec] = Field(min_length=1)
    filters: dict[Name, FilterSpec] = Field(default_factory=dict)
    controllers: dict[Name, SerialSpec] = Field(default_factory=dict)
    """Shutter and wheel controllers."""
    lamps: dict[Name, LampSpec] = Field(min_length=1)
    wheels: dict[Name, WheelSpec] = Field(default_factory=dict)
    stages: dict[Name, StageSpec] = Field(default_factory=dict)
    """Motorised stages."""
    safety: Safety = Safety()
    hosts: dict[Name, HostSpec] = Field(default_factory=dict)
    """Left out, one host calibrates, registers, assesses and classifies."""
    stage_options: dict[str, dict[str, JsonValue]] = unless_default({})
    """By the name of a processing stage, as a host lists it."""
    holder: DeviceSpec | None = None
    """Puts the subject, a reference target or the cap under the lens. Left out, the operator does."""
    white_reflectance: Reflectance | tuple[tuple[PositiveFloat, Reflectance], ...] = 0.99
    """The white target's certified reflectance: one figure, or pairs of nm and reflectance."""
    white_frames: Annotated[int, Field(ge=1, le=64)] = 4
    """Frames averaged for each band of a white reference."""
    plan: Plan | None = None
    """The plan of a scan that names none."""

    @property
    def stage_hosts(self) -> dict[str, HostSpec]:
        colour = any(camera.bayer for camera in self.cameras.values())
        stages = tuple(name for name in DEFAULT_STAGES if colour or name != "ratio")
        return self.hosts or {"stages": HostSpec(stages=stages)}

    @property
    def unshuttered(self) -> list[str]:
        """The lamps that shine for as long as they are lit."""
        return [name for name, lamp in self.lamps.items() if lamp.controller is None]

    def bands_of(self, camera: str) -> dict[str, Band]:
        """Gives a camera's fixed bands, by its wheel's position or by LED; none behind a tunable filter."""
        spec = self.cameras[camera]
        if spec.filter:
            return self.wheels[spec.filter].bands if spec.filter in self.wheels else {}
        if spec.spectrograph or spec.bayer:
            return {}
        return {name: lamp.band for name, lamp in self.lamps.items() if lamp.band}

    @model_validator(mode="after")
    def _connections_exist(self) -> Self:
        tables = self.cameras, self.filters, self.controllers, self.lamps, self.wheels, self.stages
        names = [name for table in (*tables, ["holder"]) for name in table]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two devices are named '{name}'")
        for name, camera in self.cameras.items():
            _check_link(name, "filter", camera.filter, {*self.filters, *self.wheels})
            self._check_bands(name)
            _check_link(name, "stage", camera.spectrograph and camera.spectrograph.stage, self.stages)
            _check_link(name, "lamp", camera.spectrograph and camera.spectrograph.line_lamp, self.lamps)
        for name, part in (*self.lamps.items(), *self.wheels.items()):
            _check_link(name, "controller", part.controller, self.controllers)
        for position, (name, host) in enumerate(self.hosts.items()):
            _check_link(name, "earlier host", host.after, list(self.hosts)[:position])
        return self

    def _check_bands(self, camera: str) -> None:
        spec, bands = self.cameras[camera], self.bands_of(camera)
        if spec.filter in self.wheels and not bands:
            raise ValueError(f"wheel '{spec.filter}' is the filter of '{camera}', so give its `bands`")
        if spec.triggers_filter and spec.filter in self.wheels:
            raise ValueError(f"'{camera}' cannot step a wheel by trigger: remove triggers_filter")
        in_order = sorted((band.centre_nm, name) for name, band in bands.items())
        for (nm, name), (next_nm, other) in pairwise(in_order):
            if next_nm - nm <= 2 * WAVELENGTH_TOLERANCE_NM:
                raise ValueError(f"'{name}' and '{other}' both have the band {nm:g} nm")


def _check_link(name: str, kind: str, linked: str | None, present: Container[str]) -> None:
    if linked is not None and linked not in present:
        raise ValueError(f"'{name}' names {kind} '{linked}', which the rig lacks")
