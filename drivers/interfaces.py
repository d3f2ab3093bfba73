"""One small interface for each kind of device.

A driver is made as `Driver(name, spec)`, which connects; `name` is the device's name in the rig file.
Every failure is a `DeviceError(message, name)`, and a refused setting is an `InputError`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..protocols.plan import CameraSettings
from ..protocols.scan import Target


class Device(Protocol):
    @property
    def identity(self) -> str:
        """Model and serial number, as far as the device tells them."""
        ...

    def close(self) -> None:
        """Releases the port. Safe to repeat."""
        ...


class TunableFilter(Device, Protocol):
    """Selects a band. One that can be asked where it is should have `wavelength_nm` too.

    Without it, scans and checks cannot notice that it was reset, or ignored a move.
    """

    @property
    def range_nm(self) -> tuple[float, float]: ...

    def tune(self, wavelength_nm: float) -> float:
        """Moves, and returns once the device has confirmed it, without waiting for the optics.

        Gives the `time.perf_counter()` at which the optics will have settled.
        """
        ...


class TriggeredFilter(TunableFilter, Protocol):
    """A filter that a pulse on its trigger input can step through a table."""

    @property
    def table_size(self) -> int: ...

    @property
    def settle_s(self) -> float: ...

    def arm(self, wavelengths_nm: Sequence[float]) -> float:
        """Loads at most `table_size` bands and goes to the first. Gives as `tune` does; 0 if it stays."""
        ...

    def wavelength_nm(self) -> float:
        """Asks the device where it is, so that a lost or a doubled pulse shows."""
        ...

    def disarm(self) -> None: ...


class Lamp(Device, Protocol):
    """A lamp's supply. Warm-up, lock-outs and hours are the daemon's concern."""

    def is_on(self) -> bool | None:
        """Asks the device; None for a lamp that cannot tell. A faulted supply is a `DeviceError`."""
        ...

    def switch(self, on: bool) -> None:
        """Switches the lamp, and returns once it is lit, or out. Never tries an ignition twice."""
        ...

    def set_level(self, level: float) -> None:
        """Dims it, from 0 to 1 of its allowed range."""
        ...

    def readings(self) -> dict[str, float]:
        """Gives whichever of `level` and `watts` it knows. One that counts its hours has `hours()` too."""
        ...


class LinearStage(Device, Protocol):
    def is_homed(self) -> bool: ...

    def home(self) -> None:
        """Homes the stage. This sweeps to the end of travel, so it is done only on request."""
        ...

    def start_move(self, position_um: float) -> None:
        """Starts a move, returning once the device accepts it. Refuses when unhomed or out of limits."""
        ...

    def finish_move(self) -> float:
        """Waits for arrival from below, checks it, waits `settle_ms`, and gives the position as read back."""
        ...

    def position_um(self) -> float: ...

    def stop(self) -> None: ...

    def interrupt(self) -> None:
        """Makes a `home` or `finish_move` in progress stop the stage and fail, from any thread."""
        ...


class ShutterController(Device, Protocol):
    """Shutters in front of lamps. Safe to call from two threads; connecting closes every shutter."""

    def set_shutter(self, shutter: str, is_open: bool) -> None:
        """Opens or closes a shutter, and returns once the device has confirmed the move."""
        ...

    def shutters(self) -> dict[str, bool]:
        """Asks the device which shutters are open."""
        ...

    def set_wheel(self, wheel: str, position: int) -> None:
        """Turns a wheel, and returns once it has arrived. Move wheels only while the shutters are closed."""
        ...

    def wheels(self) -> dict[str, int]:
        """Asks the device where its wheels are."""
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

    def temperature_c(self) -> float | None:
        """Reads the sensor's temperature; None for a camera that cannot tell."""
        ...

    def drop_em_gain(self) -> None:
        """Lowers EM gain to its minimum, until the next `configure`. Does nothing on a camera without."""
        ...


class SampleChanger(Device, Protocol):
    def present(self, target: Target) -> None:
        """Puts the target under the lens."""
        ...

    def choose(self, subject: int) -> None:
        """Selects the subject or slide that is meant from now on, or raises `InputError`."""
        ...
