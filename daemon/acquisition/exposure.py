"""Choosing each band's exposure, from the white's table and the bands already seen."""

import math
from collections.abc import Mapping

import numpy as np

from .meter import Meter, Reading

# Levels are promised within 0.60-0.90 of the usable range; metering a subsample needs a margin.
ACCEPTED = (0.62, 0.88)
AIM = 0.74
PROBE_MS = 5.0
MOST_ATTEMPTS = 8


class Exposure:
    """Chooses an exposure for a band, then judges the frame. Brightness is level per millisecond."""

    def __init__(self, meter: Meter, limits_ms: tuple[float, float], white: Mapping[float, float]) -> None:
        """Equal limits fix the exposure. `white` is the target's brightness by band, where there is one."""
        self._meter = meter
        self._limits_ms = limits_ms
        self._white = white
        self._seen: dict[float, float] = {}
        """The subject's log brightness against the white's, by band."""
        self._peak_to_median: float | None = None
        self._correction_ms: float | None = None
        self._attempts = 0

    def choose(self, band: float) -> float:
        shortest, longest = self._limits_ms
        return min(max(self._correction_ms or self._predict(band), shortest), longest)

    def judge(self, band: float, pixels: np.ndarray, exposure_ms: float) -> tuple[Reading, bool]:
        """The reading, and whether to keep the frame. After a miss, `choose` gives a better exposure."""
        asked_ms = self.choose(band)
        if band in self._white and (self._white[band] * exposure_ms <= 1 or not self._seen):
            self._meter.find_highlights(pixels, self._white[band] * exposure_ms)
        reading = self._meter.read(pixels)
        self._attempts += 1
        limit_binds = (
            asked_ms >= self._limits_ms[1] if reading.level < ACCEPTED[0] else asked_ms <= self._limits_ms[0]
        )
        if not (
            ACCEPTED[0] <= reading.level <= ACCEPTED[1] or limit_binds or self._attempts >= MOST_ATTEMPTS
        ):
            self._correction_ms = self._correct(band, reading, exposure_ms)
            return reading, False
        self._seen[band] = math.log(max(reading.level, 1e-3) / exposure_ms / self._white.get(band, 1.0))
        if reading.median > 0.02:
            self._peak_to_median = reading.level / reading.median
        self._correction_ms, self._attempts = None, 0
        return reading, True

    def _predict(self, band: float) -> float:
        if not self._seen:
            # Nothing matt clips at the white's own exposure, so the first frame also shows where glare is.
            return AIM / self._white[band] if band in self._white else PROBE_MS
        return AIM / (math.exp(self._continue_spectrum(band)) * self._white.get(band, 1.0))

    def _continue_spectrum(self, band: float) -> float:
        bands = sorted(self._seen)
        if bands[0] <= band <= bands[-1] or len(bands) == 1:
            return float(np.interp(band, bands, [self._seen[each] for each in bands]))
        nearest, before = (bands[-1], bands[-2]) if band > bands[-1] else (bands[0], bands[1])
        trend = (self._seen[nearest] - self._seen[before]) * min((band - nearest) / (nearest - before), 1.0)
        # A slope holds over a few nm, and says little across a wide step.
        return self._seen[nearest] + trend * math.exp(-((abs(band - nearest) / 20) ** 2))

    def _correct(self, band: float, reading: Reading, exposure_ms: float) -> float:
        if reading.level < 1:
            return exposure_ms * AIM / max(reading.level, 0.005)
        if self._attempts == 1 and self._peak_to_median and reading.median < 1:
            return exposure_ms * AIM / max(reading.median * self._peak_to_median, 1.05)
        if band in self._white and self._white[band] * exposure_ms > 1:
            return AIM / self._white[band]
        return exposure_ms / 6
