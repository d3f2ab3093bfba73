"""Exposes an earlier frame again, and decides whether its light has changed."""

from ....protocols.errors import DeviceError
from ....protocols.frames import Frame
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
        self.lamp, self.change = lamp, change


def repeat_ms(earlier: Brightness) -> float:
    exposure_ms = earlier.header.requested_exposure_ms or LONG_MS
    shortest = max(LONG_MS, earlier.resolved.camera_spec.min_exposure_ms)
    return min(exposure_ms, max(exposure_ms / 4, shortest))


def differs(earlier: Brightness, again: Frame, rig: Rig, frames_between: int = 2) -> Change | None:
    """The change, if it is too large to pass."""
    resolved, limit = earlier.resolved, rig.safety.max_lamp_change
    if limit >= 1:
        return None
    change = measure_change(earlier, Brightness.of(again, resolved, earlier.dark))
    if change.gain < 1 and resolved.acquisition.mode == "fluorescence":
        lit_s = frames_between * ((earlier.header.exposure_ms or 0) + resolved.camera_spec.readout_ms) / 1000
        limit += min(BLEACHING[0] * lit_s, BLEACHING[1])
    return change if change.exceeds(limit) else None


def check_lamp(sequencer: Sequencer, earlier: Brightness, exposed_then: int) -> None:
    """`exposed_then` is what the sequencer's `frames_exposed` was. Nothing is stored."""
    instrument, lamp = sequencer.instrument, earlier.header.lamp
    assert lamp
    again = sequencer.expose(earlier.resolved, earlier.event, repeat_ms(earlier))
    if measure_change(earlier, now := Brightness.of(again, earlier.resolved, earlier.dark)).exceeds(0) and (
        now.mean < UNLIT_GAIN * earlier.mean
    ):
        if not instrument.lamps.has_readback(lamp):
            instrument.lamps.went_out(lamp)
        raise no_light(lamp)
    if change := differs(earlier, again, instrument.rig, sequencer.frames_exposed - exposed_then):
        raise LampChangeError(lamp, change)


def no_light(lamp: str) -> DeviceError:
    return DeviceError("no light from it reaches the camera. Check it, its shutter and the lens cap.", lamp)
