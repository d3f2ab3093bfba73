"""A halogen lamp, and two tunable filters with a different camera behind each."""

import cv2
import numpy as np

from ...protocols.plan import Acquisition, Plan, expand_bands
from ...protocols.rig import LampSpec
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import ICX204, Ccd
from ..firmware.base import History
from ..firmware.kurios import BLACK, WIDE, Kurios
from ..firmware.varispec import NIR_NM, VIS_NM, VariSpec
from ..optics.render import Renderer
from ..optics.spectra import HALOGEN
from ..records import SENSOR_SHAPES, BenchConfig
from .base import Filter, Lamp, RigModel

_FIELD_WIDTH_UM = 30_000
_NIR_SHAPE = (1036, 1360)
# The second camera sees a wider field, turned a little, and off centre by these shares of its width.
_NIR_FIELD, _NIR_DEGREES, _NIR_OFFSET = 1.08, 1.2, (0.018, -0.011)
_KURIOS_SLOWNESS = 5


class DualLctfRig(RigModel):
    def __init__(self, config: BenchConfig, scene_shape: tuple[int, int]) -> None:
        super().__init__(config, scene_shape)
        clip, pixel_um = config.clip_fraction or 1, _FIELD_WIDTH_UM / max(scene_shape)
        self.add_camera(
            "vis",
            CameraModel(Renderer(Ccd(scene_shape, 10, clip, ICX204)), "iidc"),
            Filter("vis-filter", "varispec", VariSpec(VIS_NM), config.settle_ms),
            pixel_size_um=round(pixel_um, 2),
            properties={"Video mode": "Y16", "Right-shift 16-bit samples": "Yes"},
        )
        rows, columns = (
            np.rint(np.multiply(scene_shape, _NIR_SHAPE) / SENSOR_SHAPES["dual-lctf"]).astype(int).tolist()
        )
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
        self.lamps["halogen"] = Lamp(HALOGEN, "A", History(1.0), halogen)

    def describe_lamps(self, port: int) -> dict[str, LampSpec]:
        output = {
            "python_device": "bandloom.simulators.firmware.python_devices:BenchDimmer",
            "arguments": {"port": port, "lamp": "halogen"},
            "property": "Volts",
            "range": [0, 5],
        }
        return {"halogen": super().describe_lamps(port)["halogen"].replace(driver="analogue", options=output)}

    def plan(self) -> Plan:
        visible = Acquisition(name="vis", camera="vis", bands=expand_bands("450:720:10"))
        infrared = Acquisition(name="nir", camera="nir", bands=expand_bands("650:990:10"))
        return Plan(name="", acquisitions=(visible, infrared), join=("vis", "nir"))
