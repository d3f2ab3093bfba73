"""Commands that start, watch and stop jobs."""

from ....protocols.commands import Abort, GetJob, GetStatus, StartScan, TakeReference
from ....protocols.status import Job, Status
from ...messages import Task
from ..library import new_id, stored_job
from ..server import Call
from .table import Parts, handler


@handler
def status(parts: Parts, command: GetStatus, call: Call) -> Status:
    keeper, job = parts.keeper, parts.jobs.latest
    if job and job.acquiring:
        state = "paused" if job.state == "paused" else "scanning"
    else:
        state = "fault" if keeper.fault else "idle" if keeper.ready.is_set() else "starting"
    return Status(
        state=state,
        frames_stored=job.frames_stored if job else 0,
        light=keeper.light,
        rig=parts.rig.name,
        job=job,
        devices=keeper.devices,
        fault=keeper.fault and str(keeper.fault),
    )


@handler
def scan(parts: Parts, command: StartScan, call: Call) -> Job:
    job_id, plan = new_id(), command.plan_on(parts.rig)
    path = parts.library.place(job_id, "scan", parts.home.data / command.out if command.out else None)
    model = command.model and str(parts.home.data / command.model)
    return _start(
        parts, Task(id=job_id, kind="scan", plan=plan, path=str(path), subject=command.subject, model=model)
    )


@handler
def reference(parts: Parts, command: TakeReference, call: Call) -> Job:
    job_id, plan = new_id(), command.plan_on(parts.rig)
    path = parts.library.place(job_id, command.kind)
    return _start(parts, Task(id=job_id, kind=command.kind, plan=plan, path=str(path)))


@handler
def abort(parts: Parts, command: Abort, call: Call) -> Status:
    parts.keeper.abort()
    return status(parts, GetStatus(), call)


@handler
def job(parts: Parts, command: GetJob, call: Call) -> Job:
    if known := parts.jobs.get(command.scan):
        return known
    stored = parts.library.open(command.scan)
    return parts.jobs.get(stored.description.id) or stored_job(stored)


def _start(parts: Parts, task: Task) -> Job:
    started = Job(id=task.id, kind=task.kind, state="preparing", subject=task.subject, path=task.path)
    parts.keeper.run(task, started)
    return parts.jobs.get(task.id) or started
