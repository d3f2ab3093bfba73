"""Makes a rig safe after the process that owned its devices has died. The ports must have no other owner."""

import logging
import time
from contextlib import closing

from ..drivers.registry import connect
from ..protocols.rig import Rig, SerialSpec

# The system may free a dead process's port some time after its pipes, above all on Windows.
PORT_RELEASE_S = 1.0
RETRY_S = 0.02


def close_light(rig: Rig, timeout_s: float = PORT_RELEASE_S) -> bool:
    """Closes every shutter from this process. Gives whether all confirmed it in time."""
    return close_shutters(on_a_port(rig) | behind_a_library(rig), timeout_s)


def on_a_port(rig: Rig) -> dict[str, SerialSpec]:
    return {name: spec for name, spec in rig.controllers.items() if spec.port}


def behind_a_library(rig: Rig) -> dict[str, SerialSpec]:
    """Gives the lamps' shutter controllers that are driven through a library, not a port.

    It leaves out those that only turn a wheel, whose start would delay the others.
    """
    used = {lamp.controller for lamp in rig.lamps.values()}
    return {name: spec for name, spec in rig.controllers.items() if not spec.port and name in used}


def close_shutters(controllers: dict[str, SerialSpec], timeout_s: float = PORT_RELEASE_S) -> bool:
    """Closes shutters by connecting to their controllers. Gives whether all were closed in time."""
    deadline, left = time.perf_counter() + timeout_s, controllers
    while left := {name: spec for name, spec in left.items() if not _close_shutters(name, spec)}:
        if time.perf_counter() > deadline:
            return False
        time.sleep(RETRY_S)
    return True


def _close_shutters(name: str, spec: SerialSpec) -> bool:
    try:
        # Unrecorded, since a full disk must not keep the light open.
        connect(name, spec.replace(record=None)).close()
    except Exception as error:  # Whatever one driver does, the others are still tried.
        logging.getLogger(__name__).debug("The light could not be closed: %s", error)
        return False
    return True


def stop_stages(rig: Rig) -> None:
    """Stops the stages that are on a port: a vendor's library could hang or crash this process too."""
    for name, spec in rig.stages.items():
        try:
            if spec.port:
                with closing(connect(name, spec.replace(record=None))) as stage:
                    stage.stop()
        except Exception as error:
            logging.getLogger(__name__).debug("A stage could not be stopped: %s", error)
