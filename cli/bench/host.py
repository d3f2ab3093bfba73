import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import NoDaemonError
from ..output import note

RETRY_S = 1.0


def host(
    rig: Annotated[Path, typer.Argument(metavar="RIG", help="A copy of the rig file: only it names code.")],
    name: Annotated[str, typer.Argument(help="Which of its hosts to run.")],
) -> None:
    """Run one of the rig's stage hosts here, for the daemon at BANDLOOM_ADDRESS."""
    from ...client import Client
    from ...daemon.host.host import StageHost
    from ...pipeline.chains import warm_up
    from ...store.settings import read_rig

    hosts = read_rig(rig).stage_hosts
    warm_up()
    with suppress(KeyboardInterrupt), Client() as client:
        stage_host = StageHost(name, hosts, client)
        note(f"Host '{name}' is ready. Ctrl-C stops it.")
        while True:
            try:
                stage_host.serve()
            except NoDaemonError:
                time.sleep(RETRY_S)
