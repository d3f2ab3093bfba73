"""Simulates the devices that a rig file describes."""

from dataclasses import replace

import numpy as np

from ...protocols.data.image import WAVELENGTH_TOLERANCE_NM
from ...protocols.rig import Band, CameraSpec, LampSpec, Rig, WheelSpec
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import COLOUR_ICX285, EMCCD, ICX285, Ccd
from ..firmware import controller
from ..firmware.base import History
from ..firmware.kurios import BLACK, WIDE, Kurios
from ..firmware.lambda10 import Lambda10
from ..firmware.oriel import Oriel
from ..firmware.varispec import VariSpec
from ..firmware.zaber import Zaber
from ..optics import spectra, wheels
from ..optics.render import Renderer
from ..optics.spectra import OPEN, Beam, LightSource, Optic, glass, passband
from ..optics.spectrograph import RANGE_NM, Spectrograph
from ..section import make_section
from .base import ORIEL_BAUD, Filter, Lamp, RigModel

# Only the real filter could tell its own.
_TUNING_RANGE_NM = (400.0, 1100.0)
_FILTER_WIDTH_NM, _FILTER_PEAK = 10.0, 0.7
_LED_WIDTH_NM, _LED_PEAK = 25.0, 160.0
# Without a filter, any lab would dim its lamp.
_NEUTRAL_DENSITY = 0.04
_SOURCES = {
    "xenon": spectra.XENON,
    "halogen": spectra.HALOGEN,
    "led": LightSource(600 * (passband(450, 22) + 0.6 * passband(570, 130)), falloff=0.5),
    "line": spectra.LINE_LAMP,
}
# A file only names a position, so it is known by the names that the other simulated rigs use.
_KNOWN_OPTICS = {
    name: optic
    for rig in (wheels.PUSHBROOM, wheels.WIDEFIELD, wheels.LCTF)
    for held in rig.values()
    for name, optic in held.items()
}
_OPERATOR = "simulated-operator"
_CAMERA_FIELDS = {"pixel_size_um", "min_exposure_ms", "max_em_gain", "timeout_s"}
_LAMP_LINKS = {"driver", "options", "record", "port", "baud", "controller", "shutter"}


