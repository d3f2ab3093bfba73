"""Makes a rig safe after the process that owned its devices has died. The ports must have no other owner."""

import logging
from contextlib import closing

from ..drivers.registry import connect
from ..protocols.rig import Rig


def close_light(rig: Rig) -> bool:
    """Connecting to a controller closes its shutters. Gives whether every one confirmed it."""
    closed = True
    for name, spec in rig.controllers.items():
        try:
            # Unrecorded, since a full disk must not keep the light open.
            connect(name, spec.replace(record=None)).close()
        except Exception as error:  # Whatever one driver does, the others are still tried.
            logging.getLogger(__name__).debug("The light could not be closed: %s", error)
            closed = False
    return closed


def stop_stages(rig: Rig) -> None:
    """Only those on a port: a vendor's library could hang or crash this process too."""
    for name, spec in rig.stages.items():
        try:
            if spec.port:
                with closing(connect(name, spec.replace(record=None))) as stage:
                    stage.stop()
        except Exception as error:
            logging.getLogger(__name__).debug("A stage could not be stopped: %s", error)
