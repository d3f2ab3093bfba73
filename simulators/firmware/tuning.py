"""What simulated tunable filters share."""

import math
import time
from abc import abstractmethod
from dataclasses import dataclass

from .base import Firmware, History


@dataclass(frozen=True)
class Tuning:
    """A move. The crystals start to settle when the drive is applied."""

    previous_nm: float
    wavelength_nm: float
    applied_at: float


class FilterFirmware(Firmware):
    """`tunings` tells where the filter was at any time."""

    def __init__(self, range_nm: tuple[float, float], rest_nm: float) -> None:
        super().__init__()
        self.range_nm = range_nm
        self.tunings = History(Tuning(rest_nm, rest_nm, -math.inf))
        self._rest_nm = rest_nm

    @property
    def wavelength_nm(self) -> float:
        return self.tunings.at(time.perf_counter()).wavelength_nm

    def pulse(self, at: float) -> None:
        """Takes a trigger edge at a `time.perf_counter()`, which may lie ahead. Any thread may call."""
        with self.lock:
            self._trigger(at)

    @abstractmethod
    def _trigger(self, at: float) -> None: ...

    def _drive(self, wavelength_nm: float, at: float | None = None) -> None:
        last = self.tunings.latest
        if wavelength_nm != last.wavelength_nm:
            at = max(time.perf_counter() if at is None else at, last.applied_at)
            self.tunings.record(at, Tuning(last.wavelength_nm, wavelength_nm, at))
