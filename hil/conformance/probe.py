"""A camera as a measuring instrument, on its own thread so that a hung one cannot hold the light open."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...daemon.acquisition.instrument import SLOW_DEADLINE_S
from ...drivers.interfaces import Camera, Sensor
from ...drivers.registry import connect
from ...protocols.clock import sleep_until
from ...protocols.errors import DeviceError, InputError
from ...protocols.plan import CameraSettings
from ...protocols.rig import CameraSpec
from .report import SkipError

CROP = 64
MOST_STALE_FRAMES = 4

Answer = TypeVar("Answer")


class Shot(NamedTuple):
    """A frame and its timings, which are `time.perf_counter()` values."""

    pixels: np.ndarray
    called: float
    returned: float
    read: float


class Probe:
    """Drives a camera for the conformance checks.

    EM gain stays at its minimum. What is to be measured is kept from the driver, which would hide it.
    """

    def __init__(self, name: str, spec: CameraSpec) -> None:
        self.name, self.spec = name, spec
        self.exposure_ms = 0.0
        """As read back."""
        self.stale_frames: int | None = None
        self.cropped = False
        self._asked_ms: float | None = None
        self._hung = False
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()
        bare = spec.replace(discard_after_change=0, saturation=None)
        try:
            self.camera: Camera = self.call(lambda: connect(name, bare), SLOW_DEADLINE_S)
        except BaseException:
            self._end_thread()
            raise
        self.identity = self.camera.identity
        self.sees_light: bool = getattr(self.camera, "sees_light", True)

    def whole(self) -> Sensor:
        return self._configure(None)

    def crop(self) -> Sensor:
        """The middle of the sensor, with every row behind a spectrograph; all of one that refuses."""
        rows, columns = self.whole().shape
        width, height = min(CROP, columns), rows if self.spec.spectrograph else min(CROP, rows)
        try:
            return self._configure(((columns - width) // 16 * 8, (rows - height) // 16 * 8, width, height))
        except InputError:
            return self.whole()

    def expose_for(self, exposure_ms: float, discard: bool = True) -> float:
        if exposure_ms != self._asked_ms:
            self._asked_ms = None
            self.exposure_ms = self.call(lambda: self.camera.set_exposure(exposure_ms))
            stale = MOST_STALE_FRAMES if self.stale_frames is None else self.stale_frames
            for _ in range(stale if discard else 0):
                self.take()
            self._asked_ms = exposure_ms if discard else None
        return self.exposure_ms

    def take(self, at: float = 0.0) -> Shot:
        return self.finish(self.start(at))

    def start(self, at: float = 0.0) -> Future[Shot]:
        """Snaps no sooner than `at`."""

        def shoot() -> Shot:
            sleep_until(at)
            called = time.perf_counter()
            self.camera.snap()
            returned = time.perf_counter()
            return Shot(self.camera.read(), called, returned, time.perf_counter())

        future = self._submit(shoot)
        sleep_until(at)
        return future

    def finish(self, future: Future[Answer], seconds: float | None = None) -> Answer:
        seconds = seconds or self.spec.timeout_s + (self.exposure_ms + self.spec.readout_ms) / 1000
        try:
            return future.result(seconds)
        except TimeoutError:
            self._hung = True
            raise DeviceError(f"it has hung: no answer within {seconds:.0f} s.", self.name) from None

    def call(self, job: Callable[[], Answer], seconds: float | None = None) -> Answer:
        return self.finish(self._submit(job), seconds)

    def close(self) -> None:
        try:
            with suppress(SkipError, DeviceError):
                self.call(self.camera.close)
        finally:
            self._end_thread()

    def _configure(self, crop: tuple[int, int, int, int] | None) -> Sensor:
        self._asked_ms, self.cropped = None, crop is not None
        return self.call(lambda: self.camera.configure(CameraSettings(crop=crop)), SLOW_DEADLINE_S)

    def _submit(self, job: Callable[[], Answer]) -> Future[Answer]:
        if self._hung:
            raise SkipError(f"'{self.name}' has hung.")
        future: Future[Answer] = Future()
        self._jobs.put((future, job))
        return future

    def _end_thread(self) -> None:
        """Ends the camera's thread, and waits for it unless it has hung.

        A thread that is still inside the camera's library when Python exits aborts the process.
        """
        self._jobs.put(None)
        if not self._hung:
            self._thread.join(SLOW_DEADLINE_S)

    def _work(self) -> None:
        for future, job in iter(self._jobs.get, None):
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
