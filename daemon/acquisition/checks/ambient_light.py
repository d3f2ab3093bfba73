"""Background frames: what a camera sees with every lamp's shutter closed."""

from collections.abc import Callable

from ....protocols.data.cube import Dark
from ....protocols.errors import BandloomError
from ....protocols.frames import Frame
from ....protocols.rig import Rig
from ..engine.resolution import ResolvedAcquisition, Step
from ..engine.sequencer import Sequencer
from .brightness import Brightness

# Mercury's green line, the infrared of daylight and bulbs, and the red phosphor of tubes and LEDs.
TELLING_BANDS_NM = (546.0, 850.0, 611.0)
# Each further look must be a small part of the scan's time.
BANDS_PER_LOOK = 150
LONGEST_LOOK_MS = 100.0


class LightError(BandloomError):
    """Frames had, or would have, other light than their references."""

    reached_stored = False
    """Whether it may have begun before the frames that were stored."""


class RoomLightError(LightError):
    def __init__(self, message: str, background: Brightness) -> None:
        super().__init__(message)
        self.background = background


def looks(route: ResolvedAcquisition, rig: Rig) -> list[Step]:
    if rig.safety.max_room_light >= 1:
        return []
    bands = TELLING_BANDS_NM[: 1 + len(route.acquisition.bands or ()) // BANDS_PER_LOOK]
    return list(dict.fromkeys(min(route.steps, key=lambda step: abs(step.band - nm)) for nm in bands))


def check_room(
    sequencer: Sequencer,
    route: ResolvedAcquisition,
    dark: Dark,
    signal: Callable[[Step], tuple[float, float]],
    then: Step | None = None,
) -> None:
    """`signal` gives a step's expected exposure, and the level that it would reach."""
    rig = sequencer.instrument.rig
    if not (steps := looks(route, rig)):
        return
    exposures_ms = [min(signal(step)[0], LONGEST_LOOK_MS) for step in steps]
    for step, frame in zip(steps, sequencer.unlit_bands(route, steps, exposures_ms, then), strict=True):
        exposure_ms, level = signal(step)
        check_background(frame, route, dark, level / exposure_ms, rig)


def check_background(
    frame: Frame, route: ResolvedAcquisition, dark: Dark, level_per_ms: float, rig: Rig
) -> None:
    """Raises if that frame holds too much light beside a signal this bright."""
    background, most = Brightness.of(frame, route, dark), rig.safety.max_room_light
    share = background.mean / max(level_per_ms, background.floor)
    if most < 1 and background.mean > background.floor and share > most:
        raise RoomLightError(
            f"Room light reaches camera '{route.camera}': about {share:.0%} of the signal"
            f"{background.step.at_band}, where safety.max_room_light allows {most:.1%}. Darken the room.",
            background,
        )
