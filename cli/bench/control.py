"""Commands that look at, or steer, a running daemon and its devices."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import InputError
from .. import options
from ..output import AcquisitionName, Json, emit, note, progress_bar

if TYPE_CHECKING:
    from ...client import Client
    from ...protocols.rpc.status import DeviceState, Job, Status

SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def connect(**settings: Any) -> "Client":
    """Makes a client. It is imported only now, so that listing the commands stays quick."""
    from ...client import Client

    return Client(**settings)


def status(
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="Wait this long for a daemon that is starting.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Show the state of the daemon."""
    with connect(timeout=5) as client:
        show_status(client.wait_until_ready(wait) if wait else client.status(), as_json)


def abort(as_json: Json = False) -> None:
    """Close the light and stop the running scan. Its frames are kept."""
    with connect() as client:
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
    with connect() as client:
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


def device(
    name: Annotated[str | None, typer.Argument(help="Left out, all devices are shown.")] = None,
    setting: Annotated[
        str | None, typer.Argument(help="Such as on, off, level, wavelength_nm or home.")
    ] = None,
    value: Annotated[str, typer.Argument()] = "true",
    as_json: Json = False,
) -> None:
    """Show the rig's devices, or change a setting of one."""
    with connect(timeout=300) as client:
        status = client.set_device(name, setting, _typed(value)) if name and setting else client.status()
    shown = {each: state for each, state in status.devices.items() if name in (None, each)}
    if name and not shown:
        raise InputError(f"The rig has no device '{name}'; it has {', '.join(status.devices)}.")
    summary = {each: _one_line(state) for each, state in shown.items()}
    emit(as_json, status.model_dump(mode="json", include={"devices": set(shown)}), summary)


def _one_line(state: "DeviceState") -> str:
    readings = (f"{name} {value}" for name, value in state.readings.items())
    return ", ".join([state.identity or state.kind, *readings])


def snap(
    out: Annotated[Path, typer.Argument(metavar="OUT.tif")],
    plan: options.PlanFile = None,
    acquisition: AcquisitionName = None,
    wavelength: Annotated[
        float | None, typer.Option(help="In nm; the plan's first band if left out.")
    ] = None,
    exposure: Annotated[float | None, typer.Option(help="In ms; as the plan says if left out.")] = None,
    as_json: Json = False,
) -> None:
    """Take one frame, and write its raw counts as a TIFF."""
    import tifffile

    from ...store.files import new_path

    with new_path(out) as draft, connect() as client:
        chosen = options.plan_choice(plan, None).plan
        frame = client.snap(wavelength, plan=chosen, acquisition=acquisition, exposure_ms=exposure)
        header = frame.header.model_dump(mode="json", exclude_none=True)
        # Under a name in .ome.tif, tifffile would add an id with the MAC address.
        tifffile.imwrite(draft, frame.pixels, metadata=header, ome=False)
    emit(as_json, {"image": out, **header}, f"{out}: exposed for {frame.header.exposure_ms:g} ms")


def _typed(text: str) -> bool | float | str:
    try:
        return float(text)
    except ValueError:
        return SWITCHES.get(text.lower(), text)
