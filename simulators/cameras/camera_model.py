"""The bench's side of a camera: its sensor, its optics, its cooler and its faults."""

import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..optics.render import Renderer
from ..optics.spectrograph import Spectrograph
from ..records import Fault
from .sensor import Ccd, Electronics, Window

ROOM_C = 20.0
GAIN_SETTLE_S = 1.0
_COOLING_S = 60.0
_MOST_STALE_FRAMES = 3


class Request(NamedTuple):
    """A snap, as the camera means it."""

    start: float
    exposure_ms: float
    window: Window
    electronics: dict[str, int | float]
    resets: int


class _Armed:
    """A fault that waits for frames to strike."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self._left = fault.count or (1 if fault.rate == 1 else math.inf)
        self._rng = np.random.default_rng(fault.seed)

    def strikes(self) -> bool:
        struck = self._left > 0 and self._rng.random() < self.fault.rate
        self._left -= struck
        return struck


@dataclass
class CameraModel:
    optics: Renderer | Spectrograph
    family: Literal["andor", "qcam", "iidc"] | None = None
    early_snap: bool = False
    set_point_c: float | None = None
    """A warm bench's camera has already reached it."""
    resets: int = 0
    last_pixels: np.ndarray | None = None
    lasting: dict[str, float] = field(default_factory=dict)
    """The amount of each lasting fault that it has."""

    def __post_init__(self) -> None:
        self._armed: list[_Armed] = []
        self._asked: deque[tuple[float, float]] = deque(maxlen=_MOST_STALE_FRAMES + 1)
        self._temperature_c = ROOM_C if self.set_point_c is None else self.set_point_c
        self._measured_at = time.perf_counter()
        self._gain_ramp = (0.0, 0.0), (1.0, 1.0)

    @property
    def sensor(self) -> Ccd:
        return self.optics.sensor

    def arm(self, fault: Fault) -> None:
        self._armed.append(_Armed(fault))

    def clear_faults(self) -> None:
        self._armed.clear()
        self.lasting.clear()

    def struck_by(self, *kinds: str) -> set[str]:
        """Those of these faults that strike the next frame."""
        return {each.fault.kind for each in self._armed if each.fault.kind in kinds and each.strikes()}

    def temperature_c(self, time_scale: float) -> float:
        now = time.perf_counter()
        goal_c = ROOM_C if self.set_point_c is None or "failed_cooler" in self.lasting else self.set_point_c
        left = math.exp((self._measured_at - now) / (_COOLING_S * time_scale)) if time_scale else 0.0
        self._temperature_c, self._measured_at = goal_c + left * (self._temperature_c - goal_c), now
        return self._temperature_c

    def set_em_gain(self, gain: float, time_scale: float) -> None:
        """Sets the EM gain. The true gain takes a while to follow."""
        if gain != self._gain_ramp[1][1]:
            now = time.perf_counter()
            self._gain_ramp = (now, now + GAIN_SETTLE_S * time_scale), (self._em_gain(now), gain)

    def _em_gain(self, at: float) -> float:
        times, gains = self._gain_ramp
        return gains[1] if at >= times[1] else float(np.interp(at, times, gains))

    def applied(self, request: Request, stale_frames: int, time_scale: float) -> tuple[float, Electronics]:
        """The exposure and the electronics that this frame truly gets."""
        asked = Electronics(**request.electronics)  # pyright: ignore[reportArgumentType]
        self._asked.appendleft((request.exposure_ms, self._em_gain(request.start)))
        late = int(self.lasting.get("stale_settings", stale_frames))
        exposure_ms, em_gain = self._asked[min(late, len(self._asked) - 1)]
        droop = self.lasting.get("nonlinear_camera", 0.0)
        return exposure_ms, asked._replace(
            em_gain=em_gain, temperature_c=self.temperature_c(time_scale), droop=droop
        )
