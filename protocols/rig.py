"""A rig: the devices on a bench, and how they are connected."""

from typing import Annotated, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from .base import Name, Written
from .plan import Plan

Range = tuple[PositiveFloat, PositiveFloat]
Reflectance = Annotated[float, Field(gt=0, le=1)]


class DeviceSpec(Written):
    driver: str
    """A registered driver's name, or `package.module:Class`."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Settings that only this driver knows; it checks them."""


class SerialSpec(DeviceSpec):
    port: str
    """A port's name, or a pyserial URL such as `socket://127.0.0.1:7000`."""
    baud: PositiveInt | None = None
    """Left out, the driver tries the rates that such a device uses."""
    serial_number: str | None = None
    """If given, another unit on this port is refused."""


class FilterSpec(SerialSpec):
    settle_ms: NonNegativeFloat | None = None
    """Optical settling after a move. Left out, the worst case known for the model."""


class CameraSpec(DeviceSpec):
    driver: str = "micromanager"
    config: str | None = None
    """A Micro-Manager `.cfg` file. Otherwise give `adapter` and `device`, or `python_device`."""
    adapter: str | None = None
    device: str | None = None
    python_device: str | None = None
    """A pymmcore-plus Python camera, as `package.module:Class`; `options` are its arguments."""
    properties: dict[str, str | int | float] = Field(default_factory=dict)
    """Micro-Manager properties, set in this order and read back."""
    filter: Name | None = None
    """The tunable filter in front of this camera."""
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


class LampSpec(Written):
    controller: Name
    """The controller whose shutter stands in front of this lamp."""
    shutter: str = "A"
    range_nm: Range | None = None
    """The bands that this lamp lights when a plan names no lamp."""


class Rig(Written):
    name: str = "rig"
    cameras: dict[Name, CameraSpec] = Field(min_length=1)
    filters: dict[Name, FilterSpec] = Field(default_factory=dict)
    controllers: dict[Name, SerialSpec] = Field(default_factory=dict)
    """Shutter and wheel controllers."""
    lamps: dict[Name, LampSpec] = Field(min_length=1)
    holder: DeviceSpec | None = None
    """Puts the subject, a reference target or the cap under the lens. Left out, the operator does."""
    white_reflectance: Reflectance | tuple[tuple[PositiveFloat, Reflectance], ...] = 0.99
    """The white target's certified reflectance: one figure, or pairs of nm and reflectance."""
    white_frames: Annotated[int, Field(ge=1, le=64)] = 4
    """Frames averaged for each band of a white reference."""
    plan: Plan | None = None
    """The plan of a scan that names none."""

    @model_validator(mode="after")
    def _connections_exist(self) -> Self:
        names = [*self.cameras, *self.filters, *self.controllers, "holder"]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two devices are named '{name}'")
        for name, camera in self.cameras.items():
            if camera.filter is not None and camera.filter not in self.filters:
                raise ValueError(f"camera '{name}' names filter '{camera.filter}', which the rig lacks")
        for name, lamp in self.lamps.items():
            if lamp.controller not in self.controllers:
                raise ValueError(f"lamp '{name}' names controller '{lamp.controller}', which the rig lacks")
        return self
