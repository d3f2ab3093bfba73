"""A process that closes the light when a check is killed or suspended, and so cannot."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ...daemon import failsafe
from ...daemon.children import HEARTBEAT_S, Child, Parent
from ...daemon.messages import StatusMessage
from ...drivers.registry import driver_class
from ...protocols.errors import BandloomError
from ...protocols.rig import Rig
from ...protocols.rpc.status import Greeting, Light

CLOSING_S = 3.0
FROZEN_AFTER_S = 10.0


class CheckWatchdog:
    """Starts the watchdog process, and keeps it told of the light."""

    def __init__(self, rig: Rig, log: Path) -> None:
        self._log = log
        self._answered = threading.Event()
        self._died = False
        self._child = Child(__name__, rig, log, lambda _: self._answered.set(), self._on_exit)

    def tell(self, light: Light) -> None:
        """Tells the watchdog of the light, waiting until it is awake so that no shutter opens before."""
        while not self._answered.wait(HEARTBEAT_S):
            pass
        self._child.send(StatusMessage(light=light))

    def check_alive(self) -> None:
        if self._died:
            raise BandloomError(f"The light's watchdog has died; {self._log} may say why.")

    def close(self) -> None:
        self._child.stop(CLOSING_S)

    def _on_exit(self) -> None:
        self._died = True
        self._answered.set()


def main() -> None:
    parent = Parent()
    rig = Rig.model_validate_json(parent.setup)
    light: Light = "closed"

    def watch() -> None:
        while True:
            time.sleep(HEARTBEAT_S)
            parent.beat()
            if parent.pulse.is_frozen(FROZEN_AFTER_S) and light != "closed" and parent.pulse.process:
                with suppress(psutil.Error, OSError):
                    parent.pulse.process.kill()  # A port has one owner.

    for name, spec in failsafe.behind_a_library(rig).items():
        with suppress(BandloomError):  # Now, since its imports would delay the closing.
            driver_class(name, spec)
    threading.Thread(target=watch, name="watchdog", daemon=True).start()
    parent.send(Greeting())
    for line in parent.lines():
        light = StatusMessage.model_validate_json(line).light
    if light != "closed":
        failsafe.close_light(rig, CLOSING_S)
    os._exit(0)


if __name__ == "__main__":
    main()
