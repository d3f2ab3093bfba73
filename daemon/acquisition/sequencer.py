"""The scan loop: tune, light, expose, and tune for the next band while the camera reads out."""

import threading
import time
from collections.abc import Generator, Sequence
from itertools import zip_longest

import numpy as np

from ...protocols.frames import Frame, FrameHeader
from .exposure import Exposure
from .instrument import Instrument
from .route import Route, Step, configure


class Sequencer:
    """Takes the frames of one job. `pause`, `carry_on` and `stop` come from another thread."""

    def __init__(self, instrument: Instrument) -> None:
        self.instrument = instrument
        self.frames_exposed = 0
        self.enough: str | None = None
        """Why the frames so far make a whole scan, once they do."""
        self._tuned: dict[str, tuple[float, float]] = {}
        """Each filter's wavelength, and when it will have settled."""
        self._running = threading.Event()
        self._running.set()
        instrument.shutters.allow()

    def pause(self) -> None:
        self._running.clear()

    def carry_on(self) -> None:
        self._running.set()

    def stop(self, enough: str | None = None) -> None:
        self.enough = enough
        self.instrument.shutters.cut()
        self._running.set()

    def sweep(
        self, route: Route, steps: Sequence[Step], exposure: Exposure, averaged: int = 1
    ) -> Generator[Frame, None, None]:
        """One well-exposed frame for each step, or the mean of several. Closes the light as it ends."""
        configure(self.instrument, route.camera, route.acquisition)
        try:
            for step, following in zip_longest(steps, steps[1:]):
                frame = self._expose_well(route, step, exposure, following if averaged == 1 else None)
                if averaged > 1:
                    frame = self._average(route, step, frame, averaged)
                if following is None:
                    self.instrument.shutters.close()
                yield frame
        finally:
            self.instrument.shutters.close()

    def unlit(self, route: Route, exposure_ms: float) -> tuple[np.ndarray, float]:
        """A frame with every shutter closed, and its exposure as read back."""
        self.instrument.shutters.check()
        self.instrument.shutters.close()
        camera = self.instrument.cameras[route.camera]
        with self.instrument.deadline(route.camera, _patience_s(route, exposure_ms)):
            exposure_ms = camera.set_exposure(exposure_ms)
            camera.snap()
            return camera.read(), exposure_ms

    def _expose_well(self, route: Route, step: Step, exposure: Exposure, following: Step | None) -> Frame:
        while True:
            frame = self._expose(route, step, exposure.choose(step.wavelength_nm), following)
            assert frame.header.exposure_ms
            reading, keep = exposure.judge(step.wavelength_nm, frame.pixels, frame.header.exposure_ms)
            if keep:
                metered = {"level": reading.level, "clipped": reading.clipped, "glare": reading.glare}
                return Frame(frame.header.model_copy(update=metered), frame.pixels)

    def _average(self, route: Route, step: Step, first: Frame, count: int) -> Frame:
        assert first.header.requested_exposure_ms
        others = (
            self._expose(route, step, first.header.requested_exposure_ms, None) for _ in range(count - 1)
        )
        stack = np.stack([first.pixels, *(frame.pixels for frame in others)])
        mean = np.rint(stack.mean(axis=0, dtype=np.float32)).astype(stack.dtype)
        # A pixel that clipped in any frame has no true mean.
        peak = stack.max(axis=0)
        return Frame(first.header, np.where(peak >= route.sensor.saturation, peak, mean))

    def _expose(self, route: Route, step: Step, requested_ms: float, following: Step | None) -> Frame:
        instrument, camera = self.instrument, self.instrument.cameras[route.camera]
        self._hold_while_paused()
        settled = self._tune(route, step)
        with instrument.deadline(route.camera, _patience_s(route, requested_ms)):
            exposure_ms = camera.set_exposure(requested_ms)
        instrument.shutters.open(step.lamp)
        time.sleep(max(0.0, settled - time.monotonic()))
        started = time.time()
        self.frames_exposed += 1
        margin_ms = route.camera_spec.overlap_margin_ms
        with instrument.deadline(route.camera, _patience_s(route, requested_ms)):
            camera.snap()
        try:
            if following and margin_ms is not None:
                time.sleep(margin_ms / 1000)
                self._tune(route, following)
        finally:
            # Some cameras refuse the next snap unless this one has been read.
            with instrument.deadline(route.camera, _patience_s(route, requested_ms)):
                pixels = camera.read()
        instrument.shutters.check()
        if following:
            self._tune(route, following)
        header = FrameHeader(
            number=0,
            acquisition=route.acquisition.name,
            index=step.index,
            wavelength_nm=step.wavelength_nm,
            lamp=step.lamp,
            requested_exposure_ms=requested_ms,
            exposure_ms=exposure_ms,
            gain=route.acquisition.settings.em_gain,
            time=started,
        )
        return Frame(header, pixels)

    def _tune(self, route: Route, step: Step) -> float:
        """Gives the time at which the filter will have settled on the step's band."""
        wavelength_nm, settled = self._tuned.get(route.filter, (None, 0.0))
        if wavelength_nm != step.wavelength_nm:
            settled = self.instrument.filters[route.filter].tune(step.wavelength_nm)
            self._tuned[route.filter] = step.wavelength_nm, settled
        return settled

    def _hold_while_paused(self) -> None:
        if not self._running.is_set():
            self.instrument.shutters.close()
            self._running.wait()
            self._tuned.clear()
        self.instrument.shutters.check()


def _patience_s(route: Route, exposure_ms: float) -> float:
    spec = route.camera_spec
    return spec.timeout_s + (1 + spec.discard_after_change) * (exposure_ms + spec.readout_ms) / 1000
