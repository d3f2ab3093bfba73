"""The rigs whose cameras see the whole field at once."""

import cv2
import numpy as np

from ...protocols.plan import Acquisition, Plan, expand_bands
from ..cameras.adapters import IIDC_MONO16
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import COLOUR_ICX285, ICX204, Ccd
from ..firmware.base import History
from ..firmware.kurios import BLACK, WIDE, Kurios
from ..firmware.varispec import NIR_NM, VIS_NM, VariSpec
from ..optics import wheels
from ..optics.render import Renderer
from ..optics.spectra import FILTER_RANGE_NM, HALOGEN, SOURCE_CHANGE_NM, LightSource, usual_source
from ..phantom import make_mucosa, usual_grade
from ..records import SENSOR_SHAPES
from .base import Filter, Lamp, RigModel

_FIELD_WIDTH_UM = {"lctf": 36_000, "dual-lctf": 30_000, "widefield": 70_000}
_NIR_SHAPE = (1036, 1360)
# The second camera sees a wider field, turned a little, and off centre by these shares of its width.
_NIR_FIELD, _NIR_DEGREES, _NIR_OFFSET = 1.08, 1.2, (0.018, -0.011)
_KURIOS_SLOWNESS = 5


class LctfRig(RigModel):
    """One CCD behind a liquid-crystal tunable filter, two lamps behind shutters, and wheels for GFP."""

    wheels = wheels.LCTF

    def assemble(self) -> None:
        config, scene_shape = self.config, self.scene_shape
        sensor = Ccd(scene_shape, config.bit_depth, config.clip_fraction or 1)
        self.add_camera(
            "camera",
            CameraModel(Renderer(sensor), early_snap=True),
            Filter("lctf", "varispec", VariSpec(FILTER_RANGE_NM), config.settle_ms),
            pixel_size_um=round(_FIELD_WIDTH_UM[config.name] / max(scene_shape), 2),
        )
        self.add_xenon(range_nm=(FILTER_RANGE_NM[0], SOURCE_CHANGE_NM), irradiance_mw_cm2=20)
        infrared = {
            "kind": "halogen",
            "range_nm": (SOURCE_CHANGE_NM, FILTER_RANGE_NM[1]),
            "irradiance_mw_cm2": 30,
            "rated_hours": 2000,
        }
        self.lamps["infrared"] = Lamp(HALOGEN, "B", History(1.0), infrared)
        self.plan = Plan(name="", acquisitions=(Acquisition(bands=expand_bands("450:900:2")),))

    def ideal_source(self, wavelength_nm: float) -> LightSource:
        return usual_source(wavelength_nm)


class DualLctfRig(RigModel):
    """A halogen lamp, and two tunable filters with a different camera behind each."""

    def assemble(self) -> None:
        config, scene_shape = self.config, self.scene_shape
        clip, pixel_um = config.clip_fraction or 1, _FIELD_WIDTH_UM[config.name] / max(scene_shape)
        self.add_camera(
            "vis",
            CameraModel(Renderer(Ccd(scene_shape, 10, clip, ICX204)), "iidc"),
            Filter("vis-filter", "varispec", VariSpec(VIS_NM), config.settle_ms),
            pixel_size_um=round(pixel_um, 2),
            properties={"Video mode": IIDC_MONO16, "Right-shift 16-bit samples": "Yes"},
        )
        nir_shape = np.multiply(scene_shape, _NIR_SHAPE) / SENSOR_SHAPES["dual-lctf"]
        rows, columns = np.rint(nir_shape).astype(int).tolist()
        zoom = columns / scene_shape[1] / _NIR_FIELD
        centre = (np.array(scene_shape[::-1]) - 1) / 2
        placement = cv2.getRotationMatrix2D(centre.tolist(), _NIR_DEGREES, zoom)
        placement[:, 2] += (np.array([columns, rows]) - 1) / 2 - centre + np.multiply(_NIR_OFFSET, columns)
        kurios = Kurios(NIR_NM, modes=BLACK | WIDE)
        self.add_camera(
            "nir",
            CameraModel(Renderer(Ccd((rows, columns), config.bit_depth, clip), placement), "qcam"),
            Filter("nir-filter", "kurios", kurios, _KURIOS_SLOWNESS * config.settle_ms, fwhm_nm=17),
            pixel_size_um=round(pixel_um / zoom, 2),
            properties={"PixelType": f"{config.bit_depth}bit", "Offset": 100},
        )
        halogen = {"kind": "halogen", "irradiance_mw_cm2": 40, "rated_hours": 200}
        halogen |= self.dimmer("halogen")
        self.lamps["halogen"] = Lamp(HALOGEN, "A", History(1.0), halogen)

        visible = Acquisition(name="vis", camera="vis", bands=expand_bands("450:720:10"))
        infrared = Acquisition(name="nir", camera="nir", bands=expand_bands("650:990:10"))
        self.plan = Plan(name="", acquisitions=(visible, infrared), join=("vis", "nir"))


class WidefieldRig(RigModel):
    """A surgical microscope with a colour CCD, and wheels for nine types of image."""

    wheels = wheels.WIDEFIELD
    phantom = staticmethod(make_mucosa)

    def assemble(self) -> None:
        config, scene_shape = self.config, self.scene_shape
        sensor = Ccd(scene_shape, config.bit_depth, config.clip_fraction or 1, COLOUR_ICX285)
        self.add_camera(
            "camera",
            CameraModel(Renderer(sensor), "qcam"),
            pixel_size_um=round(_FIELD_WIDTH_UM[config.name] / max(scene_shape), 2),
            properties={"PixelType": f"{config.bit_depth}bit", "Offset": 100},
        )
        self.add_xenon(irradiance_mw_cm2=15)
        self.plan = Plan(name="", acquisitions=wheels.WIDEFIELD_IMAGES)

    def diagnosis(self, subject: int) -> str:
        return usual_grade(subject)
