"""Commands that look at, or steer, a running daemon."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..output import Json, emit, note, progress_bar

if TYPE_CHECKING:
    from ...client import Client
    from ...protocols.rpc.status import Job, Status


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


def watch(client: "Client", job: "Job", label: str) -> "Job":
    """Waits with a progress bar. Ctrl-C aborts the job, so that nobody walks away from an open light."""
    try:
        with progress_bar(label) as report:
            return client.wait(job, lambda now: report(now.frames_stored, now.frames_total))
    except KeyboardInterrupt:
        from ...protocols.commands import Abort

        # `wait` has aborted it, unless the interruption came while the bar was being set up.
        if client.job(job).acquiring:
            client.call(Abort(scan=job.id))
        return job if client.job(job).state == "queued" else client.wait(job)


def exit_unless_succeeded(job: "Job") -> None:
    if job.state != "complete" or job.error:
        note(f"Error: {job.error or f'The job was {job.state}; its frames so far are kept.'}")
        raise typer.Exit(1)
