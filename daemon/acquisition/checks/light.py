"""Checks the light with test exposures: background frames for the room, and a repeated frame for a lamp."""

from collections.abc import Callable

from ....protocols.data.cube import Dark
from ....protocols.data.events import Event
from ....protocols.errors import BandloomError, DeviceError
from ....protocols.rig import Rig
from ..engine.resolution import ResolvedAcquisition, nearest
from ..engine.sequencer import Sequencer
from .brightness import Brightness, Change, measure_change

# Mercury's green line, the infrared of daylight and bulbs, and the red phosphor of tubes and LEDs.
TELLING_BANDS_NM = (546.0, 850.0, 611.0)
# Each further background frame must be a small part of the scan's time.
BANDS_PER_BACKGROUND = 150
LONGEST_BACKGROUND_MS = 100.0
# A longer frame is repeated for a quarter of its time, which measures its mean as well for less dose.
LONG_MS = 100.0
# What a fluorophore may lose in each second of light, and at most.
BLEACHING = (0.002, 0.25)
UNLIT_GAIN = 0.05


class LightError(BandloomError):
    """Frames had, or would have, other light than their references."""

    reached_stored = False
    """Whether it may have begun before the frames that were stored."""


class AmbientLightError(LightError):
    def __init__(self, message: str, background: Brightness) -> None:
        super().__init__(message)
        self.background = background


def background_events(resolved: ResolvedAcquisition, rig: Rig) -> list[Event]:
    if rig.safety.max_room_light >= 1 or not resolved.can_close_light:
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
    events = list(
        {each.index: each for each in (_weakest_like(one, resolved, signal) for one in events)}.values()
    )
    exposures_ms = [background_ms(signal(event)[0]) for event in events]
    for event, frame in zip(events, sequencer.backgrounds(resolved, events, exposures_ms, then), strict=True):
        exposure_ms, level = signal(event)
        check_background(Brightness(frame, resolved, dark), level / exposure_ms, rig)


def _weakest_like(
    event: Event, resolved: ResolvedAcquisition, signal: Callable[[Event], tuple[float, float]]
) -> Event:
    """Gives the dimmest of the events that get the same room light, as all the bands of an LED array do."""
    alike = (each for each in resolved.events if each.targets == event.targets)
    return min(alike, key=lambda each: signal(each)[1] / signal(each)[0])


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


class LampChangeError(LightError):
    def __init__(self, lamp: str, change: Change) -> None:
        super().__init__(
            f"The light of lamp '{lamp}' has changed by {change.gain - 1:+.0%}, more than "
            "safety.max_lamp_change allows, or something else is in view. Put it back as it was and "
            "`resume`, or take new references and scan anew."
        )
        self.lamp = lamp


def expose_again(sequencer: Sequencer, earlier: Brightness, following: Event | None = None) -> Brightness:
    exposure_ms = earlier.header.requested_exposure_ms or LONG_MS
    shortest = max(LONG_MS, earlier.resolved.camera_spec.min_exposure_ms)
    repeat_ms = min(exposure_ms, max(exposure_ms / 4, shortest))
    return earlier.again(sequencer.expose(earlier.resolved, earlier.event, repeat_ms, following))


def has_changed(
    sequencer: Sequencer, earlier: Brightness, frames_between: int = 2, following: Event | None = None
) -> bool:
    """Exposes a frame again, and says whether its light differs by more than the rig allows."""
    change = measure_change(earlier, expose_again(sequencer, earlier, following))
    return _is_too_large(change, earlier, sequencer.instrument.rig, frames_between)


def check_lamp(sequencer: Sequencer, earlier: Brightness, exposed_then: int) -> None:
    """Raises if a frame's lamp has changed or gone out since `frames_exposed` was `exposed_then`."""
    instrument, lamp = sequencer.instrument, earlier.header.lamp
    assert lamp
    change = measure_change(earlier, now := expose_again(sequencer, earlier))
    if change.exceeds(0) and now.mean < UNLIT_GAIN * earlier.mean:
        if not instrument.lamps.has_readback(lamp):
            instrument.lamps.went_out(lamp)
        raise no_light(lamp)
    if _is_too_large(change, earlier, instrument.rig, sequencer.frames_exposed - exposed_then):
        raise LampChangeError(lamp, change)


def check_lamps(sequencer: Sequencer) -> None:
    """Checks each lamp against its baseline; the last first, since its light path is still in place."""
    for baseline in reversed(sequencer.baselines.values()):
        check_lamp(sequencer, *baseline)


def _is_too_large(change: Change, earlier: Brightness, rig: Rig, frames_between: int) -> bool:
    resolved, limit = earlier.resolved, rig.safety.max_lamp_change
    if change.gain < 1 and resolved.fluorescent:
        lit_s = frames_between * ((earlier.header.exposure_ms or 0) + resolved.camera_spec.readout_ms) / 1000
        limit += min(BLEACHING[0] * lit_s, BLEACHING[1])
    return rig.safety.max_lamp_change < 1 and change.exceeds(limit)


def no_light(lamp: str) -> DeviceError:
    return DeviceError("no light from it reaches the camera. Check it, its shutter and the lens cap.", lamp)
