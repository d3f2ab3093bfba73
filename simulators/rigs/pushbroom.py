"""A fluorescence microscope whose relay lens steps a slide past a spectrograph and an EMCCD."""

from ...protocols import rig as described
from ...protocols.plan import Acquisition, CameraSettings, Lines, Plan
from ..cameras.camera_model import CameraModel
from ..cameras.sensor import EMCCD, EMCCD_CLIP_FRACTION, Ccd
from ..firmware.base import History
from ..firmware.optosigma import OptoSigma
from ..firmware.zaber import Zaber
from ..optics import wheels
from ..optics.spectra import LINE_LAMP, STRONG_LINES
from ..optics.spectrograph import FIRST_ROW_UM, MAGNIFICATION, PIXEL_UM, RANGE_NM, Spectrograph
from ..scenes.scene import Scene
from ..section import make_section
from .base import Lamp, RigModel

_COOLED_C = -70
_EM_GAIN = 50
_TRAVEL_UM, _BACKLASH_UM, _BACK_OFF_UM = 50_000.0, 3.0, 10.0


def _square_section(subject: int, sensor_shape: tuple[int, int]) -> Scene:
    return make_section(subject, (sensor_shape[1], sensor_shape[1]))


class PushbroomRig(RigModel):
    """A push-broom rig, with an EMCCD behind a spectrograph.

    The sensor's rows are wavelengths. The scene has its columns, and a row for each line of the plan.
    """

    wheels = wheels.PUSHBROOM
    holds_slides = True
    phantom = staticmethod(_square_section)

    def assemble(self) -> None:
        config, scene_shape = self.config, self.scene_shape
        shape = (config.sensor_shape[0], scene_shape[1])
        sensor = Ccd(shape, 16, config.clip_fraction or EMCCD_CLIP_FRACTION, EMCCD)
        self.add_camera(
            "camera",
            CameraModel(Spectrograph(sensor), "andor", early_snap=True, set_point_c=_COOLED_C),
            pixel_size_um=PIXEL_UM / MAGNIFICATION,
            temperature_c=_COOLED_C,
            spectrograph=described.Spectrograph(
                stage="relay", range_nm=RANGE_NM, magnification=MAGNIFICATION, line_lamp="line"
            ),
        )
        self.add_xenon(irradiance_mw_cm2=25)
        lines_nm = [nm for nm, _ in STRONG_LINES]
        line = {"kind": "line", "lines_nm": lines_nm, "irradiance_mw_cm2": 0.1, "rated_hours": 3500}
        self.lamps["line"] = Lamp(LINE_LAMP, "B", History(1.0), line)

        firmware = Zaber if config.stage == "zaber" else OptoSigma
        stage = firmware(travel_um=_TRAVEL_UM, backlash_um=_BACKLASH_UM, homed=True)
        self.axes["relay"] = stage.axis
        self.stage_specs["relay"] = described.StageSpec(
            driver=config.stage,
            um_per_step=stage.axis.um_per_step,
            limits_um=(100.0, _TRAVEL_UM - 100),
            backlash_um=_BACK_OFF_UM,
            settle_ms=5,
            **self.serve("relay", stage),
        )

        lines = Lines(start_um=FIRST_ROW_UM, step_um=PIXEL_UM, count=scene_shape[0])
        if config.scene:
            # A replayed cube's spectra show only in white light.
            acquisition = Acquisition(name="transmittance", mode="transmittance", lamp="xenon", lines=lines)
        else:
            acquisition = Acquisition(
                name="fluorescence",
                mode="fluorescence",
                lamp="xenon",
                wheels={"excitation": "330-385"},
                lines=lines,
                blank=True,
                settings=CameraSettings(em_gain=_EM_GAIN),
            )
        self.plan = Plan(name="", acquisitions=(acquisition,))
