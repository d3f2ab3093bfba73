"""What simulated tunable filters share: their moves, and what they pass while they settle."""

import math
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from .base import Firmware, History


@dataclass(frozen=True)
class Tuning:
    """A move. The crystals start to settle when the drive is applied."""

    previous_nm: float
    wavelength_nm: float
    applied_at: float


class FilterFirmware(Firmware):
    """The base of the simulated tunable filters. `tunings` tells where the filter was at any time."""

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


def passed_wavelengths(
    tunings: History[Tuning], start: float, end: float, settle_seconds: Callable[[float], float]
) -> dict[float, float]:
    """Each wavelength's share of an interval; `settle_seconds` is asked with the time of a move.

    After a move, the old passband fades along a parabola, and is gone when the settling time is over.
    """
    shares: dict[float, float] = defaultdict(float)
    for since, until, tuning in tunings.during(start, end):
        weight = (until - since) / (end - start) if end > start else 1.0
        settling = settle_seconds(tuning.applied_at)
        stale = 0.0
        if since - tuning.applied_at < settling:
            first, last = (max(0.0, 1 - (at - tuning.applied_at) / settling) for at in (since, until))
            stale = (first**3 - last**3) * settling / (3 * (until - since)) if until > since else first**2
        shares[tuning.previous_nm] += weight * stale
        shares[tuning.wavelength_nm] += weight * (1 - stale)
    return {nm: share for nm, share in shares.items() if share > 0}
