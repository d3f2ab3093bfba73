"""One CCD behind a liquid-crystal tunable filter, and two lamps behind shutters."""

import time

import numpy as np

from ...protocols.plan import Acquisition, Plan, expand_bands
from ...protocols.rig import CameraSpec, DeviceSpec, FilterSpec, LampSpec, Rig, SerialSpec
from ..firmware.base import History
from ..firmware.lambda10 import Lambda10
from ..firmware.varispec import VariSpec
from ..optics import (
    FILTER_RANGE_NM,
    GRID_NM,
    HALOGEN,
    SOURCE_CHANGE_NM,
    XENON,
    Source,
    filter_transmission,
    usual_source,
)
from ..ports import SocketPort
from ..records import BenchConfig
from ..render import WHITE_REFLECTANCE
from ..sensor import Ccd
from ..settling import passed_wavelengths
from .base import LightPath

_FIELD_WIDTH_UM = 36_000
# Name, shutter, source, and the bands that it lights.
_LAMPS = (
    ("xenon", "A", XENON, (FILTER_RANGE_NM[0], SOURCE_CHANGE_NM)),
    ("infrared", "B", HALOGEN, (SOURCE_CHANGE_NM, FILTER_RANGE_NM[1])),
)


class LctfRig:
    def __init__(self, config: BenchConfig, shape: tuple[int, int]) -> None:
        self._config = config
        self.sensors = {"camera": Ccd(shape, config.bit_depth, config.clip_fraction)}
        self._filter, controller = VariSpec(FILTER_RANGE_NM), Lambda10()
        self.open_shutters = controller.open_shutters
        self._filter_port, self._shutter_port = (
            SocketPort(firmware, baud=config.baud, latency_ms=config.latency_ms, time_scale=config.time_scale)
            for firmware in (self._filter, controller)
        )
        self._time_scales = History(config.time_scale)

    def set_time_scale(self, scale: float) -> None:
        self._time_scales.record(time.monotonic(), scale)
        self._filter_port.time_scale = self._shutter_port.time_scale = scale

    def describe(self, port: int) -> Rig:
        config, sensor, scale = self._config, self.sensors["camera"], self._time_scales.latest
        camera = CameraSpec(
            python_device="bandloom.simulators.camera:BenchCamera",
            options={"port": port},
            filter="lctf",
            bit_depth=config.bit_depth,
            saturation=sensor.saturation if config.clip_fraction < 1 else None,
            pixel_size_um=round(_FIELD_WIDTH_UM / max(sensor.shape), 2),
            readout_ms=config.readout_ms * scale,
            # This camera's snap never returns before its exposure has ended.
            overlap_margin_ms=0.0,
        )
        lctf = FilterSpec(
            driver="varispec",
            port=self._filter_port.url,
            baud=config.baud,
            settle_ms=config.settle_ms * scale,
        )
        return Rig(
            name="simulated lctf",
            cameras={"camera": camera},
            filters={"lctf": lctf},
            controllers={
                "shutters": SerialSpec(driver="lambda-10-3", port=self._shutter_port.url, baud=config.baud)
            },
            lamps={
                name: LampSpec(controller="shutters", shutter=shutter, range_nm=bands)
                for name, shutter, _, bands in _LAMPS
            },
            holder=DeviceSpec(driver="bandloom.simulators.operator:Operator", options={"port": port}),
            white_reflectance=WHITE_REFLECTANCE,
            plan=Plan(name="", acquisitions=(Acquisition(bands=expand_bands("450:900:2")),)),
        )

    def light_path(self, camera: str, start: float, end: float) -> LightPath:
        lamps: dict[str, None] = {}
        passed: dict[Source, np.ndarray] = {}
        for since, until, shutters in self.open_shutters.during(start, end):
            part = (until - since) / (end - start) if end > start else 1.0
            for name, shutter, source, _ in _LAMPS:
                if shutter in shutters:
                    lamps[name] = None
                    passed[source] = passed.get(source, 0) + part * _transmission(self._shares(since, until))
        shares = self._shares(start, end)
        driven_nm = self._filter.tunings.at(start).wavelength_nm
        return LightPath(driven_nm, shares, tuple(lamps), passed, _transmission(shares))

    def ideal_path(self, wavelength_nm: float) -> tuple[Source, np.ndarray]:
        return usual_source(wavelength_nm), filter_transmission(wavelength_nm)

    def _shares(self, start: float, end: float) -> dict[float, float]:
        return passed_wavelengths(
            self._filter.tunings,
            start,
            end,
            lambda at: self._config.settle_ms / 1000 * self._time_scales.at(at),
        )


def _transmission(shares: dict[float, float]) -> np.ndarray:
    return sum((share * filter_transmission(nm) for nm, share in shares.items()), np.zeros_like(GRID_NM))
