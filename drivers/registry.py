"""Finds the driver that a rig file names."""

import pkgutil
from importlib import metadata
from typing import Any

from ..protocols.clock import unify_clocks
from ..protocols.errors import InputError
from ..protocols.rig import CameraSpec, DeviceSpec, FilterSpec, LampSpec, SerialSpec, StageSpec
from .serial.traffic import Recorder

ENTRY_POINT_GROUP = "bandloom.drivers"

DRIVERS = {
    "analogue": "bandloom.drivers.micromanager.lamp:MicroManagerLamp",
    "kurios": "bandloom.drivers.kurios:Kurios",
    "manual": "bandloom.drivers.lamps:ManualLamp",
    "micromanager-stage": "bandloom.drivers.micromanager.stage:MicroManagerStage",
    "optosigma": "bandloom.drivers.optosigma:OptoSigma",
    "oriel": "bandloom.drivers.oriel:Oriel",
    "zaber": "bandloom.drivers.zaber:Zaber",
    "lambda-10-3": "bandloom.drivers.lambda10:Lambda10",
    "micromanager": "bandloom.drivers.micromanager.camera:MicroManagerCamera",
    "varispec": "bandloom.drivers.varispec:VariSpec",
}
# `micromanager` names a driver for every table of a rig file.
MICRO_MANAGER: dict[type[DeviceSpec], str] = {
    FilterSpec: "bandloom.drivers.micromanager.filter:MicroManagerFilter",
    LampSpec: DRIVERS["analogue"],
    SerialSpec: "bandloom.drivers.micromanager.controller:MicroManagerController",
    StageSpec: DRIVERS["micromanager-stage"],
}
# What each table of a rig file holds, and a method that only its drivers have.
KINDS: dict[type[DeviceSpec], tuple[str, str]] = {
    CameraSpec: ("camera", "snap"),
    FilterSpec: ("filter", "tune"),
    LampSpec: ("lamp", "is_on"),
    SerialSpec: ("controller", "set_shutter"),
    StageSpec: ("stage", "start_move"),
}


def connect(name: str, spec: DeviceSpec) -> Any:
    """Connects to the device that the rig file calls `name`."""
    found = driver_class(name, spec)
    if spec.record is None:
        return found(name, spec)
    if not getattr(spec, "port", None):
        raise InputError(f"{name}: only a device with a port can be recorded.")
    return Recorder(name, spec, found)


def uses_micro_manager(spec: DeviceSpec) -> bool:
    return ".micromanager." in DRIVERS.get(spec.driver, "")


def warm_up_s(name: str, spec: DeviceSpec) -> float:
    """How long connecting may wait by design, which a driver says in a static method of this name."""
    ask = getattr(driver_class(name, spec), "warm_up_s", None)
    return ask(name, spec) if ask else 0.0


def load_class(name: str, location: str) -> Any:
    """Imports `package.module:Class` for the device `name`."""
    try:
        found = pkgutil.resolve_name(location)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: cannot load '{location}' ({error}): check the rig file.") from None
    if not callable(found):
        raise InputError(f"{name}: '{location}' is not a class: write it as package.module:Class.")
    return found


def driver_class(name: str, spec: DeviceSpec) -> Any:
    """Imports the driver, without connecting."""
    if spec.driver not in DRIVERS:
        unify_clocks()
        return load_class(name, spec.driver if ":" in spec.driver else _entry_point(name, spec.driver))
    by_table = MICRO_MANAGER.get(type(spec)) if spec.driver == "micromanager" else None
    found = load_class(name, by_table or DRIVERS[spec.driver])
    if (kind := KINDS.get(type(spec))) and not hasattr(found, kind[1]):
        raise InputError(f"{name}: '{spec.driver}' is no driver of a {kind[0]}: check the rig file.")
    return found


def _entry_point(name: str, driver: str) -> str:
    installed = {entry.name: entry.value for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}
    if driver not in installed:
        known = ", ".join(sorted(DRIVERS | installed))
        raise InputError(f"{name}: there is no driver '{driver}' (known: {known}).")
    return installed[driver]
