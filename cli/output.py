"""How commands talk: one JSON object or text for people on standard output, progress on standard error."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

# Arguments whose flag has another name.
FLAG_NAMES = {"ending": "format"}
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
AcquisitionName = Annotated[
    str | None, typer.Option("--acquisition", help="Which image of a scan; the first if left out.")
]


def as_flags(message: str) -> str:
    """Rewrites the Python arguments that a message names as flags: `axes='yxb'` as --axes yxb."""

    def flag(found: re.Match[str]) -> str:
        name, value = FLAG_NAMES.get(found[1], found[1]).replace("_", "-"), found[2].strip("'")
        if value.startswith("{"):
            value = re.sub(r"[{}' ]", "", value).replace(":", "=")
        return f"--{name}" if value in ("", "True") else f"--{name} {value}"

    return re.sub(r"`([a-z_]+)=([^`]*)`", flag, message)


def emit(as_json: bool, result: Mapping[str, Any], summary: Mapping[str, Any] | str) -> None:
    """Prints `result` for programs, or `summary` (a sentence, or rows of a table) for people."""
    if as_json:
        print(json.dumps(result, default=str, allow_nan=False), flush=True)
    elif isinstance(summary, str):
        print(as_flags(summary), flush=True)
    else:
        rows = {name: as_flags(str(value)) for name, value in summary.items() if value is not None}
        width = max(map(len, rows))
        print("\n".join(f"{name:<{width}}  {value}" for name, value in rows.items()), flush=True)


def note(text: str) -> None:
    typer.echo(text, err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Gives `report(done, total, label=None)`, which moves a bar that shows the time left."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        task = bars.add_task(label, total=None)

        def report(done: float, total: float, label: str | None = None) -> None:
            bars.update(task, completed=done, total=total, description=label)

        yield report
