"""One Micro-Manager device on a core of its own: loading it, its properties and its errors."""

import contextlib
import inspect
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue

from ...protocols.base import UserConfig
from ...protocols.errors import BandloomError, DeviceError, InputError
from ..registry import load_class
from .core import Core

INTEGER_TYPE = 3  # Micro-Manager's PropertyType.Integer


class DeviceSource(UserConfig):
    """A `.cfg` with a label in it, an adapter with a device, or a Python device with its arguments."""

    config: str | None = None
    adapter: str | None = None
    device: str | None = None
    python_device: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class MicroManagerDevice:
    """Holds one Micro-Manager device, for one thread at a time."""

    def __init__(self, name: str, source: DeviceSource, kind: str) -> None:
        self._name = name
        given = [each for each in (source.config, source.adapter, source.python_device) if each]
        if len(given) != 1 or (source.adapter and not source.device):
            raise InputError(f"{name}: give one of config, adapter with device, or python_device.")
        if source.arguments and not source.python_device:
            raise InputError(f"{name}: only a python_device takes arguments; use properties or a config.")
        if source.config and not Path(source.config).expanduser().is_file():
            raise InputError(f"{name}: its config {source.config} does not exist.")
        self._core: Any = Core()
        with self._connecting():
            self._load_device(source, kind)
            told = [str(self._get(each)) for each in ("CameraName", "CameraID") if self._has(each)]
            self.identity: str = " ".join(told).strip() or self._core.getDeviceName(self._label)

    def close(self) -> None:
        # A device that is already gone has nothing left to release.
        with contextlib.suppress(Exception):
            self._core.unloadAllDevices()

    def _chosen_label(self) -> str:
        """The device of this kind that a `.cfg` chose."""
        return ""

    def _load_device(self, source: DeviceSource, kind: str) -> None:
        core, self._label = self._core, kind.title()
        if source.config:
            core.loadSystemConfiguration(str(Path(source.config).expanduser()))
            self._label = source.device or self._chosen_label()
        else:
            if source.python_device:
                device_class = load_class(self._name, source.python_device)
                with self._refusing("its options"):
                    inspect.signature(device_class).bind(**source.arguments)
                core.loadPyDevice(self._label, device_class(**source.arguments))
            else:
                core.loadDevice(self._label, source.adapter, source.device)
            core.initializeAllDevices()
        core.raise_failed_start()
        if not self._label:
            raise InputError(f"{self._name}: {source.config} chooses no {kind}: give its label as device.")

    def _has(self, name: str) -> bool:
        return self._core.hasProperty(self._label, name)

    def _get(self, name: str) -> Any:
        return self._core.getProperty(self._label, name)

    def _require(self, name: str) -> None:
        if not self._has(name):
            known = ", ".join(self._core.getDevicePropertyNames(self._label))
            raise InputError(f"{self._name}: it has no property '{name}' (known: {known}).")

    def _set(self, name: str, value: str | float) -> None:
        self._require(name)
        # In the device's own spelling: some pad their values, and Python devices do not parse text.
        allowed = self._core.getAllowedPropertyValues(self._label, name) or ()
        spelled = next((each for each in allowed if same(each, value)), value)
        is_whole = re.fullmatch(r"-?\d+(\.0)?", str(spelled))
        if is_whole and self._core.getPropertyType(self._label, name) == INTEGER_TYPE:
            spelled = int(float(spelled))
        choices = f" (allowed: {', '.join(map(str, allowed))})" if allowed else ""
        with self._refusing(f"{name} = {value}{choices}"):
            self._core.setProperty(self._label, name, spelled)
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
        """Adapters raise RuntimeError, and Python devices anything."""
        try:
            yield
        except Exception as error:
            if isinstance(error, BandloomError) and str(error).startswith(f"{self._name}:"):
                raise
            raise DeviceError(f"{failure} ({_one_line(error)}).", self._name) from error

    @contextlib.contextmanager
    def _refusing(self, setting: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{self._name}: it refuses {setting}: {_one_line(error)}.") from error


def same(actual: object, wanted: object) -> bool:
    try:
        # Micro-Manager keeps four decimals.
        return math.isclose(float(str(actual)), float(str(wanted)), abs_tol=1e-4)
    except ValueError:
        return str(actual).strip() == str(wanted).strip()


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
