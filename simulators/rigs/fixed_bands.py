"""The rig files of the two simulated rigs whose bands are fixed: a filter wheel's, and an array of LEDs'."""

from ...protocols.plan import Acquisition, Plan
from ...protocols.rig import Band, CameraSpec, LampSpec, Rig, SerialSpec, WheelSpec
from ..firmware import controller
from .base import CONTROLLER

FIELD_WIDTH_UM = 36_000
# Widths by centre, in nm.
_FILTERS = {470: 10, 500: 10, 540: 10, 560: 10, 580: 10, 600: 10, 630: 10, 700: 25, 800: 25}
_LEDS = {450: 20, 470: 25, 505: 30, 530: 35, 590: 18, 625: 17, 660: 20, 730: 30, 850: 30}


def _bands(widths_nm: dict[int, int]) -> dict[str, Band]:
    return {f"{nm}nm": Band(centre_nm=nm, width_nm=width_nm) for nm, width_nm in widths_nm.items()}


def _plan(widths_nm: dict[int, int]) -> Plan:
    return Plan(acquisitions=(Acquisition(bands=tuple(widths_nm)),))


def wheel_rig(pixel_size_um: float) -> Rig:
    bands = _bands(_FILTERS)
    return Rig(
        name="wheel",
        cameras={"camera": CameraSpec(filter="bands", pixel_size_um=pixel_size_um)},
        controllers={CONTROLLER: SerialSpec(driver="lambda-10-3", port="simulated")},
        lamps={"halogen": LampSpec(kind="halogen", controller=CONTROLLER, irradiance_mw_cm2=30)},
        wheels={"bands": WheelSpec(controller=CONTROLLER, positions=(*bands, "open"), bands=bands)},
        plan=_plan(_FILTERS),
    )


def led_rig(pixel_size_um: float) -> Rig:
    return Rig(
        name="led",
        cameras={"camera": CameraSpec(pixel_size_um=pixel_size_um)},
        controllers={"leds": SerialSpec(driver=controller.DRIVER, port="simulated")},
        lamps={
            f"led{band.centre_nm:g}": LampSpec(
                kind="led", controller="leds", shutter=name, band=band, irradiance_mw_cm2=5
            )
            for name, band in _bands(_LEDS).items()
        },
        plan=_plan(_LEDS),
    )
