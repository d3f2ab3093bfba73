"""One small interface for each kind of device.

A driver is made as `Driver(name, spec)`, which connects; `name` is the device's name in the rig file.
Every failure is a `DeviceError` that starts with that name, and a refused setting is an `InputError`.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from ..protocols.plan import CameraSettings


class Device(Protocol):
    @property
    def identity(self) -> str:
        """Model and serial number, as far as the device tells them."""
        ...

    def close(self) -> None:
        """Releases the port. Safe to repeat."""
        ...


class TunableFilter(Device, Protocol):
    @property
    def range_nm(self) -> tuple[float, float]: ...

    def tune(self, wavelength_nm: float) -> float:
        """Moves, and returns once the device has confirmed it, without waiting for the optics.

        Gives the `time.monotonic()` at which the optics will have settled.
        """
        ...


class Controller(Device, Protocol):
    """Shutters in front of lamps. Safe to call from two threads; connecting closes every shutter."""

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        """Returns once the device has confirmed the move."""
        ...

    def shutters(self) -> dict[str, bool]:
        """Asks the device which shutters are open."""
        ...


@dataclass(frozen=True)
class Sensor:
    """What a camera's frames are like under its present settings."""

    shape: tuple[int, int]
    dtype: str
    saturation: int
    state: dict[str, str]
    """Read-back settings that change the counts; a reference taken under others does not fit."""


class Camera(Device, Protocol):
    def configure(self, settings: CameraSettings) -> Sensor:
        """Applies the rig file's properties and these settings, and reads them back."""
        ...

    def set_exposure(self, exposure_ms: float) -> float:
        """Gives the exposure as read back. The next snap is truly exposed for that long."""
        ...

    def snap(self) -> None:
        """Exposes a frame. Some cameras return as readout starts, and others once it has ended."""
        ...

    def read(self) -> np.ndarray:
        """Waits for the snapped frame and gives it as a new array. Call it once for each snap."""
        ...


Target = Literal["subject", "white", "blank", "cap"]


class Holder(Device, Protocol):
    def present(self, target: Target) -> None:
        """Puts the target under the lens."""
        ...
