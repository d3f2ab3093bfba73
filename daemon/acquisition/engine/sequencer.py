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
from ..instrument import Instrument, culprit
from ..safety.lamps import NOTE_EVERY_S
from .actuators import Actuator, mover_for
from .resolution import ResolvedAcquisition, Step

# A frame that a device spoilt is taken again as it is, then once more with that device reconnected.
ATTEMPTS = 3
# Of the pixels, with EM gain on.
MOST_AMPLIFIED_CLIPPING = 0.01


class Sequencer:
    """Takes the frames of one job. `pause`, `carry_on` and `stop` come from another thread."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.witness = LightPathCheck(instrument)
        self.frames_exposed = 0
        self.pauses = 0
        self.baselines = Baselines()
        self.enough: str | None = None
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

    def carry_on(self, vouched: bool = False) -> None:
        self._vouched = vouched
        self._running.set()

    def stop(self, enough: str | None = None) -> None:
        self.enough = enough
        self.instrument.halt()
        self._running.set()

    def sweep(
        self,
        route: ResolvedAcquisition,
        steps: Sequence[Step],
        exposure: Exposer,
        averaged: int = 1,
        triggered: bool = False,
    ) -> Generator[Frame, None, None]:
        """One well-exposed frame for each step, or the mean of several. Closes the light as it ends."""
        with self._moving(route, steps, triggered) as mover:
            for step, following in zip_longest(steps, steps[1:]):
                frame = self._expose_well(route, mover, step, exposure, following if averaged == 1 else step)
                if averaged > 1:
                    frame = self._average(route, mover, step, frame, averaged)
                    self._end_light(step, following)
                yield frame

    def interject(
        self, route: ResolvedAcquisition, step: Step, exposure_ms: float, following: Step | None
    ) -> Frame:
        """Between two frames of a sweep, a step that it has taken already, with or without its lamp."""
        if step.lamp is None:
            self.witness.confirm()
        return self._expose(route, self._last_mover, step, exposure_ms, following)

    def expose(self, route: ResolvedAcquisition, step: Step, exposure_ms: float) -> Frame:
        """One frame, outside any sweep."""
        with self._moving(route, [step]) as mover:
            return self._expose(route, mover, step, exposure_ms, None)

    def unlit(self, route: ResolvedAcquisition, exposure_ms: float) -> Frame:
        """A frame with every shutter closed, for which nothing moves."""
        return self._expose(route, Actuator(), Step(0, None), exposure_ms, None, through_wheels=False)

    def unlit_bands(
        self,
        route: ResolvedAcquisition,
        steps: Sequence[Step],
        exposures_ms: Sequence[float],
        then: Step | None = None,
    ) -> list[Frame]:
        """Through the wheels and each step's band, but with every shutter closed. Moves on to `then`."""
        unlit = [Step(step.index, None, step.wavelength_nm) for step in steps]
        mover = self._mover(route, [*unlit, then] if then else unlit, triggered=True)
        try:
            return [
                self._expose(route, mover, step, exposure_ms, following)
                for step, following, exposure_ms in zip(unlit, [*unlit[1:], then], exposures_ms, strict=True)
            ]
        finally:
            mover.finish()

    def tune_ahead(self, route: ResolvedAcquisition, step: Step) -> None:
        """So that the filter settles during other work. If it fails, the frame's own move tries again."""
        band = Step(step.index, None, step.wavelength_nm)
        with suppress(DeviceError):
            self._mover(route, [band]).reach(band)

    @contextmanager
    def _moving(
        self, route: ResolvedAcquisition, steps: Sequence[Step], triggered: bool = False
    ) -> Iterator[Actuator]:
        mover = self._mover(route, steps, triggered)
        try:
            yield mover
        finally:
            try:
                self.instrument.shutters.close()
            finally:
                mover.finish()

    def _mover(self, route: ResolvedAcquisition, steps: Sequence[Step], triggered: bool = False) -> Actuator:
        mover = mover_for(self.instrument, route, steps, triggered)
        mover.take_over(self._last_mover)
        self._last_mover = mover
        return mover

    def _move_on(self, mover: Actuator, step: Step, following: Step | None) -> None:
        """The exposure is surely over."""
        if step.lamp:
            self.witness.exposed(step.lamp)
        mover.leave(step, following)
        self._end_light(step, following)

    def _end_light(self, step: Step, following: Step | None) -> None:
        if following is None or following.lamp != step.lamp:
            self.witness.confirm()
            self.instrument.shutters.close()

    def _expose_well(
        self,
        route: ResolvedAcquisition,
        mover: Actuator,
        step: Step,
        exposure: Exposer,
        following: Step | None,
    ) -> Frame:
        while True:
            frame = self._expose(route, mover, step, exposure.choose(step.band), following)
            assert frame.header.exposure_ms
            reading, keep = exposure.judge(step.band, frame.pixels, frame.header.exposure_ms)
            if not keep:
                continue
            if route.amplified and reading.clipped + reading.glare > MOST_AMPLIFIED_CLIPPING:
                self.instrument.rest()
                raise BandloomError(
                    f"{route.camera}: it saturated with EM gain on, which ages it, "
                    "so the light was closed and the gain dropped. Lower em_gain or the exposure."
                )
            metered = {"level": reading.level, "clipped": reading.clipped, "glare": reading.glare}
            return Frame(frame.header.model_copy(update=metered), frame.pixels)

    def _average(
        self, route: ResolvedAcquisition, mover: Actuator, step: Step, first: Frame, count: int
    ) -> Frame:
        assert first.header.requested_exposure_ms
        others = (
            self._expose(route, mover, step, first.header.requested_exposure_ms, step)
            for _ in range(count - 1)
        )
        stack = np.stack([first.pixels, *(frame.pixels for frame in others)])
        mean = np.rint(stack.mean(axis=0, dtype=np.float32)).astype(stack.dtype)
        # A pixel that clipped in any frame has no true mean.
        peak = stack.max(axis=0)
        return Frame(first.header, np.where(peak >= route.sensor.saturation, peak, mean))

    def _expose(
        self,
        route: ResolvedAcquisition,
        mover: Actuator,
        step: Step,
        requested_ms: float,
        following: Step | None,
        through_wheels: bool = True,
    ) -> Frame:
        attempt = 1
        while True:
            try:
                self._hold_while_paused(mover)
                holds = self.instrument.shutters.wait_while_held()
                self.instrument.shutters.check()
                if self.instrument.configure(route.camera, route.acquisition.settings) != route.sensor:
                    raise BandloomError(f"{route.camera}: its settings changed during the job. Was it reset?")
                if through_wheels:
                    self.witness.turn_wheels(route.wheels)
                frame = self._expose_once(route, mover, step, requested_ms, following)
                if self.instrument.shutters.holds == holds:
                    return frame
            except DeviceError as error:
                if attempt == ATTEMPTS:
                    raise
                attempt += 1
                logging.getLogger(__name__).warning("Frame %d is taken again: %s", step.index, error)
                self._start_over(mover, error, reconnect=attempt == ATTEMPTS)

    def _expose_once(
        self,
        route: ResolvedAcquisition,
        mover: Actuator,
        step: Step,
        requested_ms: float,
        following: Step | None,
    ) -> Frame:
        camera, shutters = self.instrument.cameras[route.camera], self.instrument.shutters
        with self.instrument.exposure_deadline(route.camera, requested_ms):
            exposure_ms = camera.set_exposure(requested_ms)
        settled = mover.reach(step)
        position_um = mover.position_um
        if step.lamp:
            shutters.open(step.lamp)
        else:
            shutters.close()
        sleep_until(settled)
        shutters.enforce_dose(exposure_ms / 1000)
        shutters.check()
        self.frames_exposed += step.lamp is not None
        margin_ms = route.camera_spec.overlap_margin_ms if mover.overlaps else None
        mover.exposing(exposure_ms)
        started, ends = time.time(), time.perf_counter() + exposure_ms / 1000
        with self.instrument.exposure_deadline(route.camera, requested_ms):
            camera.snap()
        snapped = time.perf_counter()
        mover.snapped()
        try:
            if margin_ms is not None:
                sleep_until(snapped + margin_ms / 1000)
                self._move_on(mover, step, following)
        finally:
            # Some cameras refuse the next snap unless this one has been read.
            with self.instrument.exposure_deadline(route.camera, requested_ms):
                pixels = camera.read()
        self.last_frame_s = max(snapped - ends, 0.0), max(time.perf_counter() - ends, 0.0)
        shutters.check()
        if margin_ms is None:
            self._move_on(mover, step, following)
        header = FrameHeader(
            number=0,
            acquisition=route.acquisition.name,
            index=step.index,
            wavelength_nm=step.wavelength_nm,
            position_um=position_um,
            lamp=step.lamp,
            requested_exposure_ms=requested_ms,
            exposure_ms=exposure_ms,
            gain=route.acquisition.settings.em_gain,
            time=started,
        )
        return Frame(header, pixels)

    def _start_over(self, mover: Actuator, error: DeviceError, reconnect: bool) -> None:
        instrument, name = self.instrument, culprit(error)
        self.witness.confirm()
        self.witness.forget_wheels()
        instrument.rest()
        mover.forget()
        instrument.shutters.check()
        if reconnect and name in instrument.filters:
            identity = instrument.filters[name].identity
            instrument.release(name)
            instrument.connect()
            if instrument.filters[name].identity != identity:
                raise DeviceError(f"{name}: another filter now answers on its port.")
        elif reconnect and name in instrument.controllers:
            instrument.release(name)
            instrument.connect()

    def _hold_while_paused(self, mover: Actuator) -> None:
        while self._was_paused:
            self.witness.confirm()
            self.witness.forget_wheels()
            self.instrument.shutters.close()
            while not self._running.wait(NOTE_EVERY_S):
                self.instrument.lamps.watch()
            self._end_pause(mover)

    def _end_pause(self, mover: Actuator) -> None:
        self.instrument.shutters.check()
        mover.stand_aside()
        self._was_paused = False
        try:
            self.after_pause(self._vouched)
        except BaseException:
            self._was_paused = True  # The frame's next attempt must not pass it by.
            raise
        self._last_mover = mover
        self.pauses += 1
        self.instrument.shutters.check()
