"""A process that stands by to close the shutters that a vendor's library drives.

Such a library could hang or crash the supervisor, and would not let go of the device afterwards.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path

from ..drivers.registry import driver_class
from ..protocols.errors import BandloomError
from ..protocols.rig import Rig
from . import failsafe
from .children import Child, Parent
from .messages import StatusMessage, Stop

# A hub may take this long to initialise.
CLOSING_S = 30.0


class Standby:
    """A spare process that closes the light on request.

    It has its imports done beforehand, and touches no device until it is asked, once.
    """

    def __init__(self, rig: Rig, log: Path) -> None:
        self._closed = False
        self._answered = threading.Event()
        self._child = Child(__name__, rig, log, self._on_line, self._answered.set)

    @property
    def is_alive(self) -> bool:
        return not self._answered.is_set()

    def close_light(self) -> bool:
        """Closes the light, and gives whether the shutters confirmed it. The process is gone afterwards."""
        self._child.send(Stop())
        self._answered.wait(CLOSING_S)
        self.end()
        return self._closed

    def end(self) -> None:
        self._child.stop(0)

    def _on_line(self, line: bytes) -> None:
        self._closed = StatusMessage.model_validate_json(line).light == "closed"
        self._answered.set()


def main() -> None:
    parent = Parent()
    rig = Rig.model_validate_json(parent.setup)
    controllers = failsafe.behind_a_library(rig)
    for name, spec in controllers.items():
        with suppress(BandloomError):
            driver_class(name, spec)
    for _ in parent.lines():
        parent.send(StatusMessage(light="closed" if failsafe.close_shutters(controllers) else "unknown"))
        parent.flush(failsafe.PORT_RELEASE_S)
    os._exit(0)


if __name__ == "__main__":
    main()
