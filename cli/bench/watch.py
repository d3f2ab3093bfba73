"""Following a job from the terminal."""

from typing import TYPE_CHECKING

import typer

from ..output import note, progress_bar

if TYPE_CHECKING:
    from ...client import Client
    from ...protocols.rpc.status import Job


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
