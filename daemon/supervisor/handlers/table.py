"""Which function handles which command."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from ....protocols.commands import COMMANDS, Command
from ....protocols.home import Home
from ....protocols.rig import Rig
from ..broadcast import Broadcast
from ..jobs import Jobs
from ..keeper import Keeper
from ..library import Library
from ..server import Call, Handle, Result


@dataclass(frozen=True)
class Parts:
    rig: Rig
    home: Home
    keeper: Keeper
    jobs: Jobs
    library: Library
    broadcast: Broadcast


Handler = TypeVar("Handler", bound=Callable[[Parts, Any, Call], Result])
_HANDLERS: dict[type[Command[Any]], Callable[[Parts, Any, Call], Result]] = {}


def handler(function: Handler) -> Handler:
    """Registers a function for the command that its `command` parameter is annotated with."""
    _HANDLERS[get_type_hints(function)["command"]] = function
    return function


def dispatcher(parts: Parts) -> Handle:
    assert set(_HANDLERS) == set(COMMANDS.values()), "every command has a handler"
    return lambda command, call: _HANDLERS[type(command)](parts, command, call)
