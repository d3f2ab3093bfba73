"""The simulated serial devices, by name."""

import inspect

from pydantic import TypeAdapter, ValidationError

from ...protocols.errors import InputError
from .base import Firmware
from .kurios import Kurios
from .lambda10 import Lambda10
from .optosigma import OptoSigma
from .oriel import Oriel
from .varispec import VariSpec
from .zaber import Zaber

# Each with its usual baud rate.
DEVICES: dict[str, tuple[type[Firmware], int]] = {
    "varispec": (VariSpec, 115200),
    "kurios": (Kurios, 115200),
    "zaber": (Zaber, 115200),
    "optosigma": (OptoSigma, 9600),
    "oriel": (Oriel, 9600),
    "lambda": (Lambda10, 9600),
}


def make_device(name: str, options: dict[str, str]) -> tuple[Firmware, int]:
    """`options` are the firmware's arguments, each as JSON."""
    if name not in DEVICES:
        raise InputError(f"There is no simulated '{name}' (known: {', '.join(DEVICES)}).")
    firmware_class, baud = DEVICES[name]
    known, arguments = inspect.signature(firmware_class).parameters, {}
    for option, text in options.items():
        if option not in known:
            raise InputError(f"The simulated {name} has no option '{option}' (known: {', '.join(known)}).")
        kind = known[option].annotation
        try:
            arguments[option] = text if kind is str else TypeAdapter(kind).validate_json(text)
        except ValidationError as error:
            raise InputError(f"{option}={text}: {error.errors()[0]['msg']}.") from None
    return firmware_class(**arguments), baud
