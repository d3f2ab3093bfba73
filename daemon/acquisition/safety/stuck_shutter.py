"""Tells a shutter that is stuck open from room light, and watches for it to close."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ....protocols.clock import sleep_until
from ....protocols.errors import BandloomError, DeviceError
from ..checks.ambient_light import LightError, RoomLightError
from ..checks.brightness import OFFSET_DRIFT, Brightness, measure_change
from ..engine.resolution import ResolvedAcquisition, Step, resolve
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
def blamed(sequencer: Sequencer) -> Iterator[None]:
    """Room light that proves to be a lamp's own is raised as such."""
    try:
        yield
    except RoomLightError as error:
        found: LightError = error
        with suppress(DeviceError, LightCutError):
            found = _blame(error, sequencer)
        raise found from None


def _blame(error: RoomLightError, sequencer: Sequencer) -> LightError:
    """Opens each of the acquisition's own lamps for one short frame: one that adds nothing was shining."""
    route = error.background.route
    for lamp in route.lamps:
        own = (step for step in route.steps if step.lamp == lamp)
        nearest = min(own, key=lambda step: abs(step.band - error.background.step.band))
        step = Step(nearest.index, lamp, nearest.wavelength_nm)
        if closed := _shines_when_closed(sequencer, step, error.background):
            stuck = StuckShutter(
                lamp=lamp,
                acquisition=route.acquisition,
                wavelength_nm=step.wavelength_nm,
                exposure_ms=closed.header.requested_exposure_ms or 0.0,
                offset=float(closed.dark.offset + closed.dark.rate * (closed.header.exposure_ms or 0)),
                level=closed.mean * (closed.header.exposure_ms or 0),
            )
            sequencer.instrument.shutters.note_stuck(stuck)
            found = LightError(stuck.message)
            found.reached_stored = error.reached_stored
            return found
    return error


def look_again(instrument: Instrument) -> None:
    """Takes back the word that a shutter is stuck, if the camera now sees the dark.

    It goes round the sequencer, since it runs between jobs and must not undo an abort of the next one.
    """
    if not (stuck := instrument.shutters.stuck):
        return
    try:
        route = resolve(stuck.acquisition, instrument)
        counts = float(np.mean(_background(instrument, route, stuck)))
    except BandloomError as error:
        instrument.recover(error)
        return
    instrument.rest()
    level = (counts - stuck.offset) / (route.sensor.saturation - stuck.offset)
    if level < max(DARK_AGAIN * stuck.level, 2 * OFFSET_DRIFT):
        instrument.shutters.note_stuck(None)


def _shines_when_closed(sequencer: Sequencer, step: Step, seen: Brightness) -> Brightness | None:
    route, exposure_ms = seen.route, seen.header.requested_exposure_ms or 0.0

    def expose(step: Step) -> Brightness:
        return Brightness.of(sequencer.expose(route, step, exposure_ms), route, seen.dark)

    closed, shortest = expose(step.unlit), route.camera_spec.min_exposure_ms
    while closed.mean * exposure_ms > BRIGHTEST_MEAN and exposure_ms > shortest:
        exposure_ms = max(exposure_ms / SHORTER, shortest)
        closed = expose(step.unlit)
    if closed.precision < LEAST_PRECISION or closed.mean > closed.ceiling:
        return None
    opened = expose(step)
    # Between two background frames, in case the room's light has just gone or the subject has moved.
    changes = (measure_change(each, opened) for each in (closed, expose(step.unlit)))
    return None if any(change.exceeds(LEAST_ADDED) for change in changes) else closed


def _background(instrument: Instrument, route: ResolvedAcquisition, stuck: StuckShutter) -> np.ndarray:
    camera, spec = instrument.cameras[route.camera], route.camera_spec
    for name, position in route.wheels.items():
        instrument.turn_wheel(name, position)
    if spec.filter and stuck.wavelength_nm:
        sleep_until(instrument.filters[spec.filter].tune(stuck.wavelength_nm))
    with instrument.exposure_deadline(route.camera, stuck.exposure_ms):
        camera.set_exposure(stuck.exposure_ms)
        camera.snap()
        return camera.read()
