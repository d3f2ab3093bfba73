"""Measures how a frame's brightness differs from an earlier exposure of it. It decides nothing."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ....protocols.data.cube import Dark
from ....protocols.data.events import Event
from ....protocols.frames import Frame
from ..engine.resolution import ResolvedAcquisition

# A camera's offset wanders by about this share of its range.
OFFSET_DRIFT = 0.0005
SAMPLED_PIXELS = 16_000
BLOCKS = (8, 8)
STANDARD_ERRORS = 3
ENOUGH_PRECISION = 100


class Brightness:
    """A frame's signal on a subsample, in shares of the usable range for each millisecond."""

    def __init__(self, frame: Frame, resolved: ResolvedAcquisition, dark: Dark) -> None:
        """Measures a frame. `dark` is one offset and rate, as from `averaged`."""
        self.header, self.resolved, self.dark = frame.header, resolved, dark
        # An even stride would see one colour of a mosaic.
        stride = round(math.sqrt(frame.pixels.size / SAMPLED_PIXELS)) | 1
        exposure_ms, offset = frame.header.exposure_ms or 1.0, float(dark.offset)
        self.rates = frame.pixels[::stride, ::stride].astype(np.float32)
        self.rates -= offset + float(dark.rate) * exposure_ms
        self.rates /= (resolved.sensor.saturation - offset) * exposure_ms
        self.mean = float(self.rates.mean())
        self.floor = OFFSET_DRIFT / exposure_ms
        """How far `mean` may be off, however dim the frame."""
        self.precision = self.mean / self.floor
        self.ceiling = 0.97 / exposure_ms
        """A pixel above this may have clipped."""

    @property
    def event(self) -> Event:
        event = self.resolved.events[self.header.index].lit_by(self.header.lamp)
        # A reference's line is taken wherever the stage stands.
        return event.in_place if self.header.position_um is None else event

    def again(self, frame: Frame) -> "Brightness":
        """Measures another exposure of the same event."""
        return Brightness(frame, self.resolved, self.dark)


@dataclass(frozen=True)
class Change:
    gain: float
    """The later exposure's brightness over the earlier one's."""
    uncertainty: float
    """How far noise, or a subject that moved, may have taken `gain` from the light's own."""

    def exceeds(self, limit: float) -> bool:
        return abs(self.gain - 1) > limit + self.uncertainty


def averaged(dark: Dark) -> Dark:
    return Dark(np.asarray(dark.offset.mean()), np.asarray(dark.rate.mean()))


def measure_change(earlier: Brightness, later: Brightness) -> Change:
    """Compares two exposures.

    Light changes the whole view alike; motion brightens one block and dims the next.
    """
    ceiling = min(earlier.ceiling, later.ceiling)
    # Exposures of different lengths must clip alike.
    before, after = (
        cv2.resize(np.minimum(rates, np.float32(ceiling)), BLOCKS, interpolation=cv2.INTER_AREA)
        for rates in (earlier.rates, later.rates)
    )
    floor = max(earlier.floor, later.floor)
    signal = max(float(before.mean()), floor)
    gain = 1 + float(after.mean() - before.mean()) / signal
    scatter = float(np.std(after - gain * before)) / math.sqrt(before.size)
    return Change(gain, (STANDARD_ERRORS * scatter + floor) / signal)


class Baselines(dict[str, tuple[Brightness, int]]):
    """For each lamp, the job's first frame that shows it well, and how many had been exposed by then."""

    def wants(self, frame: Brightness) -> bool:
        if (lamp := frame.header.lamp or "") not in self:
            return True
        kept = self[lamp][0]
        return kept.precision < ENOUGH_PRECISION and frame.precision > 2 * kept.precision

    def offer(self, frame: Brightness, exposed: int) -> None:
        if self.wants(frame):
            self[frame.header.lamp or ""] = frame, exposed
