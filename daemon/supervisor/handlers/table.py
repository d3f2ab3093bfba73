"""Routes each command to the function that handles it."""

from collections.abc import Callable
from typing import Any, TypeVar

from ....protocols.commands import Command, Nothing
from ....protocols.home import Home
from ....protocols.rig import Rig
from ....protocols.rpc.status import Address
from ...messages import Setup
from ..broadcast import Broadcast
from ..catalogue import ScanCatalogue
from ..child_process import ChildProcess, WorkerPool
from ..dispatcher import Dispatcher
from ..jobs import Jobs
from ..queue import ScanQueue
from ..server import Call, Result


class Services:
    """The supervisor's parts that handlers work with. Making it starts the local stage hosts."""

    def __init__(self, rig: Rig, home: Home, address: Address, broadcast: Broadcast) -> None:
        self.rig, self.home, self.broadcast = rig, home, broadcast
        self.jobs = Jobs(broadcast, rig.stage_hosts)
        setup = Setup(rig=rig, home=str(home.root), address=address)
        self.dispatcher = Dispatcher(setup, self.jobs, broadcast)
        self.catalogue = ScanCatalogue(home)
        self.queue = ScanQueue(home, self.jobs, self.catalogue, self.dispatcher.run)
        self.workers = WorkerPool(rig.stage_hosts, address, home, self.jobs)
        self.web: dict[str, ChildProcess] = {}
        """The HTTP server and the bench screen, where they run."""


Handler = TypeVar("Handler", bound=Callable[[Services, Any, Call], Result | None])
HANDLERS: dict[type[Command[Any]], Callable[[Services, Any, Call], Result | None]] = {}


def handler(function: Handler) -> Handler:
    """Registers a function for the command that its `command` parameter is annotated with."""
    HANDLERS[function.__annotations__["command"]] = function
    return function


def dispatch(services: Services, command: Command[Any], call: Call) -> Result:
    return HANDLERS[type(command)](services, command, call) or Nothing()
