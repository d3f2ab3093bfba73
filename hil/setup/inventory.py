"""What could play each role in a rig: the devices of a `.cfg`, of Micro-Manager's adapters, and on ports."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from ...drivers.micromanager import installation
from ...drivers.micromanager.config import CORE, STARTUP, Configuration
from ...drivers.micromanager.core import DeviceType
from ...drivers.micromanager.shared import SharedCore
from ...drivers.serial.discovery import FoundDevice
from ...protocols.errors import BandloomError

Role = Literal["camera", "shutter", "wheel", "filter", "lamp", "stage"]
# 550, 550nm, Green 550 nm, 550/25, FB550-10 and ET525/50m; but not HQ535, which may be any kind of filter.
BAND_LABEL = re.compile(
    r"(?i)(?P<before>[^\d]*|\d[ _.:-][^\d]*)(?P<centre>\d{3,4}(?:\.\d+)?) *(?P<unit>nm)?"
    r"(?: *[/-] *(?P<width>\d{1,2}(?:\.\d+)?) *(?:nm|[mx])?)?"
)
EDGE_FILTER = re.compile(r"(?i)(?<![a-z])(lp|sp|fel|fes|nd)|long|short|notch|dichro|state|pos")
SHORTEST_NM, LONGEST_NM = 200, 2600
KINDS: dict[DeviceType, Role] = {
    DeviceType.Camera: "camera",
    DeviceType.Shutter: "shutter",
    DeviceType.State: "wheel",
    DeviceType.Stage: "stage",
    DeviceType.XYStage: "stage",
}
CHOSEN_AS: dict[str, Role] = {"Camera": "camera", "Shutter": "shutter", "Focus": "stage", "XYStage": "stage"}
SERIAL_ROLES: dict[str, Role] = {
    "varispec": "filter",
    "kurios": "filter",
    "lambda-10-3": "shutter",
    "oriel": "lamp",
    "zaber": "stage",
    "optosigma": "stage",
}


@dataclass
class Part:
    role: Role
    title: str
    fields: dict[str, Any]
    """What names it in a rig file. For Micro-Manager's, without `config`."""
    is_chosen: bool = False
    """Whether the `.cfg` gives it this role."""
    states: list[str] = field(default_factory=list)
    drives: list[str] = field(default_factory=list)
    """The titles of the devices that it works through."""

    @property
    def is_serial(self) -> bool:
        return "port" in self.fields

    @property
    def bands(self) -> dict[str, dict[str, float]]:
        """The states whose labels are wavelengths, the shortest first, and each wavelength once."""
        found = {band["centre_nm"]: (state, band) for state in self.states[::-1] if (band := band_in(state))}
        return dict(found[centre] for centre in sorted(found))


def band_in(label: str) -> dict[str, float] | None:
    told = BAND_LABEL.fullmatch(label.strip())
    if (
        not told
        or EDGE_FILTER.search(told["before"])
        or not SHORTEST_NM <= float(told["centre"]) <= LONGEST_NM
    ):
        return None
    if told["before"] and not (told["unit"] or told["width"]):
        return None
    width = {"width_nm": float(told["width"])} if float(told["width"] or 0) else {}
    return {"centre_nm": float(told["centre"]), **width}


def in_configuration(config: Configuration) -> list[Part]:
    """Loads adapters, to ask for their devices' types, but no device."""
    shared, parts = SharedCore(config), []
    chosen: dict[str, Role] = {
        label: role for key, role in CHOSEN_AS.items() if (label := config.roles.get(key))
    }
    settings = [each for presets in config.groups.values() for preset in presets.values() for each in preset]
    for label, entry in config.devices.items():
        role: Role | None = chosen.get(label) or ("wheel" if entry.labels else None)
        with suppress(BandloomError):  # Then it is off, or for `doctor` to explain.
            role = role or KINDS.get(shared.kind(label))
        named = [*(name for name, _ in entry.settings), *(name for on, name, _ in settings if on == label)]
        if tuned_by := next((name for name in named if name.lower().startswith("wavelength")), None):
            parts.append(Part("filter", label, {"device": label, "property": tuned_by}))
        if role:
            states = [text for _, text in sorted(entry.labels.items())]
            parts.append(
                Part(role, label, {"device": label}, label in chosen, states, config.named_by(label))
            )
    for group, presets in config.groups.items():
        moves = [any(each.device != CORE for each in preset) for preset in presets.values()]
        if group != STARTUP[0] and moves and all(moves):
            parts.append(Part("wheel", f"group {group}", {"group": group}, states=list(presets)))
    return parts


def cameras_of_adapters() -> list[Part]:
    """Lists the cameras that the installed adapters could drive, whether or not one is connected."""
    shared, parts = SharedCore(Configuration()), []
    for adapter in installation.adapter_files():
        with suppress(BandloomError):
            parts += [
                Part("camera", f"{adapter} {device}", {"adapter": adapter, "device": device})
                for device, kind in shared.offered(adapter).items()
                if kind == DeviceType.Camera and adapter != "Utilities"
            ]
    return parts


def on_ports(found: Iterable[FoundDevice]) -> list[Part]:
    parts = []
    for port, driver, baud, description in found:
        if driver:
            fields = {"driver": driver, "port": port, **({"baud": baud} if baud else {})}
            parts.append(Part(SERIAL_ROLES[driver], f"{description} on {port}", fields))
            for letter in re.findall(r"\bW([A-C]?)-(?!NC)", description):
                parts.append(
                    Part("wheel", f"wheel {letter or 'A'} on {port}", fields | {"wheel": letter or "A"})
                )
    return parts
