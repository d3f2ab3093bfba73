"""Confirms after a frame that its lamp, shutter and wheels were as they had been set."""

import threading
from collections.abc import Callable
from functools import partial

from ....protocols.errors import DeviceError
from ..instrument import Instrument


class LightPathCheck:
    """Reads back the light path, mostly from the recorder's thread, where slow links cost the scan no time.

    One answer covers every frame before it, so the sequencer asks too, before it changes the light path.
    """

    def __init__(self, instrument: Instrument) -> None:
        self.watches_lamp = True
        self._instrument = instrument
        self._wheels: dict[str, int] = {}
        self._lamp: str | None = None
        self._exposed = self._confirmed = 0
        self._failure: DeviceError | None = None
        self._lock = threading.Lock()

    def turn_wheel(self, name: str, position: int) -> None:
        self.confirm()
        with self._lock:
            self._wheels.pop(name, None)
            self._instrument.turn_wheel(name, position)
            self._wheels[name] = position

    def forget_wheel(self, name: str) -> None:
        with self._lock:
            self._wheels.pop(name, None)

    def exposed(self, lamp: str) -> None:
        self._lamp = lamp
        self._exposed += 1

    def confirmation(self) -> Callable[[], None]:
        """Gives a call that raises unless the frames exposed up to now were lit as meant."""
        return partial(self._confirm, self._exposed)

    def confirm(self) -> None:
        self._confirm(self._exposed)

    def _confirm(self, count: int) -> None:
        with self._lock:
            if count <= self._confirmed:
                return
            if self._failure:
                raise self._failure
            covered = self._exposed
            try:
                try:
                    self._ask()
                except DeviceError:
                    self._ask()  # A reply may have been lost; a real fault is still there.
            except DeviceError as error:
                self._failure = error
                raise
            self._confirmed = covered

    def _ask(self) -> None:
        instrument = self._instrument
        instrument.shutters.confirm_open()
        specs = {name: instrument.rig.wheels[name] for name in self._wheels}
        controllers = {spec.controller for spec in specs.values()}
        found = {name: instrument.controllers[name].wheels() for name in controllers}
        for name, spec in specs.items():
            if found[spec.controller].get(spec.wheel) != self._wheels[name]:
                raise DeviceError(f"wheel '{name}' moved by itself. Was it switched off?", spec.controller)
        if self.watches_lamp and self._lamp and not instrument.lamps.is_lit(self._lamp):
            raise DeviceError("the lamp went out. Check its supply, housing and interlock.", self._lamp)
        instrument.lamps.watch()
