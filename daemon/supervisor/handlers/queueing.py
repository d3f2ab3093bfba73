"""Commands for the queue of scans."""

from pathlib import Path

from ....protocols.commands import Dequeue, Enqueue, GetQueue
from ....protocols.errors import InputError
from ....protocols.rpc.status import QueueState
from ....store.files import check_free
from ..queue import Entry
from ..server import Call
from .scanning import scan_task
from .table import Services, handler


@handler
def enqueue(services: Services, command: Enqueue, call: Call) -> QueueState:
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
def queue(services: Services, command: GetQueue, call: Call) -> QueueState:
    return services.queue.state()


@handler
def dequeue(services: Services, command: Dequeue, call: Call) -> QueueState:
    services.queue.remove(command.scan)
    return services.queue.state()
