"""Runs events: moves, lights, exposes, and moves on for the next frame while the camera reads out."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import zip_longest

import numpy as np

from ....protocols.clock import sleep_until
from ....protocols.data.events import Event
from ....protocols.errors import BandloomError, DeviceError
from ....protocols.frames import Frame, FrameHeader
from ..actuators.actuator import ActuatorGroup
from ..actuators.registry import actuators_of
from ..checks.brightness import Baselines
from ..checks.light_path import LightPathCheck
from ..exposure.auto_exposure import Exposer
from ..instrument import Instrument
from ..safety.lamps import NOTE_EVERY_S
from ..safety.shutters import HELD_POLL_S
from .resolution import ResolvedAcquisition

# A frame that a device spoilt is taken again as it is, then once more with that device reconnected.
ATTEMPTS = 3
# Of the pixels, with EM gain on.
MOST_AMPLIFIED_CLIPPING = 0.01


class Sequencer:
    """Takes the frames of one job. `pause`, `resume` and `stop` come from another thread."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.light_path = LightPathCheck(instrument)
        self.actuators = actuators_of(instrument, self.light_path)
        self.started = time.perf_counter()
        """The moment from which events count their earliest start."""
        self.frames_exposed = self.pauses = 0
        self.baselines = Baselines()
        self.stop_reason: str | None = None
        """Why the frames so far make a whole scan, once they do."""
        self.last_frame_s = 0.0, 0.0
        """How long after the last exposure's nominal end its snap returned, and its pixels came."""
        self.after_pause: Callable[[bool], None] = lambda vouched: None
        """Called before the first frame after a pause. It may take frames of its own, and pause again."""
        self._was_paused = self._vouched = False
        self._group = self._no_sequence = ActuatorGroup(self.actuators, instrument.shutters.check)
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

    def run(
        self,
        resolved: ResolvedAcquisition,
        events: Sequence[Event],
        exposure: Exposer,
        averaged: int = 1,
        triggered: bool = False,
    ) -> Generator[Frame, None, None]:
        """Gives a well-exposed frame for each event, or the mean of several. Closes the light as it ends."""
        with self._sequence(resolved, events, triggered):
            for event, following in zip_longest(events, events[1:]):
                if averaged == 1:
                    yield self._expose_well(resolved, event, exposure, following)
                    continue
                frame = self._average(resolved, event, exposure, averaged)
                self._end_light(event, following)
                yield frame

    def expose(
        self, resolved: ResolvedAcquisition, event: Event, exposure_ms: float, following: Event | None = None
    ) -> Frame:
        """Takes one frame: by itself or, between two frames of `run`, of an event that was taken already."""
        if self._group is self._no_sequence:
            with self._sequence(resolved, [event]):
                return self._expose(resolved, event, exposure_ms, None)
        if event.channel.lamp is None:
            self.light_path.confirm()
        return self._expose(resolved, event, exposure_ms, following)

    def unlit(self, resolved: ResolvedAcquisition, exposure_ms: float) -> Frame:
        """Takes a frame with every shutter closed, for which nothing moves."""
        return self._expose(resolved, Event(0), exposure_ms, None)

    def backgrounds(
        self,
        resolved: ResolvedAcquisition,
        events: Sequence[Event],
        exposures_ms: Sequence[float],
        then: Event | None,
    ) -> list[Frame]:
        """Takes a frame through each event's channel with every shutter closed, and moves on to `then`."""
        unlit = [event.in_place.lit_by(None) for event in events]
        with self._sequence(resolved, [*unlit, then] if then else unlit, triggered=True):
            return [
                self._expose(resolved, *each)
                for each in zip(unlit, exposures_ms, [*unlit[1:], then], strict=True)
            ]

    def move_ahead(self, event: Event) -> None:
        """Starts devices that can settle during other work. After a failure, the frame's move tries again."""
        for name, target in event.targets.items():
            if (actuator := self.actuators[name]).moves_ahead and actuator.target != target:
                with suppress(DeviceError):
                    actuator.start(target)

    @contextmanager
    def _sequence(
        self, resolved: ResolvedAcquisition, events: Sequence[Event], triggered: bool = False
    ) -> Iterator[None]:
        shutters, actuators = self.instrument.shutters, dict(self.actuators)
        for name, actuator in self.actuators.items():
            targets = [event.targets[name] for event in events if name in event.targets]
            if not targets:
                actuator.invalidate()  # Nothing watches it meanwhile.
            elif triggered:
                actuators[name] = actuator.load(resolved, targets)
        with ExitStack() as ending:
            ending.callback(setattr, self, "_group", self._group)
            self._group = ActuatorGroup(actuators, shutters.check)
            for actuator in self._group.triggered:
                ending.callback(actuator.unload)
            ending.callback(shutters.close)
            yield

    def _advance(self, event: Event, following: Event | None) -> None:
        """Moves on, once the exposure is surely over."""
        if lamp := event.channel.lamp:
            self.light_path.exposed(lamp)
        self._group.verify_and_advance(event, following)
        self._end_light(event, following)

    def _end_light(self, event: Event, following: Event | None) -> None:
        if following is None or following.channel.lamp != event.channel.lamp:
            self._close_light()

    def _close_light(self) -> None:
        self.light_path.confirm()
        self.instrument.shutters.close()

    def _expose_well(
        self, resolved: ResolvedAcquisition, event: Event, exposure: Exposer, following: Event | None
    ) -> Frame:
        while True:
            frame = self._expose(resolved, event, exposure.choose(event.band), following)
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

    def _average(self, resolved: ResolvedAcquisition, event: Event, exposure: Exposer, count: int) -> Frame:
        first, pauses = self._expose_well(resolved, event, exposure, event), self.pauses
        requested_ms = first.header.requested_exposure_ms
        assert requested_ms
        others = (self._expose(resolved, event, requested_ms, event) for _ in range(count - 1))
        stack = np.stack([first.pixels, *(frame.pixels for frame in others)])
        if self.pauses != pauses:  # The subject has moved meanwhile.
            return self._average(resolved, event, exposure, count)
        mean = np.rint(stack.mean(axis=0, dtype=np.float32)).astype(stack.dtype)
        # A pixel that clipped in any frame has no true mean.
        peak = stack.max(axis=0)
        return Frame(first.header, np.where(peak >= resolved.sensor.saturation, peak, mean))

    def _expose(
        self, resolved: ResolvedAcquisition, event: Event, requested_ms: float, following: Event | None
    ) -> Frame:
        attempt, instrument, camera = 1, self.instrument, resolved.camera
        while True:
            try:
                if event.earliest_s:
                    self._wait_until(self.started + event.earliest_s)
                self._hold_while_paused()
                holds = instrument.shutters.wait_while_held()
                instrument.shutters.check()
                if instrument.configure(camera, resolved.acquisition.settings) != resolved.sensor:
                    raise BandloomError(f"{camera}: its settings changed during the job. Was it reset?")
                frame = self._expose_once(resolved, event, requested_ms, following)
                if instrument.shutters.holds == holds:
                    return frame
            except DeviceError as error:
                if attempt == ATTEMPTS:
                    raise
                attempt += 1
                logging.getLogger(__name__).warning("Frame %d is taken again: %s", event.index, error)
                self._start_over(error.device, reconnect=attempt == ATTEMPTS)

    def _expose_once(
        self, resolved: ResolvedAcquisition, event: Event, requested_ms: float, following: Event | None
    ) -> Frame:
        camera, shutters = self.instrument.cameras[resolved.camera], self.instrument.shutters
        group, lamp = self._group, event.channel.lamp
        with self.instrument.exposure_deadline(resolved.camera, requested_ms):
            exposure_ms = camera.set_exposure(requested_ms)
        settled = group.move(event)
        position_um = group.position_um(event) if event.positions_um else None
        if lamp:
            shutters.open(lamp)
        else:
            shutters.close()
        sleep_until(settled)
        shutters.enforce_dose(exposure_ms / 1000)
        shutters.check()
        self.frames_exposed += lamp is not None
        margin_ms = None if group.triggered else resolved.camera_spec.overlap_margin_ms
        for actuator in group.triggered:
            actuator.exposing(exposure_ms)
        started, ends = time.time(), time.perf_counter() + exposure_ms / 1000
        with self.instrument.exposure_deadline(resolved.camera, requested_ms):
            camera.snap()
        snapped = time.perf_counter()
        for actuator in group.triggered:
            actuator.snapped()
        try:
            if margin_ms is not None:
                sleep_until(snapped + margin_ms / 1000)
                self._advance(event, following)
        finally:
            # Some cameras refuse the next snap unless this one has been read.
            with self.instrument.exposure_deadline(resolved.camera, requested_ms):
                pixels = camera.read()
        self.last_frame_s = max(snapped - ends, 0.0), max(time.perf_counter() - ends, 0.0)
        shutters.check()
        if margin_ms is None:
            self._advance(event, following)
        header = FrameHeader(
            number=0,
            acquisition=resolved.acquisition.name,
            index=event.index,
            t=event.at.t,
            p=event.at.p,
            z=event.at.z,
            wavelength_nm=event.channel.centre_nm,
            position_um=position_um,
            lamp=lamp,
            requested_exposure_ms=requested_ms,
            exposure_ms=exposure_ms,
            gain=resolved.acquisition.settings.em_gain,
            time=started,
        )
        return Frame(header, pixels)

    def _start_over(self, device: str, reconnect: bool) -> None:
        instrument = self.instrument
        self.light_path.confirm()
        instrument.rest()
        self._invalidate()
        instrument.shutters.check()
        tunable = instrument.filters.get(device)
        if reconnect and (tunable or device in instrument.controllers):
            identity = tunable and tunable.identity
            instrument.release(device)
            instrument.connect()
            if tunable and instrument.filters[device].identity != identity:
                raise DeviceError("another filter now answers on its port.", device)

    def _invalidate(self) -> None:
        for actuator in self._group.actuators.values():
            actuator.invalidate()

    def _wait_until(self, moment: float) -> None:
        while (left := moment - time.perf_counter()) > 0:
            self._close_light()
            self.instrument.shutters.check()
            self.instrument.lamps.watch()
            time.sleep(min(left, HELD_POLL_S))

    def _hold_while_paused(self) -> None:
        while self._was_paused:
            self._close_light()
            while not self._running.wait(NOTE_EVERY_S):
                self.instrument.lamps.watch()
            self.instrument.shutters.check()
            self._invalidate()
            for actuator in self._group.triggered:
                actuator.disarm()
            self._was_paused = False
            try:
                self.after_pause(self._vouched)
            except BaseException:
                self._was_paused = True  # The frame's next attempt must not pass it by.
                raise
            self.pauses += 1
            self.instrument.shutters.check()
