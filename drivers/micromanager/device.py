"""One Micro-Manager device on its shared core: finding it, its properties and its errors."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from pydantic import Field, JsonValue

from ...protocols.base import UserConfig
from ...protocols.errors import BandloomError, DeviceError, InputError
from ...protocols.rig import CameraSpec, DeviceSpec
from ..registry import load_class
from .config import Configuration, DeviceEntry
from .core import DeviceType, one_line, refusing, require_property, same, set_property
from .shared import SharedCore


class DeviceSource(UserConfig):
    """A `.cfg` with a label in it, an adapter with a device, or a Python device with its arguments."""

    config: str | None = None
    adapter: str | None = None
    device: str | None = None
    hub: str | None = None
    pre_init: dict[str, str | int | float] = Field(default_factory=dict)
    python_device: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @staticmethod
    def of(name: str, spec: DeviceSpec) -> "DeviceSource":
        """Where a device of any table comes from."""
        given = dict(spec) | {"arguments": spec.options} if isinstance(spec, CameraSpec) else spec.options
        fields = {key: value for key, value in given.items() if key in DeviceSource.model_fields}
        return DeviceSource.parse(fields, f"{name}: options")


class MicroManagerDevice:
    """Holds one Micro-Manager device. `role` is that under which a `.cfg` may choose it."""

    def __init__(self, name: str, source: DeviceSource, role: str = "") -> None:
        self._name = name
        self._held_labels: list[str] = []
        given = [each for each in (source.config, source.adapter, source.python_device) if each]
        if len(given) != 1 or (source.adapter and not source.device):
            raise InputError(f"{name}: give one of config, adapter with device, or python_device.")
        if source.arguments and not source.python_device:
            raise InputError(f"{name}: only a python_device takes arguments; use properties or a config.")
        if (source.hub or source.pre_init) and not source.adapter:
            raise InputError(f"{name}: hub and pre_init go with adapter; a config names its own.")
        with self._connecting(), SharedCore.lock:
            self._shared = (
                SharedCore(Configuration()) if source.python_device else SharedCore.of(source.config)
            )
            self._take_hold(source, role)
            told = [str(self._get(each)) for each in ("CameraName", "CameraID") if self._has(each)]
            self.identity: str = " ".join(told).strip() or self._core.getDeviceName(self._label)

    def close(self) -> None:
        self._release()

    def properties(self) -> dict[str, dict[str, JsonValue]]:
        """Gives each property's value, and its allowed values or limits."""
        core, label, found = self._core, self._label, {}
        with self._reporting("cannot list its properties"):
            for name in map(str, core.getDevicePropertyNames(label)):
                limits = core.getPropertyLowerLimit(label, name), core.getPropertyUpperLimit(label, name)
                found[name] = {
                    "value": str(self._get(name)),
                    "allowed": [*core.getAllowedPropertyValues(label, name)],
                    "limits": [*limits] if core.hasPropertyLimits(label, name) else None,
                    "read_only": bool(core.isPropertyReadOnly(label, name)),
                    "pre_init": bool(core.isPropertyPreInit(label, name)),
                }
        return found

    @property
    def _core(self) -> Any:
        return self._shared.core

    def _take_hold(self, source: DeviceSource, role: str) -> None:
        shared, python_device = self._shared, None
        if source.python_device:
            device_class = load_class(self._name, source.python_device)
            with refusing("its options"):
                inspect.signature(device_class).bind(**source.arguments)
            python_device = device_class(**source.arguments)
            label = shared.add(DeviceEntry(source.python_device, role or "Device", is_python=True))
        elif source.adapter and source.device:
            hub = source.hub and shared.add(DeviceEntry(source.adapter, source.hub))
            pre_init = {name: str(value) for name, value in source.pre_init.items()}
            label = shared.add(DeviceEntry(source.adapter, source.device, hub=hub, pre_init=pre_init))
        elif not (label := source.device or shared.configuration.roles.get(role)):
            raise InputError(
                f"{source.config} chooses no {role.lower() or 'device'}: give its label as device."
            )
        self._label, self._was_kept = label, label in shared.kept
        self._hold(label, python_device)

    def _hold(self, label: str, python_device: Any = None) -> None:
        self._shared.configuration.require(label)
        self._shared.acquire(label, python_device)
        self._held_labels.append(label)

    def _release(self, keep: bool = False) -> None:
        with SharedCore.lock:
            while self._held_labels:
                label = self._held_labels.pop()
                if keep and self._shared.is_shared and label not in self._shared.kept:
                    self._shared.kept.add(label)
                else:
                    self._shared.release(label)

    def _require_kind(self, what: str, *kinds: DeviceType) -> None:
        if (kind := DeviceType(self._core.getDeviceType(self._label))) not in kinds:
            raise InputError(f"'{self._label}' is no {what}: its type is {kind.name}.")

    def _has(self, name: str) -> bool:
        return self._core.hasProperty(self._label, name)

    def _get(self, name: str) -> Any:
        return self._core.getProperty(self._label, name)

    def _require(self, name: str) -> None:
        require_property(self._core, self._label, name)

    def _limits(self, name: str) -> tuple[float, float] | None:
        core, where = self._core, (self._label, name)
        if not core.hasPropertyLimits(*where):
            return None
        return core.getPropertyLowerLimit(*where), core.getPropertyUpperLimit(*where)

    def _set(self, name: str, value: str | float) -> None:
        set_property(self._core, self._label, name, value)
        self._core.waitForDevice(self._label)

    def _verify(self, name: str, value: str | float) -> None:
        if not same(actual := self._get(name), value):
            raise InputError(f"{self._name}: {name} was set to {value}, but reads back as {actual}.")

    @contextlib.contextmanager
    def _connecting(self) -> Iterator[None]:
        try:
            with self._reporting("cannot connect"):
                yield
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _reporting(self, failure: str) -> Iterator[None]:
        """Raises any failure as an error that names the device.

        Adapters raise RuntimeError, and Python devices anything.
        """
        try:
            yield
        except Exception as error:
            if isinstance(error, BandloomError) and str(error).startswith(f"{self._name}:"):
                raise
            if isinstance(error, InputError):
                raise InputError(f"{self._name}: {error}") from error
            raise DeviceError(f"{failure} ({one_line(error)}).", self._name) from error

    @contextlib.contextmanager
    def _moving(self, failure: str) -> Iterator[None]:
        """Raises any failure of a move as a `DeviceError`.

        The move was checked beforehand, so even a refusal is the device's fault.
        """
        try:
            with self._reporting(failure):
                yield
        except InputError as error:
            cause = one_line(error).removeprefix(f"{self._name}: ")
            raise DeviceError(f"{failure} ({cause}).", self._name) from error
