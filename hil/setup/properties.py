"""Lists what a Micro-Manager device can be set to."""

from contextlib import closing
from pathlib import Path

from pydantic import JsonValue

from ...daemon.supervisor.service import lock_home
from ...drivers.micromanager.config import read_configuration
from ...drivers.micromanager.device import DeviceSource, MicroManagerDevice
from ...drivers.registry import connect, uses_micro_manager
from ...protocols.errors import InputError
from ...protocols.home import Home
from ...store.settings import read_rig
from ..mixing import sections, spec_of


def device_properties(file: str | Path, device: str | None = None) -> dict[str, dict[str, JsonValue]]:
    """Connects one device, and gives each property's value, allowed values and limits.

    Args:
        file: A rig file, or a Micro-Manager `.cfg`.
        device: Its name in the rig file, or its label in the `.cfg`. Left out, the first camera.
    """
    with lock_home(Home.find()), closing(_connect(Path(file), device)) as connected:
        return connected.properties()


def _connect(file: Path, name: str | None) -> MicroManagerDevice:
    if file.suffix.lower() == ".cfg":
        label = name or read_configuration(file).roles.get("Camera")
        return MicroManagerDevice(label or file.name, DeviceSource(config=str(file), device=label), "Camera")
    rig = read_rig(file)
    name = name or next(iter(rig.cameras))
    name = rig.wheels[name].controller if name in rig.wheels else name
    if not uses_micro_manager(spec := spec_of(rig, name)):
        others = [each for each in sections(rig) if uses_micro_manager(spec_of(rig, each))]
        raise InputError(
            f"'{name}' has no properties: only Micro-Manager's devices do ({', '.join(others)})."
        )
    if name in rig.cameras:  # Without its properties, one of which may be what is wrong.
        return MicroManagerDevice(name, DeviceSource.of(name, spec), "Camera")
    return connect(name, spec)
