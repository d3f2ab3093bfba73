"""A surgical microscope with a colour CCD, and wheels for nine types of image."""

from ...protocols.plan import Plan
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import COLOUR_ICX285, Ccd
from ..optics import wheels
from ..optics.render import Renderer
from ..phantom import make_mucosa, usual_grade
from ..records import BenchConfig
from .base import RigModel

_FIELD_WIDTH_UM = 70_000


class WidefieldRig(RigModel):
    wheels = wheels.WIDEFIELD
    phantom = staticmethod(make_mucosa)

    def __init__(self, config: BenchConfig, scene_shape: tuple[int, int]) -> None:
        super().__init__(config, scene_shape)
        sensor = Ccd(scene_shape, config.bit_depth, config.clip_fraction or 1, COLOUR_ICX285)
        self.add_camera(
            "camera",
            CameraModel(Renderer(sensor), "qcam"),
            pixel_size_um=round(_FIELD_WIDTH_UM / max(scene_shape), 2),
            properties={"PixelType": f"{config.bit_depth}bit", "Offset": 100},
        )
        self.add_xenon(irradiance_mw_cm2=15)

    def diagnosis(self, subject: int) -> str:
        return usual_grade(subject)

    def plan(self) -> Plan:
        return Plan(name="", acquisitions=wheels.WIDEFIELD_IMAGES)
