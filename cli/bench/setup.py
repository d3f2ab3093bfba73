"""Commands that set a rig up on this computer."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ...protocols.errors import InputError
from ..output import Json, emit, note


def init(
    out: Annotated[Path, typer.Option(metavar="RIG", help="The rig file to write.")] = Path("rig.toml"),
    config: Annotated[
        Path | None,
        typer.Option(metavar="MM.cfg", help="A Micro-Manager configuration to take devices from."),
    ] = None,
    port: Annotated[
        list[str] | None,
        typer.Option(help="A serial port to ask what is on it. Without --config or this, all are asked."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Take every suggestion, and ask nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Write a commented rig file, from a Micro-Manager configuration or from what is connected."""
    from ...hil.setup.wizard import init_rig

    if not (yes or sys.stdin):
        raise InputError("There is no terminal to ask at: add --yes.")

    def ask(question: str, suggestion: str) -> str:
        try:
            return typer.prompt(question, suggestion, err=True)
        except typer.Abort:
            raise InputError(
                "A question went unanswered, so nothing was written: answer, or add --yes."
            ) from None

    written = init_rig(out, config, port, None if yes else ask, note)
    steps = f"Read it, then run `bandloom doctor {out}` and `bandloom check {out}`."
    emit(as_json, {"rig": out, "notes": written.notes}, "\n".join([*written.notes, f"Wrote {out}. {steps}"]))


def doctor(
    rig: Annotated[Path | None, typer.Argument(metavar="[RIG]", help="Also its adapters and ports.")] = None,
    as_json: Json = False,
) -> None:
    """Name what is missing on this computer: Micro-Manager, a library, a port, disk space."""
    from ...hil.setup.doctor import doctor as diagnose

    found = diagnose(rig)
    problems = sum(each.outcome == "problem" for each in found)
    width = max(len(each.subject) for each in found)
    rows = [f"{each.outcome:<8} {each.subject:<{width}}  {each.message}" for each in found]
    emit(as_json, {"problems": problems, "findings": [each._asdict() for each in found]}, "\n".join(rows))
    if problems:
        raise typer.Exit(1)


def properties(
    file: Annotated[Path, typer.Argument(metavar="RIG|MM.cfg", help="A rig file, or a configuration.")],
    device: Annotated[str | None, typer.Argument(help="Its name or label; the camera if left out.")] = None,
    as_json: Json = False,
) -> None:
    """List a Micro-Manager device's properties, with their allowed values."""
    from ...hil.setup.properties import device_properties

    found = device_properties(file, device)
    emit(
        as_json,
        {"properties": found},
        {name: _describe(each) for name, each in found.items()} or "It has none.",
    )


def _describe(told: dict[str, Any]) -> str:
    remarks = [
        "read-only" if told["read_only"] else None,
        "pre_init" if told["pre_init"] else None,
        told["limits"] and "{:g} to {:g}".format(*told["limits"]),
        " | ".join(told["allowed"]),
    ]
    return f"{told['value']}  ({'; '.join(filter(None, remarks))})" if any(remarks) else told["value"]
