"""What an operator waits for on the bench screen, in Chromium: small scans, full-size ones, and many."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.home import Home
from bandloom.simulators.bench import BenchConfig
from bandloom.ui.state.annotations import Annotations, labels_folder
from benchmarks.rows import Row
from tests.support.browser import CHROMIUM, SCREEN, Screen, chromium

STEPS = 20
CIRCLE = np.stack([np.cos(turns := np.linspace(0, 2 * np.pi, 8, endpoint=False)), np.sin(turns)], axis=1)
EXPORTS = {
    "export picture": "Colour picture",
    "export spectra": "Spectra of the regions",
    "export cube": "Calibrated cube",
}


class Stock(NamedTuple):
    """Three labelled subjects, and labelled copies of the first up to `scans`."""

    shape: tuple[int, int]
    bands: str
    scans: int = 3


STOCKS = {
    "small": Stock((260, 348), "450:900:10"),
    "large": Stock((1040, 1392), "450:900:2"),
    "library": Stock((72, 96), "450:900:2", 300),
}
Timings = Iterator[tuple[str, float]]


def measure() -> list[Row]:
    if CHROMIUM is None:
        raise SystemExit("The screen's benchmark needs Chromium on PATH.")
    rows = []
    for name, stock in STOCKS.items():
        with tempfile.TemporaryDirectory() as home:
            fill(Home(Path(home)), stock)
            rows += [
                Row(f"screen, {name}: {task}", seconds, 1, "s", None)
                for task, seconds in timings(Home(Path(home)), stock, reviewing, exporting, learning)
            ]
    return rows


def fill(home: Home, stock: Stock) -> None:
    choice = PlanChoice.parse({"bands": stock.bands}, "screen")
    with SimulatedRig(BenchConfig(shape=stock.shape, time_scale=0), home.root, [choice]) as rig:
        for subject in (3, 2, 1):
            rig.bench.set_subject(subject)
            job = rig.client.scan(bands=stock.bands, subject=f"mouse-{subject}")
            annotations = Annotations(labels_folder(home) / job.id / "reflectance.geojson", stock.shape)
            for value, name in enumerate(("healthy", "tumour"), 1):
                depth = scipy.ndimage.distance_transform_edt(np.pad(rig.bench.truth().labels == value, 1))
                y, x = np.unravel_index(depth.argmax(), depth.shape)
                annotations.add((0.8 * depth.max() * CIRCLE + (x, y)).tolist(), name)
    for number in range(stock.scans - 3):
        _copy(home, job.id, f"20200101-000000-{number:03}00000")


def timings(home: Home, stock: Stock, *tasks: Callable[[Screen, Stock], Timings]) -> Timings:
    """On a daemon that has just started."""
    idle = BenchConfig(shape=(72, 96), time_scale=0)
    with SimulatedRig(idle, home.root, [], serving=SCREEN) as rig, chromium() as browser:
        started = time.perf_counter()
        screen = Screen(browser, rig.client.status().url or "")
        screen.sees("h burnt")
        yield "open the page", time.perf_counter() - started
        yield "open it again", _timed(screen.reload, lambda: screen.sees("h burnt"))
        for task in tasks:
            yield from task(screen, stock)


def reviewing(screen: Screen, stock: Stock) -> Timings:
    page = screen.page

    def read() -> None:
        screen.sees("tumour 1", "[aria-label=Spectra]")

    started = time.perf_counter()
    screen.open("Review")
    screen.sees("mouse-2", ".list")
    yield "list the scans", time.perf_counter() - started
    read()
    yield "open the first scan", time.perf_counter() - started
    entry = page.locator(".entry", has_text="mouse-2")
    yield "open another", _timed(entry.click, lambda: screen.sees("mouse-2", ".heading"), read)

    def step() -> None:
        caption = page.locator(".viewer-caption").inner_text()
        page.keyboard.press("ArrowRight")
        page.wait_for_function(
            "was => document.querySelector('.viewer-caption').innerText != was", arg=caption
        )

    yield "step a band", float(np.median([_timed(step) for _ in range(STEPS)]))
    screen.button("Draw").click()
    page.locator(".tool-draw").wait_for()
    screen.field("Class").fill("margin")
    for x, y in (0.3 * min(stock.shape) * CIRCLE + np.array(stock.shape[::-1]) / 2).tolist():
        page.mouse.click(*screen.place(x, y, stock.shape))
    curve = "margin 1", "[aria-label=Spectra]"
    yield "draw a region", _timed(lambda: page.keyboard.press("Enter"), lambda: screen.sees(*curve))
    page.keyboard.press("Control+z")
    page.get_by_text("margin 1").first.wait_for(state="detached")


def exporting(screen: Screen, stock: Stock) -> Timings:
    for task, label in EXPORTS.items():
        screen.button("Export").click()
        with screen.page.expect_download():
            screen.page.get_by_text(label).click()
            started = time.perf_counter()
        yield task, time.perf_counter() - started


def learning(screen: Screen, stock: Stock) -> Timings:
    last = screen.page.locator(".labelled").nth(stock.scans - 1)
    yield "list the labelled scans", _timed(lambda: screen.open("Learn"), last.wait_for)
    if stock.scans == 3:
        started = time.perf_counter()
        screen.button("Train").click()
        screen.sees("Balanced accuracy")
        yield "train", time.perf_counter() - started
        screen.sees("Means over 3 subjects")
        yield "train and validate", time.perf_counter() - started


def _timed(*steps: Callable[[], object]) -> float:
    started = time.perf_counter()
    for step in steps:
        step()
    return time.perf_counter() - started


def _copy(home: Home, scan: str, copy: str) -> None:
    def link(source: str, target: str) -> None:
        if Path(source).suffix in (".json", ".jsonl"):
            Path(target).write_text(Path(source).read_text().replace(scan, copy))
        else:
            os.link(source, target)

    shutil.copytree(home.scans / f"{scan}.ome.zarr", home.scans / f"{copy}.ome.zarr", copy_function=link)
    shutil.copytree(labels_folder(home) / scan, labels_folder(home) / copy)
