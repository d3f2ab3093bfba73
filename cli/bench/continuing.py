"""Commands that hold a scan, carry on with one, or take some of its frames again."""

from pathlib import Path
from typing import Annotated

import typer

from ..output import AcquisitionName, Json
from .control import show_status
from .scan import report_scan
from .watch import watch

Scan = Annotated[str | None, typer.Argument(help="A scan's id or folder; the latest if left out.")]
SameSubject = Annotated[
    bool,
    typer.Option(
        "--same-subject", help="Vouch for the subject where the frames cannot tell. It is recorded."
    ),
]


def pause(as_json: Json = False) -> None:
    """Close the light and hold the running scan, or hold the queue."""
    from ...client import Client

    with Client() as client:
        show_status(client.pause(), as_json)


def resume(scan: Scan = None, same_subject: SameSubject = False, as_json: Json = False) -> None:
    """Carry on with a paused scan or a held queue, or finish a scan that was cut off."""
    from ...client import Client

    with Client() as client:
        report_scan(
            watch(client, client.resume(_whole(scan), same_subject=same_subject), "Scanning"), as_json
        )


def retake(
    scan: Scan = None,
    index: Annotated[
        list[int] | None,
        typer.Option(min=0, help="A band or line, from 0. Left out, those that are advised."),
    ] = None,
    acquisition: AcquisitionName = None,
    same_subject: SameSubject = False,
    as_json: Json = False,
) -> None:
    """Take bad frames of a scan again, while the subject is still there."""
    from ...client import Client
    from ...protocols.scan import FramePlace

    with Client() as client:
        chosen, places = _whole(scan), []
        if index:
            chosen = chosen or next((job.id for job in client.scans(count=1)), "the latest")
            name = client.describe(chosen).description.image(acquisition).name
            places = [FramePlace(acquisition=name, index=each) for each in index]
        report_scan(
            watch(client, client.retake(chosen, places, same_subject=same_subject), "Retaking"), as_json
        )


def _whole(scan: str | None) -> str | None:
    return str(Path(scan).absolute()) if scan and Path(scan).exists() else scan
