"""One CCD behind a liquid-crystal tunable filter, two lamps behind shutters, and wheels for GFP."""

from ...protocols.plan import Acquisition, Plan, expand_bands
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import Ccd
from ..firmware.base import History
from ..firmware.varispec import VariSpec
from ..optics import wheels
from ..optics.render import Renderer
from ..optics.spectra import FILTER_RANGE_NM, HALOGEN, SOURCE_CHANGE_NM, LightSource, usual_source
from ..records import BenchConfig
from .base import Filter, Lamp, RigModel

_FIELD_WIDTH_UM = 36_000


class LctfRig(RigModel):
    wheels = wheels.LCTF

    def __init__(self, config: BenchConfig, scene_shape: tuple[int, int]) -> None:
        super().__init__(config, scene_shape)
        self.add_camera(
            "camera",
            CameraModel(
                Renderer(Ccd(scene_shape, config.bit_depth, config.clip_fraction or 1)), early_snap=True
            ),
            Filter("lctf", "varispec", VariSpec(FILTER_RANGE_NM), config.settle_ms),
            pixel_size_um=round(_FIELD_WIDTH_UM / max(scene_shape), 2),
        )
        self.add_xenon(range_nm=(FILTER_RANGE_NM[0], SOURCE_CHANGE_NM), irradiance_mw_cm2=20)
        infrared = {
            "kind": "halogen",
            "range_nm": (SOURCE_CHANGE_NM, FILTER_RANGE_NM[1]),
            "irradiance_mw_cm2": 30,
            "rated_hours": 2000,
        }
        self.lamps["infrared"] = Lamp(HALOGEN, "B", History(1.0), infrared)

    def plan(self) -> Plan:
        return Plan(name="", acquisitions=(Acquisition(bands=expand_bands("450:900:2")),))

    def ideal_source(self, wavelength_nm: float) -> LightSource:
        return usual_source(wavelength_nm)
