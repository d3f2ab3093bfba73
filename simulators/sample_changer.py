"""Puts targets under the simulated lens: a rig's `holder`."""

from ..protocols.errors import InputError
from ..protocols.rig import DeviceSpec
from ..protocols.scan import Target
from .link import Link

DRIVER = f"{__name__}:SimulatedSampleChanger"


class SimulatedSampleChanger:
    identity = "Simulated sample changer"

    def __init__(self, name: str, spec: DeviceSpec) -> None:
        port = spec.options.get("port")
        if not isinstance(port, int) or len(spec.options) > 1:
            raise InputError(f"{name}: give one option, 'port', the number of the simulated bench's port.")
        self._link = Link(name, port)

    def present(self, target: Target) -> None:
        self._link.call("present", target=target)

    def choose(self, subject: int) -> None:
        self._link.call("choose", subject=subject)

    def close(self) -> None:
        self._link.close()
