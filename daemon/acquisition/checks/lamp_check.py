"""Exposes an earlier frame again, and decides whether its light has changed."""

from ....protocols.data.events import Event
from ....protocols.errors import DeviceError
from ....protocols.rig import Rig
from ..engine.sequencer import Sequencer
from .ambient_light import LightError
from .brightness import Brightness, Change, measure_change

# A longer frame is repeated for a quarter of its time, which measures its mean as well for less dose.
LONG_MS = 100.0
# What a fluorophore may lose in each second of light, and at most.
BLEACHING = (0.002, 0.25)
UNLIT_GAIN = 0.05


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
