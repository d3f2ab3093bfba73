"""Looking for room light, with every lamp's shutter closed."""

from collections.abc import Callable

import numpy as np

from ...protocols.cube import Dark
from ...protocols.errors import BandloomError
from ...protocols.rig import Rig
from .route import Route, Step
from .sequencer import Sequencer

# Mercury's green line, the infrared of daylight and bulbs, and the red phosphor of tubes and LEDs.
TELLING_BANDS_NM = (546.0, 850.0, 611.0)
# Each further look must be a small part of the scan's time.
BANDS_PER_LOOK = 150
LONGEST_LOOK_MS = 100.0
# A camera's offset wanders by about this share of its range.
OFFSET_DRIFT = 0.0005
SAMPLE = np.s_[::5, ::5]


class RoomLightError(BandloomError):
    pass


def looks(route: Route, rig: Rig) -> list[Step]:
    if rig.safety.max_room_light >= 1:
        return []
    bands = TELLING_BANDS_NM[: 1 + len(route.acquisition.bands or ()) // BANDS_PER_LOOK]
    return list(dict.fromkeys(min(route.steps, key=lambda step: abs(step.band - nm)) for nm in bands))


def sampled(dark: Dark) -> Dark:
    return Dark(dark.offset[SAMPLE].copy(), dark.rate[SAMPLE].copy())


def check_room(
    sequencer: Sequencer,
    route: Route,
    dark: Dark,
    signal: Callable[[Step], tuple[float, float]],
    then: Step | None = None,
) -> None:
    """`dark` is `sampled`. `signal` gives a step's expected exposure, and the level that it would reach."""
    most = sequencer.instrument.rig.safety.max_room_light
    if not (steps := looks(route, sequencer.instrument.rig)):
        return
    usable = route.sensor.saturation - float(np.median(dark.offset))
    exposures_ms = [min(signal(step)[0], LONGEST_LOOK_MS) for step in steps]
    frames = sequencer.unlit_bands(route, steps, exposures_ms, then)
    for step, frame in zip(steps, frames, strict=True):
        exposure_ms, level = signal(step)
        look_ms = frame.header.exposure_ms or exposure_ms
        stray = float(np.mean(frame.pixels[SAMPLE] - dark.offset - dark.rate * look_ms)) / usable
        share = stray * exposure_ms / look_ms / level
        if stray > OFFSET_DRIFT and share > most:
            raise RoomLightError(
                f"Room light reaches camera '{route.camera}': about {share:.0%} of the signal{step.at_band}, "
                f"where safety.max_room_light allows {most:.1%}. Darken the room."
            )
