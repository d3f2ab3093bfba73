"""Commands that start, watch and stop jobs."""

from ....protocols.commands import (
    Abort,
    Events,
    GetEvents,
    GetJob,
    GetRig,
    GetStatus,
    ScanRequest,
    StartScan,
    TakeReference,
)
from ....protocols.rig import Rig
from ....protocols.rpc.status import Job, Status
from ...messages import AcquisitionTask
from ..catalogue import stored_job
from ..server import Call
from .table import Services, handler


@handler
def status(parts: Services, command: GetStatus, call: Call) -> Status:
    keeper, job = parts.orders.keeper, parts.jobs.latest
    fault = keeper.stuck or (keeper.fault and str(keeper.fault))
    if job and job.acquiring:
        state = "paused" if job.state == "paused" else "scanning"
    elif parts.orders.viewing:
        state = "live"
    else:
        state = "fault" if fault else "idle" if keeper.ready.is_set() else "starting"
    # These addresses hold the owner's secret.
    urls = {name: helper.url for name, helper in parts.web.items() if call.caller.is_owner}
    return Status(
        state=state,
        frames_stored=job.frames_stored if job else 0,
        light=keeper.light,
        rig=parts.rig.name,
        job=job,
        queued=len(parts.queue),
        devices=keeper.devices,
        fault=fault,
        url=urls.get("screen"),
        http=urls.get("http"),
    )


@handler
def rig(parts: Services, command: GetRig, call: Call) -> Rig:
    return parts.rig


@handler
def events(parts: Services, command: GetEvents, call: Call) -> Events:
    return Events(events=parts.broadcast.events(command.since))


@handler
def scan(parts: Services, command: StartScan, call: Call) -> Job:
    return start(parts, scan_task(parts, command, call), call)


@handler
def reference(parts: Services, command: TakeReference, call: Call) -> Job:
    job_id, plan = parts.library.new_id(), parts.library.plan(command, parts.rig, call.caller)
    path = parts.library.place(job_id, command.kind)
    return start(parts, AcquisitionTask(id=job_id, kind=command.kind, plan=plan, path=str(path)), call)


@handler
def abort(parts: Services, command: Abort, call: Call) -> Status:
    queued = command.scan and parts.queue.job(command.scan)
    if command.request:
        meant = parts.orders.withdraw(command.request)
    else:
        meant = command.scan is None or command.scan == ((running := parts.jobs.running) and running.id)
    if meant or queued:
        parts.queue.hold("The operator aborted.")
    if meant:
        parts.orders.abort()
    return status(parts, GetStatus(), call)


@handler
def job(parts: Services, command: GetJob, call: Call) -> Job:
    # In this order, since a scan leaves the queue only after it has become a job.
    queued, known = parts.queue.job(command.scan), parts.jobs.get(command.scan)
    if known and (known.path or not queued):
        return known
    if queued:
        return queued
    stored = parts.library.open(command.scan, call.caller)
    return parts.jobs.get(stored.description.id) or stored_job(stored)


def scan_task(parts: Services, request: ScanRequest, call: Call) -> AcquisitionTask:
    job_id, library = parts.library.new_id(), parts.library
    model = library.model(request.model, call.caller) if request.model else None
    out = library.resolve(request.out, call.caller) if request.out else None
    return AcquisitionTask(
        id=job_id,
        kind="scan",
        plan=library.plan(request, parts.rig, call.caller),
        path=str(library.place(job_id, "scan", out)),
        subject=request.subject,
        model=model and str(model),
        regions=request.regions,
    )


def start(parts: Services, task: AcquisitionTask, call: Call, stored: Job | None = None) -> Job:
    """`stored` is the job of a scan that is being continued, as it stands."""
    started = task.job("preparing", call.caller.name)
    if stored:
        kept = {"started", "frames_total", "frames_stored", "frames_written", "frames_exposed", "seconds"}
        started = started.replace(**stored.model_dump(include=kept))
    parts.orders.run(task, started, call.asked, stored, call.request)
    return parts.jobs.get(task.id) or started
