"""A pymmcore-plus camera whose pixels come from a simulated bench."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus.experimental.unicore import CameraDevice

from .clock import sleep_until
from .link import Link

_EXPOSURE_RANGE_MS = (0.01, 60_000.0)
_BINNINGS = (1, 2, 4, 8)


class BenchCamera(CameraDevice):
    """With an early snap, the frame's buffer holds zeros until `finish_readout` has been called."""

    def __init__(self, port: int, camera: str = "camera") -> None:
        super().__init__()
        self._camera = camera
        self._link = Link(camera, int(port))
        facts = self._link.call("describe_camera", camera=camera)
        self._rows, self._columns = facts["shape"]
        self._early_snap: bool = facts["early_snap"]
        self._exposure_ms = 10.0
        self._binning = 1
        self._roi: tuple[int, int, int, int] | None = None
        self._reading: tuple[np.ndarray, float] | None = None
        self.register_property("BitDepth", default_value=facts["bit_depth"], is_read_only=True)

    def shutdown(self) -> None:
        self._link.close()

    def get_camera_name(self) -> str:
        return "Simulated CCD"

    def get_camera_id(self) -> str:
        return self._camera

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        # As the C++ adapters do: rounded, and silently ignored when out of range.
        rounded = round(float(exposure), 2)
        if _EXPOSURE_RANGE_MS[0] <= rounded <= _EXPOSURE_RANGE_MS[1]:
            self._exposure_ms = rounded

    def get_binning(self) -> int:
        return self._binning

    def set_binning(self, binning: int) -> None:
        if int(binning) not in _BINNINGS:
            raise RuntimeError(f"binning {binning} is not one of {_BINNINGS}")
        self._binning, self._roi = int(binning), None

    def get_roi(self) -> tuple[int, int, int, int]:
        return self._roi or (0, 0, self._columns // self._binning, self._rows // self._binning)

    def set_roi(self, x: int, y: int, width: int, height: int) -> None:
        columns, rows = self._columns // self._binning, self._rows // self._binning
        if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
            raise RuntimeError(f"the crop does not fit the sensor's {columns}x{rows} pixels")
        self._roi = (int(x), int(y), int(width), int(height))

    def clear_roi(self) -> None:
        self._roi = None

    def shape(self) -> tuple[int, int]:
        _, _, width, height = self.get_roi()
        return height, width

    def dtype(self) -> DTypeLike:
        return np.uint16

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        for _ in itertools.count() if n is None else range(n):
            self.finish_readout()
            self._expose(get_buffer(self.shape(), self.dtype()))
            if n != 1 or not self._early_snap:
                self.finish_readout()
            yield {}

    def finish_readout(self) -> None:
        """Blocks until the last snap's readout is over and its buffer is filled."""
        if self._reading is not None:
            (buffer, ready), self._reading = self._reading, None
            self._link.receive(into=buffer)
            sleep_until(ready)

    def _expose(self, buffer: np.ndarray) -> None:
        # The exposure runs from this timestamp, so talking to the bench costs it no time.
        begun = self._link.call(
            "begin_exposure",
            camera=self._camera,
            start=time.monotonic(),
            exposure_ms=self._exposure_ms,
            window=(self._binning, *self.get_roi()),
        )
        self._link.send("read_frame", camera=self._camera, ticket=begun["ticket"])
        self._reading = buffer, begun["ready"]
        buffer.fill(0)
        sleep_until(begun["end"])
