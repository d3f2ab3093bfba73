from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..output import Json, emit


class Action(StrEnum):
    add = "add"
    list = "list"
    remove = "remove"


def keys(
    action: Annotated[Action, typer.Argument()] = Action.list,
    name: Annotated[str | None, typer.Argument(help="The client's name.")] = None,
    out: Annotated[Path | None, typer.Option(help="The new key's file; NAME.key if left out.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="It may look, but not command.")] = False,
    as_json: Json = False,
) -> None:
    """Make, list and remove the keys of clients on other machines."""
    from ...daemon.keyring import Keyring
    from ...protocols.home import Home

    keyring = Keyring(Home.find())
    if action == Action.list:
        known = {key.name: "read-only" if key.read_only else "full" for key in keyring.keys()}  # noqa: SIM118
        return emit(as_json, {"keys": known}, known or "There are no keys.")
    if name is None:
        raise InputError(f"Name the key: `bandloom keys {action} NAME`.")
    if action == Action.remove:
        keyring.remove(name)
        return emit(as_json, {"removed": name}, f"Key '{name}' is removed.")
    out = out or Path(f"{name}.key")
    keyring.add(name, out, read_only)
    emit(
        as_json,
        {"key": out.absolute()},
        f"Move {out} to the client's machine, and set BANDLOOM_KEY to it there.",
    )
