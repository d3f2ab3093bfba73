"""Which function handles which command."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from ....protocols.commands import Command
from ....protocols.home import Home
from ....protocols.rig import Rig
from ..broadcast import Broadcast
from ..catalogue import Library
from ..child_process import Helper
from ..dispatcher import Orders
from ..jobs import Jobs
from ..queue import ScanQueue
from ..server import Call, Result
from ..worker_pool import Staff


@dataclass(frozen=True)
class Parts:
    rig: Rig
    home: Home
    orders: Orders
    jobs: Jobs
    queue: ScanQueue
    staff: Staff
    library: Library
    broadcast: Broadcast
    web: dict[str, Helper] = field(default_factory=dict)
    """The HTTP server and the bench screen, where they run."""


Handler = TypeVar("Handler", bound=Callable[[Parts, Any, Call], Result])
HANDLERS: dict[type[Command[Any]], Callable[[Parts, Any, Call], Result]] = {}


def handler(function: Handler) -> Handler:
    """Registers a function for the command that its `command` parameter is annotated with."""
    HANDLERS[get_type_hints(function)["command"]] = function
    return function


def dispatch(parts: Parts, command: Command[Any], call: Call) -> Result:
    return HANDLERS[type(command)](parts, command, call)
