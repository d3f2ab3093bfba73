from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ..protocols.errors import InputError
from .output import Json, emit, progress_bar
from .watch import interrupt_on_termination


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the results.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Changes the new subject, the motion and the noise.")] = 0,
    as_json: Json = False,
) -> None:
    """On the simulated bench: take references, scan and learn some subjects, then scan a new one live."""
    from ..hil.demo import run_demo

    names = (Path(f"bandloom-demo-{number}" if number > 1 else "bandloom-demo") for number in count(1))
    folder = (out or next(name for name in names if not name.exists())).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and is left as it is: choose another --out.")
    interrupt_on_termination()
    with progress_bar("Starting") as report:
        result = run_demo(folder, seed, report)
    summary = {
        "Sensitivity": f"{result.sensitivity:.3f} (simulated; a subject that the model never saw)",
        "Specificity": f"{result.specificity:.3f}",
        "Scan": result.scan,
        "Model": result.model,
        "Picture": result.report,
    }
    emit(as_json, asdict(result), summary)
