"""Says which model simulates a rig."""

from ...protocols.rig import Rig
from ..records import BenchConfig
from .base import RigModel
from .fixed_bands import FIELD_WIDTH_UM, led_rig, wheel_rig
from .from_file import FileRig
from .pushbroom import PushbroomRig
from .whole_field import DualLctfRig, LctfRig, WidefieldRig

_MODELS: dict[str, type[RigModel]] = {
    "lctf": LctfRig,
    "dual-lctf": DualLctfRig,
    "pushbroom": PushbroomRig,
    "widefield": WidefieldRig,
}
_FILES = {"wheel": wheel_rig, "led": led_rig}


def model_of(config: BenchConfig) -> type[RigModel]:
    if isinstance(config.rig, Rig):
        return FileRig.of(config.rig)
    if config.rig in _FILES:
        return FileRig.of(_FILES[config.rig](round(FIELD_WIDTH_UM / max(config.sensor_shape), 2)))
    return _MODELS[config.rig]
