"""How commands talk: one JSON object or text for people on standard output, progress on standard error."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
AcquisitionName = Annotated[
    str | None, typer.Option("--acquisition", help="Which image of a scan; the first if left out.")
]


def emit(as_json: bool, result: Mapping[str, Any], summary: Mapping[str, Any] | str) -> None:
    """Prints `result` for programs, or `summary` (a sentence, or rows of a table) for people."""
    if as_json:
        print(json.dumps(result, default=str, allow_nan=False), flush=True)
    elif isinstance(summary, str):
        print(summary, flush=True)
    else:
        rows = {name: value for name, value in summary.items() if value is not None}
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
