"""Which function handles which command."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ....protocols.commands import Command
from ....protocols.home import Home
from ....protocols.rig import Rig
from ..broadcast import Broadcast
from ..catalogue import ScanCatalogue
from ..child_process import ChildProcess
from ..dispatcher import Dispatcher
from ..jobs import Jobs
from ..queue import ScanQueue
from ..server import Call, Result
from ..worker_pool import WorkerPool


@dataclass(frozen=True)
class Services:
    rig: Rig
    home: Home
    dispatcher: Dispatcher
    jobs: Jobs
    queue: ScanQueue
    workers: WorkerPool
    catalogue: ScanCatalogue
    broadcast: Broadcast
    web: dict[str, ChildProcess] = field(default_factory=dict)
    """The HTTP server and the bench screen, where they run."""


Handler = TypeVar("Handler", bound=Callable[[Services, Any, Call], Result])
HANDLERS: dict[type[Command[Any]], Callable[[Services, Any, Call], Result]] = {}


def handler(function: Handler) -> Handler:
    """Registers a function for the command that its `command` parameter is annotated with."""
    HANDLERS[function.__annotations__["command"]] = function
    return function


def dispatch(services: Services, command: Command[Any], call: Call) -> Result:
    return HANDLERS[type(command)](services, command, call)
