"""Commands that look at, or steer, a running daemon."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..output import Json, emit

if TYPE_CHECKING:
    from ...protocols.rpc.status import Status


def status(
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a daemon that is starting.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Show the state of the daemon."""
    from ...client import Client

    with Client(timeout=5) as client:
        show_status(client.wait_until_ready(wait) if wait else client.status(), as_json)


def abort(as_json: Json = False) -> None:
    """Close the light and stop the running scan. Its frames are kept."""
    from ...client import Client

    with Client() as client:
        job = client.abort().job
        if job and job.acquiring:
            client.wait(job)
        show_status(client.status(), as_json)


def show_status(status: "Status", as_json: bool) -> None:
    job = status.job
    summary = {
        "Rig": status.rig,
        "State": status.state,
        "Light": status.light,
        "Fault": status.fault,
        "Job": job and f"{job.kind} {job.id}: {job.state}, {job.frames_stored} of {job.frames_total} frames",
        "Queued": status.queued or None,
        "Screen": status.url,
    }
    emit(as_json, status.model_dump(mode="json"), summary)
