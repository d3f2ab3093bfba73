"""The state of a running bench. Each public method is a command that a link may call."""

import itertools
import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from ..protocols.errors import BandloomError
from .clock import sleep_until
from .optics import GRID_NM, ROOM
from .records import BenchConfig, Exposure, Target
from .render import Renderer, calibrated_reflectance
from .rigs.base import SimulatedRig
from .rigs.lctf import LctfRig
from .sensor import Window
from .table import Table, View

RIGS: dict[str, Callable[[BenchConfig, tuple[int, int]], SimulatedRig]] = {"lctf": LctfRig}
_LOGGED_EXPOSURES = 100_000

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class _Begun:
    ticket: int
    start: float
    end: float
    exposure_ms: float
    window: Window
    view: View
    room_light: float


class World:
    def __init__(self, config: BenchConfig, port: int) -> None:
        self._config, self._port = config, port
        self._table = Table(config)
        self._rig = RIGS[config.rig](config, self._table.scene.shape)
        self._renderers = {camera: Renderer(sensor) for camera, sensor in self._rig.sensors.items()}
        self._time_scale, self._room_light = config.time_scale, config.room_light
        self._lock = threading.Lock()
        self._tickets = itertools.count()
        self._begun: dict[str, _Begun] = {}
        self._exposures: deque[Exposure] = deque(maxlen=_LOGGED_EXPOSURES)
        self._warm_up()

    def rig(self) -> dict[str, Any]:
        return self._rig.describe(self._port).model_dump(mode="json")

    def set_time_scale(self, scale: Amount) -> None:
        self._time_scale = scale
        self._rig.set_time_scale(scale)

    def set_subject(self, subject: NonNegativeInt, seed: NonNegativeInt | None) -> None:
        with self._lock:
            self._table.set_subject(subject, seed)

    def set_room_light(self, level: Amount) -> None:
        self._room_light = level

    def present(self, target: Target) -> None:
        with self._lock:
            self._table.present(target)

    def open_shutters(self) -> list[str]:
        return sorted(self._rig.open_shutters.latest)

    def light_log(self) -> list[dict[str, Any]]:
        pieces = self._rig.open_shutters.during(-math.inf, time.monotonic())
        return [
            {"time": moment, "shutter": shutter, "is_open": shutter in after}
            for (_, _, before), (moment, _, after) in itertools.pairwise(pieces)
            for shutter in sorted(before ^ after)
        ]

    def exposures(self) -> list[dict[str, Any]]:
        return [exposure.model_dump() for exposure in self._exposures.copy()]

    def truth(self) -> np.ndarray:
        scene = self._table.scene
        return np.stack([scene.labels, scene.glare])

    def reflectance(
        self, wavelength_nm: Annotated[float, Field(ge=GRID_NM[0], le=GRID_NM[-1])]
    ) -> np.ndarray:
        return calibrated_reflectance(self._table.scene, *self._rig.ideal_path(wavelength_nm))

    def describe_camera(self, camera: str) -> dict[str, Any]:
        config = self._config
        return {
            "shape": self._rig.sensors[camera].shape,
            "bit_depth": config.bit_depth,
            "early_snap": config.early_snap,
        }

    def begin_exposure(
        self, camera: str, start: float, exposure_ms: Amount, window: Window
    ) -> dict[str, float]:
        """`start` is the camera's own timestamp: when this runs has no bearing on what the frame shows."""
        config, scale = self._config, self._time_scale
        end = start + exposure_ms / 1000 * scale
        path = self._rig.light_path(camera, start, start)
        frame_seconds = (exposure_ms + max(config.readout_ms, config.settle_ms)) / 1000
        with self._lock:
            view = self._table.look(path.wavelength_nm, bool(path.lamps), frame_seconds)
            begun = _Begun(next(self._tickets), start, end, exposure_ms, window, view, self._room_light)
            self._begun[camera] = begun
        return {"ticket": begun.ticket, "end": end, "ready": end + config.readout_ms / 1000 * scale}

    def read_frame(self, camera: str, ticket: int) -> np.ndarray:
        """Renders as soon as the exposure is over, while the camera waits out its readout."""
        begun = self._begun[camera]
        if begun.ticket != ticket:
            raise BandloomError(f"{camera}: another program is using this simulated camera.")
        sleep_until(begun.end)
        view, path = begun.view, self._rig.light_path(camera, begun.start, begun.end)
        passed = {**path.passed, ROOM: path.ambient * begun.room_light} if begun.room_light else path.passed
        light = {source: transmission * begun.exposure_ms for source, transmission in passed.items()}
        electrons = self._renderers[camera].electrons(view.surface, light, view.pose)
        pixels = self._rig.sensors[camera].read_out(electrons, begun.exposure_ms, view.noise, begun.window)
        self._exposures.append(
            Exposure(
                camera=camera,
                time=begun.start,
                end_time=begun.end,
                exposure_ms=begun.exposure_ms,
                wavelength_nm=path.wavelength_nm,
                wavelengths_nm=tuple(path.shares.items()),
                settled=set(path.shares) == {path.wavelength_nm},
                lamps=path.lamps,
                target=view.target,
                pose=view.pose.tolist(),
                crc32=zlib.crc32(pixels.data),
            )
        )
        return pixels

    def _warm_up(self) -> None:
        """Makes the noise bank now, so that the first frame is on time."""
        for sensor in self._rig.sensors.values():
            sensor.read_out(np.zeros(sensor.shape, np.float32), 0, np.random.default_rng(0))
