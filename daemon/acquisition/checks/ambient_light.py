"""Background frames: what a camera sees with every lamp's shutter closed."""

from collections.abc import Callable

from ....protocols.data.cube import Dark
from ....protocols.data.events import Event
from ....protocols.errors import BandloomError
from ....protocols.rig import Rig
from ..engine.resolution import ResolvedAcquisition, nearest
from ..engine.sequencer import Sequencer
from .brightness import Brightness

# Mercury's green line, the infrared of daylight and bulbs, and the red phosphor of tubes and LEDs.
TELLING_BANDS_NM = (546.0, 850.0, 611.0)
# Each further background frame must be a small part of the scan's time.
BANDS_PER_BACKGROUND = 150
LONGEST_BACKGROUND_MS = 100.0


class LightError(BandloomError):
    """Frames had, or would have, other light than their references."""

    reached_stored = False
    """Whether it may have begun before the frames that were stored."""


class AmbientLightError(LightError):
    def __init__(self, message: str, background: Brightness) -> None:
        super().__init__(message)
        self.background = background


def background_events(resolved: ResolvedAcquisition, rig: Rig) -> list[Event]:
    if rig.safety.max_room_light >= 1:
        return []
    bands = TELLING_BANDS_NM[: 1 + len(resolved.acquisition.bands or ()) // BANDS_PER_BACKGROUND]
    return list({event.index: event for event in (nearest(resolved.events, nm) for nm in bands)}.values())


def background_ms(lit_ms: float) -> float:
    return min(lit_ms, LONGEST_BACKGROUND_MS)


def check_ambient_light(
    sequencer: Sequencer,
    resolved: ResolvedAcquisition,
    dark: Dark,
    signal: Callable[[Event], tuple[float, float]],
    then: Event | None = None,
) -> None:
    """Takes and checks background frames. `signal` gives an event's expected exposure and level."""
    rig = sequencer.instrument.rig
    if not (events := background_events(resolved, rig)):
        return
    exposures_ms = [background_ms(signal(event)[0]) for event in events]
    for event, frame in zip(events, sequencer.backgrounds(resolved, events, exposures_ms, then), strict=True):
        exposure_ms, level = signal(event)
        check_background(Brightness(frame, resolved, dark), level / exposure_ms, rig)


def check_background(background: Brightness, level_per_ms: float, rig: Rig) -> None:
    """Raises if a background frame holds too much light beside a signal this bright."""
    resolved, most = background.resolved, rig.safety.max_room_light
    share = background.mean / max(level_per_ms, background.floor)
    if most < 1 and background.mean > background.floor and share > most:
        raise AmbientLightError(
            f"Room light reaches camera '{resolved.camera}': about {share:.0%} of the signal"
            f"{background.event.at_band}, where safety.max_room_light allows {most:.1%}. Darken the room.",
            background,
        )
