"""The scan loop: move, light, expose, and move on for the next frame while the camera reads out."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest

import numpy as np

from ....protocols.clock import sleep_until
from ....protocols.errors import BandloomError, DeviceError
from ....protocols.frames import Frame, FrameHeader
from ..checks.brightness import Baselines
from ..checks.light_path import LightPathCheck
from ..exposure.auto_exposure import Exposer
from ..instrument import Instrument
from ..safety.lamps import NOTE_EVERY_S
from .actuators import Actuator, mover_for
from .resolution import Event, ResolvedAcquisition

# A frame that a device spoilt is taken again as it is, then once more with that device reconnected.
ATTEMPTS = 3
# Of the pixels, with EM gain on.
MOST_AMPLIFIED_CLIPPING = 0.01


class Sequencer:
    """Takes the frames of one job. `pause`, `resume` and `stop` come from another thread."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.light_path = LightPathCheck(instrument)
        self.frames_exposed = 0
        self.pauses = 0
        self.baselines = Baselines()
        self.stop_reason: str | None = None
        """Why the frames so far make a whole scan, once they do."""
        self.last_frame_s = 0.0, 0.0
        """How long after the last exposure's nominal end its snap returned, and its pixels came."""
        self.after_pause: Callable[[bool], None] = lambda vouched: None
        """Called before the first frame after a pause. It may take frames of its own, and pause again."""
        self._was_paused = self._vouched = False
        self._last_mover = Actuator()
        self._running = threading.Event()
        self._running.set()
        instrument.shutters.allow()

    def pause(self) -> None:
        self._running.clear()
        self._was_paused = True

    def resume(self, vouched: bool = False) -> None:
        self._vouched = vouched
        self._running.set()

    def stop(self, stop_reason: str | None = None) -> None:
        self.stop_reason = stop_reason
        self.instrument.halt()
        self._running.set()

    def sweep(
        self,
        resolved: ResolvedAcquisition,
        events: Sequence[Event],
        exposure: Exposer,
        averaged: int = 1,
        triggered: bool = False,
    ) -> Generator[Frame, None, None]:
        """One well-exposed frame for each step, or the mean of several. Closes the light as it ends."""
        with self._moving(resolved, events, triggered) as actuator:
            for event, following in zip_longest(events, events[1:]):
                frame = self._expose_well(
                    resolved, actuator, event, exposure, following if averaged == 1 else event
                )
                if averaged > 1:
                    frame = self._average(resolved, actuator, event, frame, averaged)
                    self._end_light(event, following)
                yield frame

    def interject(
        self, resolved: ResolvedAcquisition, event: Event, exposure_ms: float, following: Event | None
    ) -> Frame:
        """Between two frames of a sweep, a step that it has taken already, with or without its lamp."""
        if event.lamp is None:
            self.light_path.confirm()
        return self._expose(resolved, self._last_mover, event, exposure_ms, following)

    def expose(self, resolved: ResolvedAcquisition, event: Event, exposure_ms: float) -> Frame:
        """One frame, outside any sweep."""
        with self._moving(resolved, [event]) as actuator:
            return self._expose(resolved, actuator, event, exposure_ms, None)

    def unlit(self, resolved: ResolvedAcquisition, exposure_ms: float) -> Frame:
        """A frame with every shutter closed, for which nothing moves."""
        return self._expose(resolved, Actuator(), Event(0, None), exposure_ms, None, through_wheels=False)

    def unlit_bands(
        self,
        resolved: ResolvedAcquisition,
        events: Sequence[Event],
        exposures_ms: Sequence[float],
        then: Event | None = None,
    ) -> list[Frame]:
        """Through the wheels and each step's band, but with every shutter closed. Moves on to `then`."""
        unlit = [Event(event.index, None, event.wavelength_nm) for event in events]
        actuator = self._mover(resolved, [*unlit, then] if then else unlit, triggered=True)
        try:
            return [
                self._expose(resolved, actuator, event, exposure_ms, following)
                for event, following, exposure_ms in zip(unlit, [*unlit[1:], then], exposures_ms, strict=True)
            ]
        finally:
            actuator.finish()

    def tune_ahead(self, resolved: ResolvedAcquisition, event: Event) -> None:
        """So that the filter settles during other work. If it fails, the frame's own move tries again."""
        band = Event(event.index, None, event.wavelength_nm)
        with suppress(DeviceError):
            self._mover(resolved, [band]).reach(band)

    @contextmanager
    def _moving(
        self, resolved: ResolvedAcquisition, events: Sequence[Event], triggered: bool = False
    ) -> Iterator[Actuator]:
        actuator = self._mover(resolved, events, triggered)
        try:
            yield actuator
        finally:
            try:
                self.instrument.shutters.close()
            finally:
                actuator.finish()

    def _mover(
        self, resolved: ResolvedAcquisition, events: Sequence[Event], triggered: bool = False
    ) -> Actuator:
        actuator = mover_for(self.instrument, resolved, events, triggered)
        actuator.take_over(self._last_mover)
        self._last_mover = actuator
        return actuator

    def _move_on(self, actuator: Actuator, event: Event, following: Event | None) -> None:
        """The exposure is surely over."""
        if event.lamp:
            self.light_path.exposed(event.lamp)
        actuator.leave(event, following)
        self._end_light(event, following)

    def _end_light(self, event: Event, following: Event | None) -> None:
        if following is None or following.lamp != event.lamp:
            self.light_path.confirm()
            self.instrument.shutters.close()

    def _expose_well(
        self,
        resolved: ResolvedAcquisition,
        actuator: Actuator,
        event: Event,
        exposure: Exposer,
        following: Event | None,
    ) -> Frame:
        while True:
            frame = self._expose(resolved, actuator, event, exposure.choose(event.band), following)
            assert frame.header.exposure_ms
            reading, keep = exposure.judge(event.band, frame.pixels, frame.header.exposure_ms)
            if not keep:
                continue
            if resolved.amplified and reading.clipped + reading.glare > MOST_AMPLIFIED_CLIPPING:
                self.instrument.rest()
                raise BandloomError(
                    f"{resolved.camera}: it saturated with EM gain on, which ages it, "
                    "so the light was closed and the gain dropped. Lower em_gain or the exposure."
                )
            metered = {"level": reading.level, "clipped": reading.clipped, "glare": reading.glare}
            return Frame(frame.header.model_copy(update=metered), frame.pixels)

    def _average(
        self, resolved: ResolvedAcquisition, actuator: Actuator, event: Event, first: Frame, count: int
    ) -> Frame:
        assert first.header.requested_exposure_ms
        others = (
            self._expose(resolved, actuator, event, first.header.requested_exposure_ms, event)
            for _ in range(count - 1)
        )
        stack = np.stack([first.pixels, *(frame.pixels for frame in others)])
        mean = np.rint(stack.mean(axis=0, dtype=np.float32)).astype(stack.dtype)
        # A pixel that clipped in any frame has no true mean.
        peak = stack.max(axis=0)
        return Frame(first.header, np.where(peak >= resolved.sensor.saturation, peak, mean))

    def _expose(
        self,
        resolved: ResolvedAcquisition,
        actuator: Actuator,
        event: Event,
        requested_ms: float,
        following: Event | None,
        through_wheels: bool = True,
    ) -> Frame:
        attempt = 1
        while True:
            try:
                self._hold_while_paused(actuator)
                holds = self.instrument.shutters.wait_while_held()
                self.instrument.shutters.check()
                if (
                    self.instrument.configure(resolved.camera, resolved.acquisition.settings)
                    != resolved.sensor
                ):
                    raise BandloomError(
                        f"{resolved.camera}: its settings changed during the job. Was it reset?"
                    )
                if through_wheels:
                    self.light_path.turn_wheels(resolved.wheels)
                frame = self._expose_once(resolved, actuator, event, requested_ms, following)
                if self.instrument.shutters.holds == holds:
                    return frame
            except DeviceError as error:
                if attempt == ATTEMPTS:
                    raise
                attempt += 1
                logging.getLogger(__name__).warning("Frame %d is taken again: %s", event.index, error)
                self._start_over(actuator, error, reconnect=attempt == ATTEMPTS)

    def _expose_once(
        self,
        resolved: ResolvedAcquisition,
        actuator: Actuator,
        event: Event,
        requested_ms: float,
        following: Event | None,
    ) -> Frame:
        camera, shutters = self.instrument.cameras[resolved.camera], self.instrument.shutters
        with self.instrument.exposure_deadline(resolved.camera, requested_ms):
            exposure_ms = camera.set_exposure(requested_ms)
        settled = actuator.reach(event)
        position_um = actuator.position_um
        if event.lamp:
            shutters.open(event.lamp)
        else:
            shutters.close()
        sleep_until(settled)
        shutters.enforce_dose(exposure_ms / 1000)
        shutters.check()
        self.frames_exposed += event.lamp is not None
        margin_ms = resolved.camera_spec.overlap_margin_ms if actuator.overlaps else None
        actuator.exposing(exposure_ms)
        started, ends = time.time(), time.perf_counter() + exposure_ms / 1000
        with self.instrument.exposure_deadline(resolved.camera, requested_ms):
            camera.snap()
        snapped = time.perf_counter()
        actuator.snapped()
        try:
            if margin_ms is not None:
                sleep_until(snapped + margin_ms / 1000)
                self._move_on(actuator, event, following)
        finally:
            # Some cameras refuse the next snap unless this one has been read.
            with self.instrument.exposure_deadline(resolved.camera, requested_ms):
                pixels = camera.read()
        self.last_frame_s = max(snapped - ends, 0.0), max(time.perf_counter() - ends, 0.0)
        shutters.check()
        if margin_ms is None:
            self._move_on(actuator, event, following)
        header = FrameHeader(
            number=0,
            acquisition=resolved.acquisition.name,
            index=event.index,
            wavelength_nm=event.wavelength_nm,
            position_um=position_um,
            lamp=event.lamp,
            requested_exposure_ms=requested_ms,
            exposure_ms=exposure_ms,
            gain=resolved.acquisition.settings.em_gain,
            time=started,
        )
        return Frame(header, pixels)

    def _start_over(self, actuator: Actuator, error: DeviceError, reconnect: bool) -> None:
        instrument, name = self.instrument, error.device
        self.light_path.confirm()
        self.light_path.forget_wheels()
        instrument.rest()
        actuator.forget()
        instrument.shutters.check()
        if reconnect and name in instrument.filters:
            identity = instrument.filters[name].identity
            instrument.release(name)
            instrument.connect()
            if instrument.filters[name].identity != identity:
                raise DeviceError("another filter now answers on its port.", name)
        elif reconnect and name in instrument.controllers:
            instrument.release(name)
            instrument.connect()

    def _hold_while_paused(self, actuator: Actuator) -> None:
        while self._was_paused:
            self.light_path.confirm()
            self.light_path.forget_wheels()
            self.instrument.shutters.close()
            while not self._running.wait(NOTE_EVERY_S):
                self.instrument.lamps.watch()
            self._end_pause(actuator)

    def _end_pause(self, actuator: Actuator) -> None:
        self.instrument.shutters.check()
        actuator.stand_aside()
        self._was_paused = False
        try:
            self.after_pause(self._vouched)
        except BaseException:
            self._was_paused = True  # The frame's next attempt must not pass it by.
            raise
        self._last_mover = actuator
        self.pauses += 1
        self.instrument.shutters.check()