class FileRig(RigModel):
    """Keeps the file's names and wiring, with a simulated device in the place of each real one."""

    file: Rig

    @classmethod
    def of(cls, rig: Rig) -> type["FileRig"]:
        if rig.unshuttered and len(rig.lamps) > 1:
            # Nobody is there to switch between them.
            lamps = {
                name: rig.lamps[name].replace(controller=_OPERATOR, shutter=name) for name in rig.unshuttered
            }
            hand = {_OPERATOR: {"driver": controller.DRIVER, "port": "simulated"}}
            rig = rig.replace(lamps=rig.lamps | lamps, controllers=rig.controllers | hand)
        has_slit = any(camera.spectrograph for camera in rig.cameras.values())
        slides = {"holds_slides": True, "phantom": staticmethod(make_section)} if has_slit else {}
        return type(cls.__name__, (cls,), {"file": rig, **slides})

    def add_controllers(self) -> None:
        file = self.file
        self.wheels = {name: _optics(wheel) for name, wheel in file.wheels.items()}
        self.wheel_specs = dict(file.wheels)
        for name, spec in file.controllers.items():
            lamps = [lamp for lamp in file.lamps.values() if lamp.controller == name]
            sizes = {
                each.wheel: len(each.positions) for each in file.wheels.values() if each.controller == name
            }
            if spec.driver == "lambda-10-3":
                self.add_controller(name, spec.driver, Lambda10())
                continue
            seconds = {
                lamp.shutter: controller.LED_SECONDS if lamp.kind == "led" else controller.SHUTTER_SECONDS
                for lamp in lamps
            }
            self.add_controller(name, controller.DRIVER, controller.ControllerFirmware(seconds, sizes))

    def assemble(self) -> None:
        file = self.file
        self.plan = file.plan
        self.kept = file.model_dump(include={"safety", "hosts", "stage_options", "white_frames"})
        for name, camera in file.cameras.items():
            self._add_camera(name, camera)
        for name, lamp in file.lamps.items():
            self._add_lamp(name, lamp)
        for name, spec in file.stages.items():
            # A simulated stage counts from 0 at its home.
            low, high = max(spec.limits_um[0], spec.backlash_um), spec.limits_um[1]
            stage = Zaber(travel_um=high + 100, backlash_um=min(spec.backlash_um, 3.0), homed=True)
            self.axes[name] = stage.axis
            self.stage_specs[name] = type(spec)(
                driver="zaber",
                um_per_step=stage.axis.um_per_step,
                limits_um=(low, high),
                backlash_um=spec.backlash_um,
                settle_ms=spec.settle_ms,
                **self.serve(name, stage),
            )

    def ideal_beam(self, camera: str, wavelength_nm: float) -> Beam:
        wheel = self.file.cameras[camera].filter
        for name, band in self.file.bands_of(camera).items():
            if abs(band.centre_nm - wavelength_nm) <= WAVELENGTH_TOLERANCE_NM:
                if wheel:
                    return Beam(self.ideal_source(wavelength_nm), self.wheels[wheel][name])
                return Beam(self.lamps[name].source, OPEN)
        return super().ideal_beam(camera, wavelength_nm)

    def ideal_source(self, wavelength_nm: float) -> LightSource:
        covering = (name for name, lamp in self.file.lamps.items() if lamp.covers(wavelength_nm))
        return self.lamps[next(covering, next(iter(self.lamps)))].source

    def fixed_band_nm(self, camera: str, positions: dict[str, str | None], lamps: list[str]) -> float | None:
        bands, wheel = self.file.bands_of(camera), self.file.cameras[camera].filter
        names = [positions.get(wheel)] if wheel else lamps
        return next((bands[name].centre_nm for name in names if name in bands), None)

    def wheels_before(self, camera: str) -> wheels.Wheels:
        cameras = self.file.cameras
        others = {each.filter for each in cameras.values()} - {cameras[camera].filter}
        return {name: held for name, held in self.wheels.items() if name not in others}

    def _add_camera(self, name: str, spec: CameraSpec) -> None:
        config, kept = self.config, spec.model_dump(include=_CAMERA_FIELDS)
        amplifies = spec.family == "andor" or spec.adapter == "Andor"
        chip = replace(COLOUR_ICX285, bayer=spec.bayer) if spec.bayer else EMCCD if amplifies else ICX285
        bit_depth = 16 if amplifies else spec.bit_depth or config.bit_depth
        sensor = Ccd(self.scene_shape, bit_depth, config.clip_fraction or 1, chip)
        model = CameraModel(Spectrograph(sensor) if spec.spectrograph else Renderer(sensor))
        model.early_snap = spec.overlap_margin_ms is not None
        if amplifies:
            model.family, model.set_point_c, kept["temperature_c"] = "andor", *[spec.temperature_c] * 2
        if spec.spectrograph and isinstance(model.optics, Spectrograph):
            true_nm = model.optics.wavelengths_nm[:, sensor.shape[1] // 2].tolist()
            table = spec.spectrograph.wavelengths_nm and true_nm
            kept["spectrograph"] = spec.spectrograph.replace(range_nm=RANGE_NM, wavelengths_nm=table)
        if spec.filter in self.file.wheels:
            kept["filter"] = spec.filter
        self.add_camera(name, model, self._filter(spec.filter), **kept)

    def _filter(self, name: str | None) -> Filter | None:
        if name is None or name not in self.file.filters:
            return None
        if shared := [each for each in self.filters.values() if each.name == name]:
            return shared[0]
        spec = self.file.filters[name]
        settle_ms = self.config.settle_ms if spec.settle_ms is None else spec.settle_ms
        if spec.driver == "kurios":
            return Filter(name, "kurios", Kurios(_TUNING_RANGE_NM, modes=BLACK | WIDE), settle_ms)
        return Filter(name, "varispec", VariSpec(_TUNING_RANGE_NM), settle_ms)

    def _add_lamp(self, name: str, spec: LampSpec) -> None:
        kept, output = spec.model_dump(exclude=_LAMP_LINKS), History(1.0)
        if spec.driver == "oriel":
            supply = Oriel(lit=True)
            output = supply.output
            kept |= {"driver": "oriel", **self.serve(name, supply, ORIEL_BAUD)}
        elif spec.driver != "manual":
            kept |= self.dimmer(name)
        if spec.kind == "line":
            kept["lines_nm"] = [nm for nm, _ in spectra.STRONG_LINES]
        self.lamps[name] = Lamp(self._source(spec), spec.shutter, output, kept, spec.controller)

    def _source(self, spec: LampSpec) -> LightSource:
        if spec.band:
            # The LEDs of an array stand in a ring, so that each throws a pool of its own.
            angle = 2.4 * len(self.lamps)
            centre = 0.5 + 0.08 * np.cos(angle), 0.5 + 0.08 * np.sin(angle)
            width_nm = spec.band.width_nm or _LED_WIDTH_NM
            return LightSource(_LED_PEAK * passband(spec.band.centre_nm, width_nm), centre, 0.5)
        source = _SOURCES[spec.kind]
        if spec.kind == "line":
            return source
        is_filtered = any(each.filter or each.spectrograph for each in self.file.cameras.values()) or any(
            np.max(next(iter(held.values())).before) < 1 for held in self.wheels.values()
        )
        return replace(source, photons=source.photons * (1 if is_filtered else _NEUTRAL_DENSITY))


def _optics(wheel: WheelSpec) -> dict[str, Optic]:
    return {
        name: _band_pass(wheel.bands[name]) if name in wheel.bands else _KNOWN_OPTICS.get(name, OPEN)
        for name in wheel.positions
    }


def _band_pass(band: Band) -> Optic:
    half_nm = (band.width_nm or _FILTER_WIDTH_NM) / 2
    return Optic(after=_FILTER_PEAK * glass(band.centre_nm - half_nm, band.centre_nm + half_nm))
