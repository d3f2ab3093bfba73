"""The `options` of a device in the rig file."""

from typing import TypeVar

from ..protocols.base import UserConfig
from ..protocols.errors import InputError
from ..protocols.rig import DeviceSpec

Options = TypeVar("Options", bound=UserConfig)


def read_options(name: str, spec: DeviceSpec, model: type[Options] = UserConfig) -> Options:
    if spec.options and not model.model_fields:
        raise InputError(f"{name}: driver '{spec.driver}' has no option '{next(iter(spec.options))}'.")
    return model.parse(spec.options, f"{name}: options")
