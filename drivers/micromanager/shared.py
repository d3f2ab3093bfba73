"""One core for all the devices of a configuration. Each is loaded once, and only while a driver needs it."""

import contextlib
import threading
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar, Self

from ...protocols.errors import DeviceError, InputError
from ..registry import load_class
from .config import Configuration, DeviceEntry, read_configuration
from .core import Core, DeviceType, set_property
from .installation import adapter_problem

MOVE_MS = 10_000


class SharedCore:
    _in_use: ClassVar[dict[Path | None, Any]] = {}
    lock = threading.RLock()
    """Held while devices come and go, and never while one is used."""

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        self.core: Any = Core()
        self.core.setAutoShutter(False)
        given_ms = configuration.roles.get("TimeoutMs", "")
        self.core.setTimeoutMs(max(MOVE_MS, int(given_ms) if given_ms.isdecimal() else 0))
        self.kept: set[str] = set()
        """Devices that stay loaded though their driver has closed."""
        self._users = Counter[str]()
        self._needs: dict[str, list[str]] = {}

    @classmethod
    def of(cls, config: str | None) -> Self:
        """The core of this `.cfg`; with none, that of all the devices that are named by their adapter."""
        path = Path(config).expanduser().resolve() if config else None
        shared = cls._in_use.get(path)
        if not (shared and shared._users):
            shared = cls._in_use[path] = cls(read_configuration(path) if path else Configuration())
        return shared

    @property
    def is_shared(self) -> bool:
        """Whether a later driver would find it."""
        return self in self._in_use.values()

    def add(self, entry: DeviceEntry) -> str:
        """Gives a label for a device that no file names: the same one each time."""
        devices = self.configuration.devices
        label = next((label for label, each in devices.items() if each == entry), None)
        label = label or (f"{entry.name}-{len(devices)}" if entry.name in devices else entry.name)
        devices[label] = entry
        return label

    def acquire(self, label: str, python_device: Any = None, chain: tuple[str, ...] = ()) -> None:
        """Loads a device, after its hub, its port and whatever else it names."""
        if label in self.kept:
            self.kept.remove(label)
            return
        if not self._users[label]:
            with contextlib.ExitStack() as undo:
                needs = [each for each in self._needed_by(label) if each not in chain]
                for each in needs:
                    self.acquire(each, chain=(*chain, label))
                    undo.callback(self.release, each)
                undo.callback(self._unload, label)
                self._load(label, python_device)
                undo.pop_all()
            self._needs[label] = needs
        self._users[label] += 1

    def release(self, label: str) -> None:
        self._users[label] -= 1
        if not self._users[label]:
            del self._users[label]
            self._unload(label)
            for each in reversed(self._needs.pop(label)):
                self.release(each)

    def kind(self, label: str) -> DeviceType:
        """Tells a device's type without touching the hardware; Unknown for one that only its hub lists."""
        entry = self.configuration.devices[label]
        if entry.is_python:
            return load_class(label, f"{entry.adapter}:{entry.name}").type()
        return self.offered(entry.adapter).get(entry.name, DeviceType.Unknown)

    def offered(self, adapter: str) -> dict[str, DeviceType]:
        try:
            names, types = self.core.getAvailableDevices(adapter), self.core.getAvailableDeviceTypes(adapter)
        except RuntimeError as error:
            raise DeviceError(adapter_problem(adapter) or str(error)) from None
        return {name: DeviceType(kind) for name, kind in zip(names, types, strict=True)}

    def _needed_by(self, label: str) -> list[str]:
        devices = self.configuration.devices
        entry = devices[label]
        needs = [*filter(None, [entry.hub]), *self.configuration.named_by(label)]
        if not (entry.hub or entry.is_python or "Port" in entry.pre_init or self.configuration.path is None):
            # Older files name no parents, and older adapters keep their port in a device of no type.
            for other in list(devices)[: list(devices).index(label)]:
                if devices[other].adapter == entry.adapter:
                    kind, has_port = self.kind(other), "Port" in devices[other].pre_init
                    if kind == DeviceType.Hub or (kind == DeviceType.Generic and has_port):
                        needs.append(other)
        return list(dict.fromkeys(needs))

    def _load(self, label: str, python_device: Any) -> None:
        core, entry = self.core, self.configuration.devices[label]
        if entry.is_python:
            core.loadPyDevice(label, python_device or load_class(label, f"{entry.adapter}:{entry.name}")())
        else:
            self._load_compiled(label, entry)
        for name, value in entry.pre_init.items():
            set_property(core, label, name, value)
        if entry.hub:
            core.setParentLabel(label, entry.hub)
        core.initializeDevice(label)
        core.raise_failed_start(label)
        if entry.delay_ms:
            core.setDeviceDelayMs(label, entry.delay_ms)
        for state, text in entry.labels.items():
            core.defineStateLabel(label, state, text)
        is_shutter = core.getDeviceType(label) == DeviceType.Shutter
        for name, value in entry.settings:
            if not (is_shutter and name in ("State", "OnOff")):  # No file may open the light.
                set_property(core, label, name, value)
                core.waitForDevice(label)

    def _load_compiled(self, label: str, entry: DeviceEntry) -> None:
        known = self.offered(entry.adapter)
        try:
            self.core.loadDevice(label, entry.adapter, entry.name)
        except RuntimeError:
            if entry.name in known:
                raise
            raise InputError(
                f"adapter '{entry.adapter}' has no device '{entry.name}' (known: {', '.join(known)})."
            ) from None

    def _unload(self, label: str) -> None:
        # A device that is already gone has nothing left to release.
        with contextlib.suppress(Exception):
            self.core.unloadDevice(label)
