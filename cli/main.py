"""The table of commands, and the one place where errors become exit statuses."""

import importlib
import io
import json
import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from ..daemon.termination import interrupt_on_termination
from ..protocols.errors import BandloomError
from .models.labelled import ListingLabels
from .output import as_flags

# Name, then `module:function` in this folder. Only the command that runs is imported.
COMMANDS = {
    "demo": "bench.demo:demo",
    "serve": "bench.serve:serve",
    "reference": "bench.scan:reference",
    "scan": "bench.scan:scan",
    "status": "bench.control:status",
    "abort": "bench.control:abort",
    "pause": "bench.scan:pause",
    "resume": "bench.scan:resume",
    "retake": "bench.scan:retake",
    "queue": "bench.control:queue",
    "device": "bench.control:device",
    "snap": "bench.control:snap",
    "keys": "bench.serve:keys",
    "host": "bench.serve:host",
    "init": "bench.setup:init",
    "doctor": "bench.setup:doctor",
    "properties": "bench.setup:properties",
    "check": "bench.check:check",
    "ports": "bench.check:ports",
    "sim": "bench.serve:sim",
    "info": "data.convert:info",
    "convert": "data.convert:convert",
    "register": "data.register:register",
    "truth": "data.unmix:truth",
    "train": "models.train:train",
    "classify": "models.train:classify",
    "evaluate": "models.evaluate:evaluate",
    "reprocess": "models.evaluate:reprocess",
    "unmix": "data.unmix:unmix",
    "transform": "data.spectral:transform",
    "index": "data.spectral:index",
    "angle": "data.spectral:angle",
    "measure": "data.measure:measure",
    "figure": "data.measure:figure",
    "align": "data.measure:align",
    "annotate": "data.measure:annotate",
    "physiology": "data.physiology:physiology",
    "propose-bands": "data.physiology:propose_bands",
    "select-bands": "models.select_bands:select_bands",
    "region-spectra": "models.select_bands:region_spectra",
}
# However these are ended, they tidy up as after Ctrl-C.
USE_A_RIG = {"demo", "serve", "reference", "scan", "resume", "retake", "device", "snap", "host", "check"}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bandloom {importlib.import_module('bandloom').__version__}")
        raise typer.Exit


def _bandloom(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run a spectral imaging bench, and classify what it sees."""


def build(arguments: list[str]) -> typer.Typer:
    chosen = [name for name in arguments[:1] if name in COMMANDS]
    # The bare list of commands is plain, since loading rich would take longer than all the rest.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="rich" if chosen else None,
    )
    app.callback()(_bandloom)
    for name in chosen or COMMANDS:
        module, function = COMMANDS[name].split(":")
        command = getattr(importlib.import_module(f".{module}", __package__), function)
        app.command(name, cls=ListingLabels, short_help=(command.__doc__ or "").partition("\n")[0])(command)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows gives pipes and files a code page that lacks most of the world's letters.
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with interrupt_on_termination() if USE_A_RIG & {*sys.argv[1:2]} else nullcontext():
            build(sys.argv[1:])(prog_name="bandloom")
    except BandloomError as error:
        _fail(as_flags(str(error)), error.exit_status)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), 1)


def _fail(message: str, status: int) -> None:
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
