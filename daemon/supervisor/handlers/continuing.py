"""Commands that hold a scan, carry on with one, or take some of its frames again."""

from collections.abc import Sequence

from ....protocols.commands import GetStatus, Pause, Resume, RetakeFrames, Vouching
from ....protocols.errors import DeniedError, InputError, SubjectError
from ....protocols.models.regions import VERDICTS
from ....protocols.rpc.status import Job, Status
from ....protocols.scan import FramePlace
from ....store.scan import StoredScan, results
from ...messages import AcquisitionTask
from ..catalogue import stored_job
from ..server import Call
from .scanning import start, status
from .table import Services, handler


@handler
def pause(services: Services, command: Pause, call: Call) -> Status:
    if running := services.jobs.running:
        _check_is_theirs(running, call)
        services.dispatcher.pause()
    elif len(services.queue):
        services.queue.hold("The operator paused it.")
    else:
        raise InputError("Nothing is running or queued.")
    return status(services, GetStatus(), call)


@handler
def resume(services: Services, command: Resume, call: Call) -> Job:
    running = services.jobs.running
    if running and running.state == "paused" and command.scan in (None, running.id, running.path):
        _check_is_theirs(running, call)
        services.dispatcher.resume(command.same_subject, call.request)
        return services.jobs.get(running.id) or running
    if command.scan is None and (released := services.queue.release(command.same_subject)):
        return released
    scan = _settled_scan(services, command.scan, call)
    if scan.journal.spoilt:
        return _continue(services, scan, command, call, _wanted(scan))
    job, description = stored_job(scan), scan.description
    # After a retake, an adaptive scan's map may need bands that were spared.
    unsettled = description.images[-1].adaptive and job.quality is not None and not job.has_map
    # One that was cut off after its last frame still lacks the last check of its light.
    if not scan.complete or (unsettled and job.frames_stored < job.frames_total):
        return _continue(services, scan, command, call)
    judged = job.has_map or any(each.name == VERDICTS for each in results.load_findings(scan.path))
    if job.quality and not job.quality.missing_frames and (judged or not description.classified):
        raise InputError(f"Scan {job.id} is complete, and has its results.")
    return services.jobs.process_again(job.replace(started_by=call.caller.name))


@handler
def retake(services: Services, command: RetakeFrames, call: Call) -> Job:
    scan = _settled_scan(services, command.scan, call)
    before = stored_job(scan)
    advised = before.quality.retake if before.quality else ()
    places = command.frames or [FramePlace(acquisition=at.acquisition, index=at.index) for at in advised]
    if not places:
        raise InputError(f"No frame of scan {scan.description.id} is marked for a retake: name the frames.")
    for place in places:
        if (place.acquisition, place.index) not in scan.journal.current:
            raise InputError(
                f"Scan {scan.description.id} holds no frame {place.index} of '{place.acquisition}'."
            )
    try:
        return _continue(services, scan, command, call, places)
    except SubjectError as refusal:
        services.jobs.update(before.id, error=str(refusal))
        return before.replace(error=str(refusal))


def _wanted(scan: StoredScan) -> list[FramePlace]:
    """The frames that are spoilt or missing."""
    sound = scan.journal.current.keys() - scan.journal.spoilt
    return [
        FramePlace(acquisition=image.name, index=index)
        for image in scan.description.images
        for index in range(image.frame_count)
        if (image.name, index) not in sound
    ]


def _settled_scan(services: Services, scan: str | None, call: Call) -> StoredScan:
    """The named scan or the latest, once nothing else is working on it."""
    chosen = scan or next(iter(services.catalogue.scan_ids()), None)
    if chosen is None:
        raise InputError("There is no scan yet.")
    stored = services.catalogue.open(chosen, call.caller)
    if stored.description.kind != "scan" or stored.description.plan is None:
        raise InputError(f"{stored.path} is not a scan of a subject, and cannot be continued.")
    services.jobs.wait_until_settled(stored.description.id)
    stored.journal.refresh()
    services.catalogue.place(stored.description.id, "scan", stored.path)
    return stored


def _continue(
    services: Services, scan: StoredScan, command: Vouching, call: Call, retake: Sequence[FramePlace] = ()
) -> Job:
    description = scan.description
    assert description.plan
    task = AcquisitionTask(
        id=description.id,
        kind="scan",
        plan=description.plan,
        path=str(scan.path),
        subject=description.subject,
        continues=True,
        retake=tuple(retake),
        same_subject=command.same_subject,
    )
    return start(services, task, call, stored_job(scan))


def _check_is_theirs(job: Job, call: Call) -> None:
    if not call.caller.is_owner and job.started_by != call.caller.name:
        raise DeniedError(f"Scan {job.id} was started by '{job.started_by}'. Others may only abort it.")
