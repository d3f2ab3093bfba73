"""Tells a shutter that is stuck open from room light, and watches for it to close."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ....protocols.clock import sleep_until
from ....protocols.data.events import Event
from ....protocols.errors import BandloomError, DeviceError
from ..actuators.actuator import ActuatorGroup
from ..actuators.registry import actuators_of
from ..checks.brightness import OFFSET_DRIFT, Brightness, measure_change
from ..checks.light import AmbientLightError, LightError
from ..checks.light_path import LightPathCheck
from ..engine.resolution import ResolvedAcquisition, nearest
from ..engine.sequencer import Sequencer
from ..instrument import Instrument
from .shutters import LightCutError, StuckShutter

# A lamp that adds less than this to the background was shining already.
LEAST_ADDED = 0.01
# In multiples of what an offset may wander by: any less, and a lamp that adds nothing may just be dim.
LEAST_PRECISION = 20
# Of what was seen through the stuck shutter.
DARK_AGAIN = 0.05
BRIGHTEST_MEAN = 0.3
SHORTER = 6


@contextmanager
def diagnosing(sequencer: Sequencer) -> Iterator[None]:
    """Raises ambient light that proves to be a lamp's own as a stuck shutter."""
    try:
        yield
    except AmbientLightError as error:
        found: LightError = error
        with suppress(DeviceError, LightCutError):
            found = _diagnose(error, sequencer)
        raise found from None


def _diagnose(error: AmbientLightError, sequencer: Sequencer) -> LightError:
    """Opens each of the acquisition's own lamps for one short frame: one that adds nothing was shining."""
    resolved = error.background.resolved
    for lamp in resolved.lamps:
        own = (event for event in resolved.events if event.channel.lamp == lamp)
        event = nearest(own, error.background.event.band).in_place
        if closed := _shines_when_closed(sequencer, event, error.background):
            stuck = StuckShutter(
                lamp=lamp,
                acquisition=resolved.acquisition,
                wavelength_nm=event.channel.centre_nm,
                exposure_ms=closed.header.requested_exposure_ms or 0.0,
                offset=float(closed.dark.offset + closed.dark.rate * (closed.header.exposure_ms or 0)),
                level=closed.mean * (closed.header.exposure_ms or 0),
            )
            sequencer.instrument.shutters.note_stuck(stuck)
            found = LightError(stuck.message)
            found.reached_stored = error.reached_stored
            return found
    return error


def recheck(instrument: Instrument) -> None:
    """Clears the record of a stuck shutter, if the camera now sees the dark.

    It goes round the sequencer, since it runs between jobs and must not undo an abort of the next one.
    """
    if not (stuck := instrument.shutters.stuck):
        return
    try:
        resolved = ResolvedAcquisition(stuck.acquisition, instrument)
        counts = float(np.mean(_background(instrument, resolved, stuck)))
    except BandloomError as error:
        instrument.recover(error)
        return
    instrument.rest()
    level = (counts - stuck.offset) / (resolved.sensor.saturation - stuck.offset)
    if level < max(DARK_AGAIN * stuck.level, 2 * OFFSET_DRIFT):
        instrument.shutters.note_stuck(None)


def _shines_when_closed(sequencer: Sequencer, event: Event, seen: Brightness) -> Brightness | None:
    resolved, exposure_ms = seen.resolved, seen.header.requested_exposure_ms or 0.0

    def expose(event: Event) -> Brightness:
        return seen.again(sequencer.expose(resolved, event, exposure_ms))

    closed, shortest = expose(event.lit_by(None)), resolved.camera_spec.min_exposure_ms
    while closed.mean * exposure_ms > BRIGHTEST_MEAN and exposure_ms > shortest:
        exposure_ms = max(exposure_ms / SHORTER, shortest)
        closed = expose(event.lit_by(None))
    if closed.precision < LEAST_PRECISION or closed.mean > closed.ceiling:
        return None
    opened = expose(event)
    # Between two background frames, in case the room's light has just gone or the subject has moved.
    changes = (measure_change(each, opened) for each in (closed, expose(event.lit_by(None))))
    return None if any(change.exceeds(LEAST_ADDED) for change in changes) else closed


def _background(instrument: Instrument, resolved: ResolvedAcquisition, stuck: StuckShutter) -> np.ndarray:
    camera, event = instrument.cameras[resolved.camera], nearest(resolved.events, stuck.wavelength_nm or 0)
    sleep_until(ActuatorGroup(actuators_of(instrument, LightPathCheck(instrument))).move(event.in_place))
    with instrument.exposure_deadline(resolved.camera, stuck.exposure_ms):
        camera.set_exposure(stuck.exposure_ms)
        camera.snap()
        return camera.read()
