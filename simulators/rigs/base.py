"""What every rig has: devices behind ports, and the light that they let through to a camera."""

import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from ...protocols.plan import Plan
from ...protocols.rig import StageSpec, WheelSpec
from ...protocols.scan import Region
from ..cameras.camera_model import CameraModel
from ..firmware.axis import Axis
from ..firmware.base import Firmware, History
from ..firmware.controller import ControllerFirmware
from ..firmware.lambda10 import Lambda10
from ..firmware.oriel import Oriel
from ..firmware.tuning import FilterFirmware, passed_wavelengths
from ..optics.spectra import PASSBAND_FWHM_NM, XENON, Beam, LightSource, Optic, filter_transmission
from ..optics.wheels import Wheels, in_the_way
from ..phantom import make_phantom
from ..ports import SocketPort
from ..records import BenchConfig, PathState, ShutterMove
from ..scenes.canvas import Canvas, lesion_and_normal
from ..scenes.scene import Scene
from ..section import SECTION_LAYER

CONTROLLER = "shutters"
ORIEL_BAUD = 9600
_SAMPLES_OF_A_MOVE = 33


@dataclass(frozen=True)
class Lamp:
    source: LightSource
    shutter: str
    output: History[float]
    """As a share of full power."""
    spec: dict[str, Any]
    """Its other entries in the rig file."""
    controller: str | None = CONTROLLER

    @property
    def gate(self) -> str | None:
        """Names its shutter among those of all controllers, if it has one."""
        return self.controller and _gate(self.controller, self.shutter)


@dataclass
class Filter:
    name: str
    driver: str
    firmware: FilterFirmware
    settle_ms: float
    fwhm_nm: float = PASSBAND_FWHM_NM
    slowness: float = 1.0
    """How many times longer it settles than the rig file says."""


@dataclass(frozen=True)
class LightPath:
    """What reached a camera during an interval, or at an instant."""

    state: PathState
    positions_um: tuple[float, ...]
    beams: tuple[Beam, ...]
    """For one ms of the interval."""
    ambient: Optic
    """For light that no shutter stops."""


