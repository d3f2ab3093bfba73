"""The one way to the shutters: at most one lamp shines, and a cut cannot be undone by the scan."""

import threading
from collections.abc import Callable
from contextlib import suppress

from ...drivers.interfaces import Controller
from ...protocols.errors import DeviceError
from ...protocols.rig import Rig
from ...protocols.status import Light


class LightCutError(Exception):
    """The light was cut from another thread, so the job must stop."""


class Shutters:
    def __init__(self, rig: Rig, on_change: Callable[[Light], None]) -> None:
        self.light: Light = "unknown"
        self._rig = rig
        self._on_change = on_change
        self._controllers: dict[str, Controller] = {}
        self._maybe_open: set[tuple[str, str]] = set()
        self._cut = threading.Event()
        self._moving = threading.RLock()

    def take_over(self, controllers: dict[str, Controller]) -> None:
        """Connecting has closed each controller's shutters."""
        with self._moving:
            self._controllers = controllers
            self._maybe_open.clear()
            self._set("closed" if len(controllers) == len(self._rig.controllers) else "unknown")

    def release(self) -> None:
        with self._moving:
            with suppress(DeviceError):
                self.close()
            self._controllers = {}

    def open(self, lamp: str) -> None:
        spec = self._rig.lamps[lamp]
        shutter = spec.controller, spec.shutter
        with self._moving:
            self.check()
            if self._maybe_open == {shutter} and self.light == "open":
                return
            self.close()
            self._maybe_open.add(shutter)
            self._set("unknown")
            self._controllers[spec.controller].set_shutter(spec.shutter, True)
            self._set("open")

    def close(self) -> None:
        """Tries every shutter that may be open, even if one of them fails."""
        with self._moving:
            if not self._maybe_open:
                return
            failure = None
            for controller, shutter in [each for each in self._maybe_open if each[0] in self._controllers]:
                try:
                    self._controllers[controller].set_shutter(shutter, False)
                    self._maybe_open.discard((controller, shutter))
                except DeviceError as error:
                    failure = error
            self._set("unknown" if self._maybe_open else "closed")
            if failure:
                raise failure

    def cut(self) -> None:
        """Closes the light from any thread, and keeps it closed until `allow`."""
        self._cut.set()
        with suppress(DeviceError):  # The state stays unknown, and the supervisor takes over.
            self.close()

    def allow(self) -> None:
        self._cut.clear()

    def check(self) -> None:
        """A frame that passes this after its exposure was lit throughout."""
        if self._cut.is_set():
            raise LightCutError

    def _set(self, light: Light) -> None:
        self.light = light
        self._on_change(light)
