"""Reads a Micro-Manager `.cfg` without touching a device, so that each can be loaded by itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...protocols.errors import InputError

CORE, STARTUP = "Core", ("System", "Startup")
# Properties whose value may be another device's label: a serial port, or what a wrapper drives.
NAMES_A_DEVICE = re.compile(r"(?i)port$|device|shutter|camera|stage|hub")
# What an adapter would do with these bears on no frame that Bandloom takes.
IGNORED = re.compile(r"FocusDirection|Config|PixelSize\w+|ConfigPixelSize|ImageSynchro|Equipment")
PYTHON_PREFIX = "#py "


class Setting(NamedTuple):
    device: str
    property: str
    value: str


@dataclass
class DeviceEntry:
    adapter: str
    """Or a Python device's module."""
    name: str
    is_python: bool = False
    hub: str | None = None
    pre_init: dict[str, str] = field(default_factory=dict)
    settings: list[tuple[str, str]] = field(default_factory=list)
    """Applied once it is initialised: the file's own, then the startup preset's."""
    labels: dict[int, str] = field(default_factory=dict)
    delay_ms: float = 0.0


@dataclass
class Configuration:
    path: Path | None = None
    devices: dict[str, DeviceEntry] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """The labels that the file chooses as `Camera`, `Shutter`, `Focus` and `XYStage`."""
    groups: dict[str, dict[str, list[Setting]]] = field(default_factory=dict)
    pixel_sizes_um: dict[str, float] = field(default_factory=dict)

    def require(self, label: str) -> None:
        if label not in self.devices:
            raise InputError(f"{self.path} has no device '{label}' (known: {', '.join(self.devices)}).")

    def named_by(self, label: str) -> list[str]:
        """The devices that this one's properties name."""
        entry = self.devices[label]
        return [
            value
            for name, value in (*entry.pre_init.items(), *entry.settings)
            if value in self.devices and value != label and NAMES_A_DEVICE.search(name)
        ]


def read_configuration(path: str | Path) -> Configuration:
    found, initialised = Configuration(Path(path).expanduser()), False
    for number, (command, *fields) in _lines(Path(path).expanduser()):
        try:
            if command == "Property" and fields[:2] == [CORE, "Initialize"]:
                initialised = fields[2] == "1"
            else:
                _note(found, command, fields, initialised)
        except KeyError as unknown:
            raise InputError(f"{path}, line {number}: no line before it loads device {unknown}.") from None
        except (ValueError, IndexError):
            raise InputError(
                f"{path}, line {number}: '{','.join([command, *fields])[:100]}' is no line of a "
                "Micro-Manager configuration."
            ) from None
    for device, name, value in found.groups.get(STARTUP[0], {}).get(STARTUP[1], ()):
        if device == CORE:
            found.roles[name] = value
        elif device in found.devices:
            found.devices[device].settings.append((name, value))
    return found


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        line = line.lstrip().removeprefix(PYTHON_PREFIX)
        if line.strip() and not line.startswith("#"):
            yield number, line.rstrip().split(",")


def _note(found: Configuration, command: str, fields: list[str], initialised: bool) -> None:
    devices = found.devices
    match command, fields:
        case "Device" | "pyDevice", [label, adapter, name]:
            devices[label] = DeviceEntry(adapter, name, command == "pyDevice")
        case "Property", ["Core", name, *value]:
            found.roles[name] = ",".join(value)
        case "Property", [label, name, *value] if initialised:
            devices[label].settings.append((name, ",".join(value)))
        case "Property", [label, name, *value]:
            devices[label].pre_init[name] = ",".join(value)
        case "Parent", [label, hub]:
            devices[label].hub = hub if hub and devices[hub] else None
        case "Label", [label, state, text]:
            devices[label].labels[int(state)] = text
        case "Delay", [label, delay_ms]:
            devices[label].delay_ms = float(delay_ms)
        case "ConfigGroup", [group, preset, device, name, *value]:
            presets = found.groups.setdefault(group, {})
            presets.setdefault(preset, []).append(Setting(device, name, ",".join(value)))
        case "ConfigGroup", [group, *_]:
            found.groups.setdefault(group, {})
        case "PixelSize_um", [preset, size]:
            found.pixel_sizes_um[preset] = float(size)
        case _ if not IGNORED.fullmatch(command):
            raise ValueError(command)
