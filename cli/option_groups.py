"""Options that several commands take together, and get as one dictionary of those that were given."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., None]


def option_group(parameter: str, annotations: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Puts the flags in the place of the keyword-only `parameter`, but for those that a command declares."""

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != parameter]
        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
            if name not in {each.name for each in own}
        ]

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {flag.name: arguments.pop(flag.name, None) for flag in flags}
            given = {name: value for name, value in values.items() if value is not None}
            command(**arguments, **{parameter: given})

        run.__dict__["__signature__"] = inspect.Signature([*own, *flags])
        run.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
        return run

    return decorate
