import os
import sys
import threading
import time
import webbrowser
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...protocols.errors import InputError
from ..output import Json, emit, note, progress_bar
from .serve import WAKE_S

if TYPE_CHECKING:
    from ...hil.demo import DemoResult


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder for the results.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Changes the new subject, the motion and the noise.")] = 0,
    screen: Annotated[bool, typer.Option(help="Open the bench screen, if somebody is watching.")] = True,
    as_json: Json = False,
) -> None:
    """On the simulated bench: take references, scan and learn some subjects, then scan a new one live."""
    from ...hil.demo import Audience, run_demo

    names = (Path(f"bandloom-demo-{number}" if number > 1 else "bandloom-demo") for number in count(1))
    folder = (out or next(name for name in names if not name.exists())).absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and is left as it is: choose another --out.")
    if as_json or not (screen and _somebody_watches()):
        with progress_bar("Starting") as report:
            result = run_demo(folder, seed, report)
        return _tell(result, as_json)

    no_browser = threading.Event()

    def invite(url: str) -> None:
        # Some browsers return only once they are closed.
        threading.Thread(
            target=lambda: webbrowser.open(f"{url}?panel=scan") or no_browser.set(), daemon=True
        ).start()

    def linger(result: "DemoResult") -> None:
        bar.close()
        _tell(result, as_json)
        with suppress(KeyboardInterrupt):
            if not no_browser.is_set():
                note("The bench screen stays open for you to try. Ctrl-C ends the demo.")
            while not no_browser.is_set():
                time.sleep(WAKE_S)

    with ExitStack() as bar:
        run_demo(folder, seed, bar.enter_context(progress_bar("Starting")), Audience(invite, linger))


def _somebody_watches() -> bool:
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.stdin.isatty() and sys.stdout.isatty() and bool(has_display)


def _tell(result: "DemoResult", as_json: bool) -> None:
    summary = {
        "Sensitivity": f"{result.sensitivity:.3f} (simulated; a subject that the model never saw)",
        "Specificity": f"{result.specificity:.3f}",
        "Scan": result.scan,
        "Model": result.model,
        "Picture": result.report,
        "Physiology": result.physiology / "overview.png",
    }
    emit(as_json, asdict(result), summary)
