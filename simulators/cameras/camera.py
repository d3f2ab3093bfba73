"""A pymmcore-plus camera whose pixels come from a simulated bench."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus.experimental.unicore import CameraDevice

from ...protocols.clock import sleep_until
from ..link import Link
from .adapters import ADAPTERS, Property

_EXPOSURE_RANGE_MS = (0.01, 60_000.0)


class BenchCamera(CameraDevice):
    """A camera device whose frames come from a simulated bench.

    Its core calls `finish_readout` in `getImage`, exactly once for each snap.
    """

    def __init__(self, port: int, camera: str = "camera") -> None:
        super().__init__()
        self._camera = camera
        # Two links, since properties may be asked for while a frame is on its way.
        self._frames, self._control = Link(camera, int(port)), Link(camera, int(port))
        facts = self._control.call("describe_camera", camera=camera)
        self._rows, self._columns = facts["shape"]
        self._early_snap: bool = facts["early_snap"]
        self._bit_depth: int = facts["bit_depth"]
        self._adapter = ADAPTERS[facts["family"]]
        self._reading: tuple[np.ndarray, dict[str, Any]] | None = None
        self._unread = False
        self._resets: int = facts["resets"]
        self._power_up()
        for name, described in self._adapter.properties.items():
            self._offer(name, described)
        self._tell("BitDepth", lambda: min(self._bit_depth, 8 * np.dtype(self.dtype()).itemsize))
        if self._adapter.tells_temperature:
            self._tell("CCDTemperature", lambda: round(self._sync()))

    def shutdown(self) -> None:
        self._frames.close()
        self._control.close()

    def get_camera_name(self) -> str:
        return f"Simulated {self._adapter.model}"

    def get_camera_id(self) -> str:
        return self._camera

    def get_exposure(self) -> float:
        self._sync()
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._sync()
        # As the C++ adapters do: rounded, and silently ignored when out of range.
        rounded = round(float(exposure), self._adapter.exposure_decimals)
        if _EXPOSURE_RANGE_MS[0] <= rounded <= _EXPOSURE_RANGE_MS[1]:
            self._exposure_ms = rounded

    def get_binning(self) -> int:
        self._sync()
        return self._binning

    def set_binning(self, binning: int) -> None:
        self._sync()
        if int(binning) not in self._adapter.binnings:
            raise RuntimeError(f"binning {binning} is not one of {self._adapter.binnings}")
        self._binning, self._roi = int(binning), None

    def get_roi(self) -> tuple[int, int, int, int]:
        return self._roi or (0, 0, self._columns // self._binning, self._rows // self._binning)

    def set_roi(self, x: int, y: int, width: int, height: int) -> None:
        self._sync()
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
        return np.uint8 if self._electronics().get("shift", 0) < 0 else np.uint16

    def start_sequence(
        self, n: int | None, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]
    ) -> Iterator[Mapping]:
        if self._unread:
            raise RuntimeError("the previous snap's image has not been fetched")
        for _ in itertools.count() if n is None else range(n):
            self._expose(get_buffer)
            if n != 1 or not self._early_snap:
                self._read_out()
            self._unread = n == 1
            yield {}

    def finish_readout(self) -> None:
        """Blocks until the last snap's readout is over. Until then, an early snap's buffer holds zeros."""
        if not self._unread:
            raise RuntimeError("there is no snapped image to fetch")
        self._unread = False
        self._read_out()

    def _expose(self, get_buffer: Callable[[Sequence[int], DTypeLike], np.ndarray]) -> None:
        # The exposure runs from the timestamp, so talking to the bench costs it no time.
        begun = self._frames.call(
            "begin_exposure",
            camera=self._camera,
            request={
                "start": time.perf_counter(),
                "exposure_ms": self._exposure_ms,
                "window": (self._binning, *self.get_roi()),
                "electronics": self._electronics(),
                "resets": self._resets,
            },
        )
        if begun["outcome"] == "reset":
            self._sync()
            return self._expose(get_buffer)
        if begun["outcome"] == "hung":
            threading.Event().wait()
        self._frames.send("read_frame", camera=self._camera, ticket=begun["ticket"])
        buffer = get_buffer(self.shape(), self.dtype())
        buffer.fill(0)
        self._reading = buffer, begun
        sleep_until(begun["returns"])

    def _read_out(self) -> None:
        if self._reading is not None:
            (buffer, begun), self._reading = self._reading, None
            self._frames.receive(into=buffer)
            sleep_until(begun["ready"])

    def _power_up(self) -> None:
        self._exposure_ms, self._binning = 10.0, 1
        self._roi: tuple[int, int, int, int] | None = None
        self._values: dict[str, Any] = {name: each.default for name, each in self._adapter.properties.items()}

    def _sync(self) -> float:
        """Sends what takes time to apply, forgets all settings after a reset, and gives the temperature."""
        resets, temperature_c = self._control.call(
            "sync_camera",
            camera=self._camera,
            set_point_c=self._adapter.set_point_c(self._values),
            em_gain=self._electronics().get("em_gain", 1),
        )
        if resets != self._resets:
            self._resets = resets
            self._power_up()
            return self._sync()
        return temperature_c

    def _electronics(self) -> dict[str, float]:
        return self._adapter.electronics(self._values, self._bit_depth)

    def _offer(self, name: str, described: Property) -> None:
        kind = type(described.default)

        def get(_: object) -> Any:
            self._sync()
            return self._values[name]

        def set_to(_: object, value: Any) -> None:
            self._sync()
            self._values[name] = value if kind is str else kind(float(value))
            self._sync()

        self.register_property(
            name,
            getter=get,
            setter=set_to,
            property_type=kind,
            allowed_values=described.allowed,
            limits=described.limits,
        )

    def _tell(self, name: str, value: Callable[[], int]) -> None:
        self.register_property(name, getter=lambda _: value(), property_type=int, is_read_only=True)
