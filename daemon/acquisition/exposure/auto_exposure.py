"""Meters frames, and chooses exposures from the white, the last scan and the bands already seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

SAMPLED_PIXELS = 60_000
PERCENTILE = 99.5
# One colour is a quarter of a mosaic's pixels, and a spectral peak only a few rows of a line.
SPARSE_PERCENTILE = 99.9
# A highlight's skirt is bright without clipping; it reaches about this far, as a share of the frame's width.
SKIRT = 0.012
# More than this is a bright subject, not highlights on one.
MOST_GLARE = 0.15


@dataclass(frozen=True)
class MeterReading:
    """A frame's metered brightness.

    Levels are shares of the usable range; `clipped` and `glare` are shares of the pixels.
    """

    level: float
    median: float
    clipped: float
    glare: float


class Meter:
    def __init__(
        self, shape: tuple[int, ...], saturation: float, offset: float, sparse: bool = False
    ) -> None:
        stride = max(1, round(math.sqrt(math.prod(shape) / SAMPLED_PIXELS)))
        # An even stride would see one colour of a mosaic.
        self._stride = stride | 1 if sparse else stride
        self._percentile = SPARSE_PERCENTILE if sparse else PERCENTILE
        self._offset = offset
        self._range = saturation - offset
        self._highlights: np.ndarray | None = None

    def find_highlights(self, pixels: np.ndarray, white_level: float) -> None:
        """Marks specular spots, which alone outshine the white target's `white_level` at this exposure."""
        highlights = self._sample(pixels) > min(1.1 * white_level, 0.999)
        self._highlights = highlights if 0 < highlights.mean() < MOST_GLARE else None

    def read(self, pixels: np.ndarray) -> MeterReading:
        levels = self._sample(pixels)
        clipped = levels >= 1
        glare = self._glare(clipped)
        # numpy sorts several times as fast as it partitions at two ranks.
        kept = np.sort(levels if self._highlights is None else levels[~glare], axis=None)
        median, level = kept[[kept.size // 2, round((kept.size - 1) * self._percentile / 100)]].tolist()
        clipped_share = np.count_nonzero(kept >= 1) / kept.size
        return MeterReading(level, median, clipped_share, np.count_nonzero(clipped & glare) / glare.size)

    def _sample(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels[:: self._stride, :: self._stride].astype(np.float32) - self._offset) / self._range

    def _glare(self, clipped: np.ndarray) -> np.ndarray:
        """Masks the highlights, whatever has clipped around them, and their skirts."""
        if self._highlights is None:
            return np.zeros_like(clipped)
        count, patches = cv2.connectedComponents((clipped | self._highlights).view(np.uint8))
        patches = np.asarray(patches, np.int32)
        is_glare = np.zeros(count, bool)
        is_glare[patches[self._highlights]] = True
        grown = is_glare[patches]
        # In an overexposed frame the clipping runs on into the tissue.
        core = grown if grown.sum() < 6 * self._highlights.sum() + 20 else self._highlights
        reach = 2 * math.ceil(SKIRT * max(core.shape)) + 1
        glare = cv2.dilate(core.view(np.uint8), np.ones((reach, reach), np.uint8)).view(bool)
        return glare if glare.mean() < 0.8 else core


# Levels are promised within 0.60-0.90 of the usable range; metering a subsample needs a margin.
ACCEPTED = (0.62, 0.88)
AIM = 0.74
# A second exposure bleaches the subject, so fluorescence settles for less.
DIMMEST_FLUORESCENCE = 0.25
# Lines that the pre-scan skipped may be brighter.
PRE_SCAN_AIM = 0.6
PROBE_MS = 5.0
MOST_ATTEMPTS = 8
# Below this, a level is noise.
NO_SIGNAL = 0.005
# A remembered spectrum says little about a band that is further than this from its own.
REMEMBERED_WITHIN_NM = 13.0

Spectrum = Mapping[float, float]
"""Log brightness against the white's, by band."""


class Exposure:
    """Chooses an exposure for a band, then judges the frame. Brightness is level per millisecond."""

    def __init__(
        self,
        meter: Meter,
        limits_ms: tuple[float, float],
        white: Mapping[float, float] | None = None,
        earlier: Spectrum | None = None,
        probe_ms: float = PROBE_MS,
        sparing: bool = False,
        listed_ms: Mapping[float, float] | None = None,
    ) -> None:
        """Sets the exposure's limits and what is known beforehand.

        Equal limits fix the exposure, as `listed_ms` does by band. `white` is the target's brightness.
        """
        self._listed_ms = listed_ms or {}
        self._meter = meter
        self._limits_ms = limits_ms
        self._white = white or {}
        self._earlier = earlier or {}
        self._earlier_table = as_table(self._earlier)
        self._probe_ms = probe_ms
        self._sparing = sparing
        self._seen: dict[float, float] = {}
        self._surprises: dict[float, float] = {}
        """What was seen, less what the earlier spectrum has there."""
        self._peak_to_median: float | None = None
        self._correction_ms: float | None = None
        self._attempts = 0

    @property
    def spectrum(self) -> Spectrum:
        """The bands seen, with the earlier spectrum bent to pass through them."""
        if not self._seen:
            return self._earlier
        if not self._surprises:
            return self._seen
        bands, values = self._earlier_table
        bent = values + np.interp(bands, *as_table(self._surprises))
        return {**dict(zip(bands.tolist(), bent.tolist(), strict=True)), **self._seen}

    def choose(self, band: float) -> float:
        shortest, longest = self._limits_ms
        if shortest == longest or band in self._listed_ms:
            return self._listed_ms.get(band, shortest)
        return min(max(self._correction_ms or self._predict(band), shortest), longest)

    def judge(self, band: float, pixels: np.ndarray, exposure_ms: float) -> tuple[MeterReading, bool]:
        """Meters a frame and says whether to keep it. After a miss, `choose` gives a better exposure."""
        asked_ms = self.choose(band)
        if band in self._white and (self._white[band] * exposure_ms <= 1 or not self._seen):
            self._meter.find_highlights(pixels, self._white[band] * exposure_ms)
        reading = self._meter.read(pixels)
        self._attempts += 1
        is_final = band in self._listed_ms or self._attempts >= MOST_ATTEMPTS
        if not (is_final or self._is_good_enough(reading.level, asked_ms)):
            self._correction_ms = self._correct(band, reading, exposure_ms)
            return reading, False
        self._seen[band] = math.log(max(reading.level, 1e-3) / exposure_ms / self._white.get(band, 1.0))
        if (before := remembered(self._earlier_table, band)) is not None:
            self._surprises[band] = self._seen[band] - before
        if reading.median > 0.02:
            self._peak_to_median = reading.level / reading.median
        self._correction_ms, self._attempts = None, 0
        return reading, True

    def _is_good_enough(self, level: float, asked_ms: float) -> bool:
        shortest, longest = self._limits_ms
        if level > ACCEPTED[1]:
            return asked_ms <= shortest
        if self._sparing:
            return level >= DIMMEST_FLUORESCENCE or 2 * asked_ms >= longest
        return level >= ACCEPTED[0] or asked_ms >= longest

    def _predict(self, band: float) -> float:
        if not self._seen:
            # Nothing matt clips at the white's own exposure, so the first frame also shows where glare is.
            return AIM / self._white[band] if band in self._white else self._probe_ms
        before = remembered(self._earlier_table, band)
        if before is not None and self._surprises:
            expected = before + _continue(self._surprises, band)
        else:
            expected = _continue(self._seen, band)
        return AIM / (math.exp(expected) * self._white.get(band, 1.0))

    def _correct(self, band: float, reading: MeterReading, exposure_ms: float) -> float:
        if reading.level < 1:
            return exposure_ms * AIM / max(reading.level, NO_SIGNAL)
        if self._attempts == 1 and self._peak_to_median and reading.median < 1:
            return exposure_ms * AIM / max(reading.median * self._peak_to_median, 1.05)
        if band in self._white and self._white[band] * exposure_ms > 1:
            return AIM / self._white[band]
        return exposure_ms / 6


class PreScan:
    """Finds the one exposure of a push-broom scan from a few of its lines."""

    def __init__(self, meter: Meter, limits_ms: tuple[float, float], first_ms: float) -> None:
        self._meter = meter
        self._shortest, self._longest = limits_ms
        self.exposure_ms = min(max(first_ms, self._shortest), self._longest)

    def choose(self, band: float) -> float:
        return self.exposure_ms

    def judge(self, band: float, pixels: np.ndarray, exposure_ms: float) -> tuple[MeterReading, bool]:
        reading, asked_ms = self._meter.read(pixels), self.exposure_ms
        clipped = reading.level >= 1
        suited_ms = exposure_ms / 4 if clipped else exposure_ms * PRE_SCAN_AIM / max(reading.level, NO_SIGNAL)
        self.exposure_ms = min(max(suited_ms, self._shortest), self._longest)
        keep = self.exposure_ms >= asked_ms if clipped else self.exposure_ms < 10 * asked_ms
        if keep:
            self._longest = self.exposure_ms
        return reading, keep


Exposer = Exposure | PreScan


def as_table(spectrum: Spectrum) -> np.ndarray:
    """Gives a row of bands in order, and a row of their values."""
    return np.array(sorted(spectrum.items())).reshape(-1, 2).T.copy()


def remembered(table: np.ndarray, band: float) -> float | None:
    """Interpolates in a spectrum's table, if it has a band near enough."""
    bands, values = table
    if not len(bands) or np.abs(bands - band).min() > REMEMBERED_WITHIN_NM:
        return None
    return float(np.interp(band, bands, values))


def _continue(spectrum: Spectrum, band: float) -> float:
    bands = sorted(spectrum)
    if bands[0] <= band <= bands[-1] or len(bands) == 1:
        return float(np.interp(band, bands, [spectrum[each] for each in bands]))
    nearest, before = (bands[-1], bands[-2]) if band > bands[-1] else (bands[0], bands[1])
    trend = (spectrum[nearest] - spectrum[before]) * min((band - nearest) / (nearest - before), 1.0)
    # A slope holds over a few nm, and says little across a wide step.
    return spectrum[nearest] + trend * math.exp(-((abs(band - nearest) / 20) ** 2))
