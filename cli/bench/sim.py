import contextlib
import os
import time
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..output import Json, emit


def sim(
    device: Annotated[
        str, typer.Argument(metavar="DEVICE", help="varispec, kurios, zaber, optosigma, oriel or lambda.")
    ],
    options: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="NAME=JSON", help="A simulator's argument, such as axes=2."),
    ] = None,
    tcp: Annotated[bool, typer.Option("--tcp", help="Use a loopback TCP port, as on Windows.")] = False,
    as_json: Json = False,
) -> None:
    """Serve one simulated device on a pseudo-terminal, until stopped."""
    from ...simulators.firmware.catalogue import make_device
    from ...simulators.ports import SocketPort, TerminalPort

    if not all("=" in option for option in options or ()):
        raise InputError("--option takes a name and a value, such as axes=2.")
    firmware, baud = make_device(device, dict(option.split("=", 1) for option in options or ()))
    port_class = SocketPort if tcp or os.name != "posix" else TerminalPort
    with port_class(firmware, baud=baud) as port, contextlib.suppress(KeyboardInterrupt):
        emit(as_json, {"port": port.url, "device": device, "baud": baud}, port.url)
        while True:
            time.sleep(3600)
