"""What a running daemon does for its callers, through Python, HTTP and the command line."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.protocols.plan import expand_bands
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.model import save_model
from benchmarks.rows import Row
from tests.support.served import Served, served

SIZES = {"small": ((190, 250), "500:700:20"), "large": ((1200, 1600), "452:896:6")}
COMMAND_LIMIT_S = 0.4
SAME_WITHIN = 1.05


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _command(daemon: Served, *arguments: object) -> None:
    command = [sys.executable, "-P", "-m", "bandloom.cli", *map(str, arguments)]
    home = {"BANDLOOM_HOME": str(daemon.home.root)}
    subprocess.run(command, env={**os.environ, **home}, check=True, capture_output=True)


def _request(base: str, command: str, **arguments: object) -> None:
    array = "?array=0" if command in ("snap", "frame", "map") else ""
    with urlopen(f"{base}/{command}{array}", json.dumps(arguments).encode()) as reply:
        reply.read()


def _model(bands: str, path: Path) -> Path:
    scenes = [make_phantom(subject, (98, 130)) for subject in range(3)]
    cubes = [SimulatedCube(scene, expand_bands(bands), seed) for seed, scene in enumerate(scenes)]
    save_model(train([Example(cube, cube.scene.labels, cube.name) for cube in cubes]), path)
    return path


def _calls(daemon: Served, bands: str, size: str) -> list[Row]:
    """Each is timed on its first use, which is its slowest. The peer is the same call again."""
    client = daemon.client
    scan, web = client.scans()[0].id, partial(_request, client.status().http)
    command = partial(_command, daemon)
    ways: dict[str, tuple[Callable[[], object], ...]] = {
        "status": (client.status, lambda: web("status"), lambda: command("status")),
        "tune": (
            lambda: client.set_device("lctf", "wavelength_nm", 600.0),
            lambda: web("set_device", device="lctf", setting="wavelength_nm", value=610),
            lambda: command("device", "lctf", "wavelength_nm", 620),
        ),
        "snap": (
            lambda: client.snap(550, exposure_ms=10),
            lambda: web("snap", wavelength_nm=560, exposure_ms=10),
            lambda: command("snap", daemon.home.root / f"{time.time_ns()}.tif", "--exposure", 10),
        ),
        "dry-run": (
            lambda: client.dry_run(bands=bands),
            lambda: web("dry_run", bands=bands),
            lambda: command("scan", "--bands", bands, "--dry-run"),
        ),
        "scans": (client.scans, lambda: web("scans")),
        "frame": (lambda: client.frame(scan, 1), lambda: web("frame", scan=scan, number=2)),
        "map": (lambda: client.map(scan), lambda: web("map", scan=scan)),
        "spectrum": (lambda: client.spectrum(scan, 90, 70), lambda: web("spectrum", scan=scan, x=140, y=99)),
    }
    return [
        Row(f"{name}, {interface}, {size}", _seconds(call), _seconds(call), "s", None, "the same call again")
        for name, calls in ways.items()
        for interface, call in zip(("Python", "HTTP", "command"), calls, strict=False)
    ]


def measure() -> list[Row]:
    rows = []
    for size, (shape, bands) in SIZES.items():
        with served(bands, shape=shape) as daemon:
            model = _model(bands, daemon.home.root / "model")
            daemon.client.scan(model=model)  # A light path's very first scan needs more exposures.
            daemon.start()
            daemon.client.status()  # Its socket still leads to the old daemon.
            first, second = (_seconds(lambda: daemon.client.scan(model=model)) for _ in range(2))  # noqa: B023
            by_command = _seconds(partial(_command, daemon, "scan", "--model", model))
            rows += [
                Row(f"first-scan, {size}", first, second, "s", 1 / SAME_WITHIN, "the second scan"),
                Row(f"scan, command, {size}", by_command, second, "s", None, "the same from Python"),
                *_calls(daemon, bands, size),
            ]
            for arguments in ("--help", "status"):
                seconds = _seconds(partial(_command, daemon, arguments))
                rows.append(Row(f"bandloom {arguments}, {size}", seconds, COMMAND_LIMIT_S, "s", 1, "limit"))
    return rows
