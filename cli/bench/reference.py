import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .. import options
from ..output import Json, emit
from .control import exit_unless_succeeded, watch


class Kind(StrEnum):
    white = "white"
    dark = "dark"
    blank = "blank"
    flat = "flat"
    wavelength = "wavelength"


def reference(
    kind: Annotated[Kind, typer.Argument(help="Which reference.")],
    plan: options.PlanFile = None,
    bands: options.Bands = None,
    model: Annotated[Path | None, typer.Option(help="With no plan, for this model's own.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask whether the target is in place.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Take and check the reference that a plan needs."""
    from ...client import Client
    from ...protocols.scan import PREPARATIONS

    choice = options.plan_choice(plan, bands)
    with Client() as client:
        manual = "holder" not in client.status().devices
        if manual and sys.stdin.isatty() and not yes:
            typer.confirm(PREPARATIONS[kind.value][1], abort=True, err=True)
        job = client.start_reference(kind.value, choice.plan, bands=choice.bands, model=model)
        job = watch(client, job, f"Taking the {kind} reference")
    taken = job.path if job.state == "complete" else None
    emit(
        as_json,
        {"reference": taken, "state": job.state, "error": job.error},
        {"Reference": taken or job.state},
    )
    exit_unless_succeeded(job)
