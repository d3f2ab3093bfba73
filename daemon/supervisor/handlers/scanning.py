"""Handles the commands that use the rig: those for jobs, the queue and manual control."""

from pathlib import Path

from ....protocols import commands
from ....protocols.commands import DryRun, GetStatus, Live, SetDevice, Snap, StopLive, ViewChoice
from ....protocols.errors import BandloomError, InputError
from ....protocols.frames import FrameHeader
from ....protocols.plan import Acquisition
from ....protocols.rig import Rig
from ....protocols.rpc import wire
from ....protocols.rpc.status import DryRunReport, Job, QueueState, Status
from ....store.files import check_free
from ...messages import AcquisitionTask, DryRunRequest, ViewRequest
from ..catalogue import stored_job
from ..queue import Entry
from ..server import Call, Result
from .table import Services, handler


@handler
def status(services: Services, command: commands.GetStatus, call: Call) -> Status:
    watchdog, job = services.dispatcher.watchdog, services.jobs.latest
    fault = watchdog.stuck or (watchdog.fault and str(watchdog.fault))
    if job and job.acquiring:
        state = "paused" if job.state == "paused" else "scanning"
    elif services.dispatcher.viewing:
        state = "live"
    else:
        state = "fault" if fault else "idle" if watchdog.ready.is_set() else "starting"
    # These addresses hold the owner's secret.
    urls = {name: child.url for name, child in services.web.items() if call.caller.is_owner}
    return Status(
        state=state,
        frames_stored=job.frames_stored if job else 0,
        light=watchdog.light_on_subject,
        rig=services.rig.name,
        job=job,
        queued=len(services.queue),
        devices=watchdog.devices,
        fault=fault,
        url=urls.get("screen"),
        http=urls.get("http"),
    )


@handler
def rig(services: Services, command: commands.GetRig, call: Call) -> Rig:
    return services.rig


@handler
def events(services: Services, command: commands.GetEvents, call: Call) -> commands.Events:
    return commands.Events(events=services.broadcast.events(command.since))


@handler
def scan(services: Services, command: commands.StartScan, call: Call) -> Job:
    return start(services, scan_task(services, command, call), call)


@handler
def reference(services: Services, command: commands.TakeReference, call: Call) -> Job:
    job_id, plan = services.catalogue.new_id(), services.catalogue.plan(command, services.rig, call.caller)
    path = services.catalogue.place(job_id, command.kind)
    return start(services, AcquisitionTask(id=job_id, kind=command.kind, plan=plan, path=str(path)), call)


@handler
def abort(services: Services, command: commands.Abort, call: Call) -> Status:
    queued = command.scan and services.queue.job(command.scan)
    if command.request:
        meant = services.dispatcher.withdraw(command.request)
    else:
        meant = command.scan is None or command.scan == ((running := services.jobs.running) and running.id)
    if meant or queued:
        services.queue.hold("The operator aborted.")
    if meant:
        services.dispatcher.abort()
    return status(services, commands.GetStatus(), call)


@handler
def job(services: Services, command: commands.GetJob, call: Call) -> Job:
    # In this order, since a scan leaves the queue only after it has become a job.
    queued, known = services.queue.job(command.scan), services.jobs.get(command.scan)
    if known and (known.path or not queued):
        return known
    if queued:
        return queued
    stored = services.catalogue.open(command.scan, call.caller)
    return services.jobs.get(stored.description.id) or stored_job(stored)


def scan_task(services: Services, request: commands.ScanRequest, call: Call) -> AcquisitionTask:
    job_id, catalogue = services.catalogue.new_id(), services.catalogue
    model = catalogue.model(request.model, call.caller) if request.model else None
    out = catalogue.resolve(request.out, call.caller) if request.out else None
    return AcquisitionTask(
        id=job_id,
        kind="scan",
        plan=catalogue.plan(request, services.rig, call.caller),
        path=str(catalogue.place(job_id, "scan", out)),
        subject=request.subject,
        model=model and str(model),
        regions=request.regions,
        raw=request.raw,
    )


def start(services: Services, task: AcquisitionTask, call: Call, stored: Job | None = None) -> Job:
    """Runs a task. `stored` is the job of a scan that is being continued, as it stands."""
    started = task.job("preparing", call.caller.name)
    if stored:
        kept = {"started", "frames_total", "frames_stored", "frames_written", "frames_exposed", "seconds"}
        started = started.replace(**stored.model_dump(include=kept))
    services.dispatcher.run(task, started, call.asked, stored, call.request)
    return services.jobs.get(task.id) or started


@handler
def enqueue(services: Services, command: commands.Enqueue, call: Call) -> QueueState:
    if command.out and command.repeats > 1:
        raise InputError("Repeats cannot share one folder: leave out 'out'.")
    tasks = [scan_task(services, command, call) for _ in range(command.repeats)]
    check_free(Path(tasks[0].path))
    entries = [
        Entry(
            task=task,
            started_by=call.caller.name,
            interval_s=command.interval_s if repeat else 0.0,
            series=tasks[0].id,
        )
        for repeat, task in enumerate(tasks)
    ]
    services.queue.add(entries)
    return QueueState(jobs=tuple(entry.job() for entry in entries), held=services.queue.state().held)


@handler
def queue(services: Services, command: commands.GetQueue, call: Call) -> QueueState:
    return services.queue.state()


@handler
def dequeue(services: Services, command: commands.Dequeue, call: Call) -> QueueState:
    services.queue.remove(command.scan)
    return services.queue.state()


@handler
def set_device(services: Services, command: SetDevice, call: Call) -> Status:
    services.dispatcher.run_manual(command, call.asked, call.request)
    return status(services, GetStatus(), call)


@handler
def dry_run(services: Services, command: DryRun, call: Call) -> DryRunReport:
    plan = services.catalogue.plan(command, services.rig, call.caller)
    report = services.dispatcher.run_manual(DryRunRequest(plan=plan), call.asked).dry_run
    assert report
    return report


@handler
def snap(services: Services, command: Snap, call: Call) -> Result:
    view = ViewRequest(acquisition=_viewed(services, command))
    if not (parts := services.dispatcher.run_manual(view, call.asked, call.request).snap):
        raise BandloomError("The snap was aborted.")
    header, arrays = wire.decode(parts)
    return FrameHeader.model_validate(header), arrays


@handler
def live(services: Services, command: Live, call: Call) -> Status:
    view = ViewRequest(acquisition=_viewed(services, command), live_s=command.seconds)
    services.dispatcher.run_manual(view, call.asked, call.request)
    return status(services, GetStatus(), call)


@handler
def stop_live(services: Services, command: StopLive, call: Call) -> Status:
    services.dispatcher.end_view()
    return status(services, GetStatus(), call)


def _viewed(services: Services, choice: ViewChoice) -> Acquisition:
    plan = choice.plan or services.rig.plan
    acquisitions = plan.acquisitions if plan else (Acquisition(),)
    named = [each for each in acquisitions if choice.acquisition in (None, each.name)]
    if not named:
        raise InputError(f"The plan has no acquisition '{choice.acquisition}'.")
    nm = choice.wavelength_nm
    covering = [each for each in named if nm and each.bands and min(each.bands) <= nm <= max(each.bands)]
    acquisition = (covering or named)[0]
    bands = (nm,) if nm else acquisition.bands and acquisition.bands[:1]
    planned_ms = (acquisition.exposures_ms or {}).get(bands[0] if bands else 0, acquisition.exposure_ms)
    return acquisition.replace(bands=bands, exposure_ms=choice.exposure_ms or planned_ms, exposures_ms=None)
