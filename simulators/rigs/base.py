"""What the bench asks of a rig."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...protocols.rig import Rig
from ..firmware.base import History
from ..optics import Source
from ..sensor import Ccd


@dataclass(frozen=True)
class LightPath:
    """What reached a camera during an interval, or at an instant."""

    wavelength_nm: float
    """What the filter was driven to at the start."""
    shares: dict[float, float]
    """Each wavelength that it passed, and for what part of the interval."""
    lamps: tuple[str, ...]
    passed: dict[Source, np.ndarray]
    """Mean transmission from each lamp that shone."""
    ambient: np.ndarray
    """Mean transmission for light that no shutter stops."""


class SimulatedRig(Protocol):
    """Made as `Rig(config, shape)`, which opens its devices' ports."""

    @property
    def sensors(self) -> dict[str, Ccd]: ...

    @property
    def open_shutters(self) -> History[frozenset[str]]: ...

    def set_time_scale(self, scale: float) -> None: ...

    def describe(self, port: int) -> Rig:
        """The rig file that leads to these devices and to the bench on this port."""
        ...

    def light_path(self, camera: str, start: float, end: float) -> LightPath: ...

    def ideal_path(self, wavelength_nm: float) -> tuple[Source, np.ndarray]:
        """The lamp and the transmission of a band taken as it should be."""
        ...