class RigModel(ABC):
    """Holds a simulated rig's devices, and follows the light through them."""

    plan: Plan | None
    wheels: Wheels = MappingProxyType({})
    holds_slides: ClassVar[bool] = False
    phantom: ClassVar[Callable[[int, tuple[int, int]], Scene]] = staticmethod(make_phantom)

    def __init__(self, config: BenchConfig, scene_shape: tuple[int, int], port: int) -> None:
        """Sets up the rig's model. `port` is the bench's."""
        self.config, self.scene_shape, self.port = config, scene_shape, port
        self.ports: dict[str, SocketPort] = {}
        self.cameras: dict[str, CameraModel] = {}
        self.lamps: dict[str, Lamp] = {}
        self.filters: dict[str, Filter] = {}
        """By the camera behind each."""
        self.axes: dict[str, Axis] = {}
        self.stage_specs: dict[str, StageSpec] = {}
        """At a time scale of 1."""
        self.stuck = History(dict[str, bool]())
        """Shutters that stay open, or closed, whatever their controller believes."""
        self.burnt_out = History(frozenset[str]())
        self._time_scales = History(config.time_scale)
        self.camera_specs: dict[str, dict[str, Any]] = {}
        self.wheel_specs: dict[str, WheelSpec] = {}
        self.controllers: dict[str, Lambda10 | ControllerFirmware] = {}
        self.controller_specs: dict[str, dict[str, Any]] = {}
        self.kept: dict[str, Any] = {}
        """Entries at the top of its rig file."""
        self.add_controllers()
        self.assemble()

    def add_controllers(self) -> None:
        """Adds what moves the shutters and the wheels."""
        self.add_controller(CONTROLLER, "lambda-10-3", Lambda10())
        for letter, (name, held) in zip("ABC", self.wheels.items(), strict=False):
            self.wheel_specs[name] = WheelSpec(controller=CONTROLLER, wheel=letter, positions=tuple(held))

    def add_controller(self, name: str, driver: str, firmware: Lambda10 | ControllerFirmware) -> None:
        self.controllers[name] = firmware
        self.controller_specs[name] = {"driver": driver, **self.serve(name, firmware)}

    @abstractmethod
    def assemble(self) -> None:
        """Adds the rig's devices, which opens their ports, and sets its default `plan`."""

    def ideal_source(self, wavelength_nm: float) -> LightSource:
        """The lamp of a band that is taken as it should be."""
        return next(iter(self.lamps.values())).source

    def fixed_band_nm(self, camera: str, positions: dict[str, str | None], lamps: list[str]) -> float | None:
        """Gives the centre of the band that a wheel or an LED selects, on a rig that has such."""
        return None

    def wheels_before(self, camera: str) -> Wheels:
        return self.wheels

    def dimmer(self, lamp: str) -> dict[str, Any]:
        """Gives the entries in a rig file of a lamp on an analogue output."""
        output = {
            "python_device": "bandloom.simulators.firmware.python_devices:BenchDimmer",
            "arguments": {"port": self.port, "lamp": lamp},
            "property": "Volts",
            "range": [0, 5],
        }
        return {"driver": "analogue", "options": output}

    def serve(self, name: str, firmware: Firmware, baud: int | None = None) -> dict[str, Any]:
        """Gives the port's entries in a rig file."""
        config = self.config
        self.ports[name] = port = SocketPort(
            firmware, baud=baud or config.baud, latency_ms=config.latency_ms, time_scale=config.time_scale
        )
        return {"port": port.url, "baud": baud or config.baud}

    def add_camera(self, name: str, model: CameraModel, tunable: Filter | None = None, **spec: Any) -> None:
        config = self.config
        if config.early_snap is not None:
            model.early_snap = config.early_snap
        if tunable is not None:
            self.filters[name] = tunable
            if tunable.name not in self.ports:
                self.serve(tunable.name, tunable.firmware)
            model.early_snap &= not config.triggered
            spec |= {"filter": tunable.name, "triggers_filter": config.triggered}
        self.cameras[name], self.camera_specs[name] = model, spec

    def add_xenon(self, **spec: Any) -> None:
        supply = Oriel(lit=True)
        spec |= {"driver": "oriel", "rated_hours": 1000, **self.serve("xenon", supply, ORIEL_BAUD)}
        self.lamps["xenon"] = Lamp(XENON, "A", supply.output, spec)

    @property
    def time_scale(self) -> float:
        return self._time_scales.latest

    def set_time_scale(self, scale: float) -> None:
        self._time_scales.record(time.perf_counter(), scale)
        for port in self.ports.values():
            port.time_scale = scale

    def regions(self, subject: int) -> tuple[Region, Region]:
        return lesion_and_normal(Canvas(subject, self.scene_shape, layer=SECTION_LAYER * self.holds_slides))

    def diagnosis(self, subject: int) -> str:
        return "tumour"

    def ideal_beam(self, camera: str, wavelength_nm: float) -> Beam:
        fwhm_nm = self.filters[camera].fwhm_nm if camera in self.filters else PASSBAND_FWHM_NM
        passed = Optic(after=filter_transmission(wavelength_nm, fwhm_nm))
        return Beam(self.ideal_source(wavelength_nm), passed)

    def open_shutters(self, at: float) -> set[str]:
        stuck = self.stuck.at(at)
        told = {
            _gate(name, each) for name, box in self.controllers.items() for each in box.open_shutters.at(at)
        }
        return {gate for gate in {*told, *stuck} if stuck.get(gate, True)}

    @property
    def _shutter_histories(self) -> list[History[Any]]:
        return [self.stuck, *(each.open_shutters for each in self.controllers.values())]

    def shutter_moves(self) -> Iterator[ShutterMove]:
        edges = _edges(-math.inf, time.perf_counter(), *self._shutter_histories)
        for before, moment in itertools.pairwise(edges):
            after = self.open_shutters(moment)
            for name in sorted(self.open_shutters(before) ^ after):
                yield ShutterMove(time=moment, shutter=name, is_open=name in after)

    def light_path(self, camera: str, start: float, end: float) -> LightPath:
        turning = map(self._positions, self.wheels)
        outputs = [lamp.output for lamp in self.lamps.values()]
        edges = _edges(start, end, *self._shutter_histories, self.burnt_out, *turning, *outputs)
        lamps: dict[str, None] = {}
        shone = dict.fromkeys(self.lamps, True)
        beams = []
        for since, until in itertools.pairwise([*edges, end]):
            part = (until - since) / (end - start) if end > start else 1.0
            optic, shutters = self._optic(camera, since, until), self.open_shutters(since)
            for name, lamp in self.lamps.items():
                if is_open := lamp.gate is None or lamp.gate in shutters:
                    lamps[name] = None
                output = is_open * lamp.output.at(since) * (name not in self.burnt_out.at(since))
                shone[name] &= output > 0
                if output and part:
                    beams.append(Beam(lamp.source, optic).times(part * output))
        shares, positions_um = self._shares(camera, start, end), self._track(start, end)
        wheels = self._wheels(start)
        driven_nm = self.filters[camera].firmware.tunings.at(start).wavelength_nm if shares else None
        turned = None in wheels.values() or any(self._wheels(edge) != wheels for edge in edges)
        smeared = len(positions_um) > 1
        ambient = Optic(after=self._optic(camera, start, end).after)
        state = PathState(
            wavelength_nm=driven_nm or self.fixed_band_nm(camera, wheels, list(lamps)),
            wavelengths_nm=tuple(shares.items()),
            settled=set(shares) <= {driven_nm} and not turned and not smeared,
            lamps=tuple(lamps),
            shone=shone,
            wheels=wheels,
            position_um=fmean(positions_um) if positions_um else None,
            smeared=smeared,
        )
        return LightPath(state, positions_um, tuple(beams), ambient)

    def _wheels(self, at: float) -> dict[str, str | None]:
        """Gives each wheel's position by name at this time.

        An empty position is blanked off, and counts as none.
        """
        return {
            name: dict[int | None, str](enumerate(spec.positions)).get(self._positions(name).at(at))
            for name, spec in self.wheel_specs.items()
        }

    def _positions(self, wheel: str) -> History[int | None]:
        spec = self.wheel_specs[wheel]
        return self.controllers[spec.controller].wheel_positions[spec.wheel]

    def _optic(self, camera: str, start: float, end: float) -> Optic:
        optic = in_the_way(self.wheels_before(camera), self._wheels(start))
        if not (shares := self._shares(camera, start, end)):
            return optic
        fwhm_nm = self.filters[camera].fwhm_nm
        passed = (share * filter_transmission(nm, fwhm_nm) for nm, share in shares.items())
        return optic * Optic(after=sum(passed))

    def _shares(self, camera: str, start: float, end: float) -> dict[float, float]:
        if (tunable := self.filters.get(camera)) is None:
            return {}
        seconds = tunable.settle_ms * tunable.slowness / 1000
        return passed_wavelengths(
            tunable.firmware.tunings, start, end, lambda at: seconds * self._time_scales.at(at)
        )

    def _track(self, start: float, end: float) -> tuple[float, ...]:
        """The stage's one position, or where it was at even times if it moved."""
        for axis in self.axes.values():
            moves = (move for _, _, move in axis.motions.during(start, end) if move.origin != move.target)
            moved = any(move.start < end and move.end > start for move in moves)
            times = np.linspace(start, end, _SAMPLES_OF_A_MOVE if moved else 1)
            return tuple(map(axis.position_um, times.tolist()))
        return ()


def _gate(controller: str, shutter: str) -> str:
    return shutter if controller == CONTROLLER else f"{controller}/{shutter}"


def _edges(start: float, end: float, *histories: History[Any]) -> list[float]:
    """The start, and each later time at which any of these changed."""
    return sorted({since for history in histories for since, _, _ in history.during(start, end)})
