"""Commands that find a rig's devices and prove them."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from .. import options
from ..output import Json, emit, note


def check(
    rig: Annotated[Path | None, typer.Argument(metavar="[RIG]", help="A TOML or JSON rig file.")] = None,
    sim: options.Sim = None,
    real: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="With RIG and --sim: take this device from RIG. BENCH_NAME=RIG_NAME if they differ.",
            rich_help_panel=options.BENCH,
        ),
    ] = None,
    seed: options.Seed = None,
    size: options.Size = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A device, a check, or DEVICE:CHECK.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Move, ignite and open the light without asking.")
    ] = False,
    write: Annotated[
        bool, typer.Option("--write", help="Write what was measured into RIG without asking.")
    ] = False,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Save the readable report.")] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Save the results as JUnit XML.")] = None,
    as_json: Json = False,
) -> None:
    """Prove a rig's devices, and measure what its rig file should hold."""
    from ...hil.conformance.report import Report
    from ...hil.conformance.session import Session
    from ...hil.conformance.suite import cases
    from ...hil.mixing import RigChoice
    from ...store.settings import update_rig

    choice = RigChoice.of(rig, options.bench_config(sim, seed, size=size), real or ())
    if write and not rig:
        raise InputError("--write needs a rig file.")
    outputs = [path.resolve() for path in (report, junit) if path]
    for path in outputs:
        if not path.parent.is_dir() or outputs.count(path) > 1 or (rig and path == rig.resolve()):
            raise InputError(f"{path} cannot take a report: name a file of its own, in a folder that exists.")
    at_terminal = bool(sys.stdin and sys.stdin.isatty())
    if choice.real and not (yes or at_terminal):
        note("There is no terminal to ask at, so checks that move or ignite are skipped: add --yes.")

    def ask(question: str) -> bool:
        return yes or (at_terminal and typer.confirm(question, err=True))

    with choice.ready() as ready:
        found, chosen = Report(ready, []), cases(ready.rig, only or ())
        with Session(ready, ask) as session:
            for number, case in enumerate(chosen, 1):
                found.results.append(case.run(session))
                note(f"{number}/{len(chosen)} {case} {found.results[-1].outcome}")
    for path, text in ((report, found.as_text() + "\n"), (junit, found.as_junit())):
        if path:
            path.write_text(text, encoding="utf-8")
    measured = found.measured() if rig else {}
    if rig and write and measured:
        update_rig(rig, measured)
    emit(as_json, found.as_dict() | {"written": bool(write and measured)}, found.as_text())
    if rig and measured:
        if not write and at_terminal and not (yes or as_json) and ask(f"Write what was measured into {rig}?"):
            update_rig(rig, measured)
            write = True
        note(
            f"What was measured is now in {rig}." if write else f"--write puts what was measured into {rig}."
        )
    if not found.proven:
        raise typer.Exit(1)


def ports(
    extra: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PORT]...", help="More ports to ask: names or pyserial URLs."),
    ] = None,
    only: Annotated[bool, typer.Option("--only", help="Ask no port but those named.")] = False,
    as_json: Json = False,
) -> None:
    """List the serial ports and what is on them, without moving or igniting anything."""
    from ...drivers.serial.discovery import survey, system_ports

    if only and not extra:
        raise InputError("--only needs at least one port, such as COM4.")
    found = survey([*([] if only else system_ports()), *(extra or ())])
    rows = {}
    for port, driver, baud, description in found:
        rate = f", baud = {baud}" if baud else ""
        rows[port] = f'{description}  (driver = "{driver}"{rate})' if driver else description
    result = {"ports": [finding._asdict() for finding in found]}
    emit(as_json, result, rows or "This computer has no serial ports.")
