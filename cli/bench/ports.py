from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..output import Json, emit


def ports(
    extra: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PORT]...", help="More ports to ask: names or pyserial URLs."),
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Ask no port but those named.")] = False,
    as_json: Json = False,
) -> None:
    """List the serial ports and what is on them, without moving or igniting anything."""
    from ...drivers.serial.discovery import survey, system_ports

    if only and not extra:
        raise InputError("--only needs at least one port, such as COM4.")
    found = survey([*([] if only else system_ports()), *(extra or ())])
    rows = {}
    for port, driver, baud, description in found:
        rate = f", baud = {baud}" if baud else ""
        rows[port] = f'{description}  (driver = "{driver}"{rate})' if driver else description
    emit(
        as_json,
        {"ports": [finding._asdict() for finding in found]},
        rows or "This computer has no serial ports.",
    )
