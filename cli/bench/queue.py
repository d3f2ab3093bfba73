from typing import Annotated

import typer

from ..output import Json, emit


def queue(
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Take this scan out of the queue.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Empty the queue.")] = False,
    as_json: Json = False,
) -> None:
    """Show the scans that wait their turn. `bandloom scan --queue` adds one."""
    from ...client import Client

    with Client() as client:
        state = client.dequeue(remove) if remove or clear else client.queue()
    rows = {job.id: job.subject or "-" for job in state.jobs}
    held = {"Held": state.held + " `bandloom resume` goes on." * bool(rows)} if state.held else {}
    emit(as_json, state.model_dump(mode="json"), {**rows, **held} or "The queue is empty.")
