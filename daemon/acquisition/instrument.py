"""A rig's devices, connected."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...drivers.interfaces import Camera, Controller, Device, Holder, Target, TunableFilter
from ...drivers.registry import connect
from ...protocols.errors import BandloomError, DeviceError
from ...protocols.rig import DeviceSpec, Rig
from ...protocols.status import DeviceState, Light
from .shutters import Shutters

# Filters initialise for up to 90 s after power-up, and some cameras are no quicker.
CONNECT_DEADLINE_S = 180.0


class Instrument:
    """One thread uses the devices. Others may only close the light and ask what is overdue."""

    def __init__(self, rig: Rig, on_light: Callable[[Light], None] = lambda light: None) -> None:
        self.rig = rig
        self.shutters = Shutters(rig, on_light)
        self.cameras: dict[str, Camera] = {}
        self.filters: dict[str, TunableFilter] = {}
        self._holder: Holder | None = None
        self._devices: dict[str, tuple[str, Device]] = {}
        self._deadline: tuple[str, float] | None = None

    def connect(self) -> None:
        """Connects whatever is not connected, shutters first. Names every device that fails."""
        failures: list[BandloomError] = []

        def each(kind: str, specs: dict[str, Any]) -> dict[str, Any]:
            connected = {}
            for name, spec in specs.items():
                try:
                    connected[name] = self._connect(kind, name, spec)
                except BandloomError as error:
                    failures.append(error)
            return connected

        controllers: dict[str, Controller] = each("controller", self.rig.controllers)
        self.shutters.take_over(controllers)
        self.filters = each("filter", self.rig.filters)
        self.cameras = each("camera", self.rig.cameras)
        self._holder = each("holder", {"holder": self.rig.holder}).get("holder") if self.rig.holder else None
        if failures:
            raise type(failures[0])(" ".join(map(str, failures)))

    def disconnect(self) -> None:
        self.shutters.release()
        while self._devices:
            name, (_, device) = self._devices.popitem()
            with suppress(DeviceError), self.deadline(name, CONNECT_DEADLINE_S):
                device.close()

    def present(self, target: Target) -> None:
        if self._holder:
            with self.deadline("holder", CONNECT_DEADLINE_S):
                self._holder.present(target)

    def states(self) -> dict[str, DeviceState]:
        states = {
            name: DeviceState(kind=kind, identity=each.identity)
            for name, (kind, each) in self._devices.items()
        }
        for name, tunable in self.filters.items():
            if name in states:
                states[name] = states[name].replace(readings={"range_nm": list(tunable.range_nm)})
        return states

    @contextmanager
    def deadline(self, device: str, seconds: float) -> Iterator[None]:
        """Marks a call that cannot be interrupted, so that another thread can tell when it hangs."""
        self._deadline = device, time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = None

    def overdue(self) -> str | None:
        """The device that has hung, if one has."""
        deadline = self._deadline
        return deadline[0] if deadline and time.monotonic() > deadline[1] else None

    def _connect(self, kind: str, name: str, spec: DeviceSpec) -> Device:
        if name not in self._devices:
            with self.deadline(name, CONNECT_DEADLINE_S):
                self._devices[name] = kind, connect(name, spec)
        return self._devices[name][1]
