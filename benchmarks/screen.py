"""The bench screen at full frame size, in Chromium: live view's pace and lag, and a clicked spectrum."""

import tempfile
import threading
import time

import numpy as np

from bandloom.client import Client
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.simulators.bench import BenchConfig
from benchmarks.rows import Row
from tests.support.browser import CHROMIUM, SCREEN, Screen, chromium

SHAPE = (1040, 1392)
BANDS = "450:900:2"
FRAMES, SETTLING_FRAMES, CLICKS = 100, 10, 12
CAMERA_PERIOD_MS = 100

# Each time is taken once the browser has begun the frame after the one that shows the change.
NOTE_PICTURES = """() => {
    window.shown = {};
    document.addEventListener("shown", ({detail}) =>
        requestAnimationFrame(() => setTimeout(() => (shown[detail.number] = Date.now() / 1000))));
}"""
NOTE_SPECTRA = """() => {
    window.waits = [];
    let clicked = null;
    const chart = document.querySelector("[aria-label=Spectra]");
    document.addEventListener("pointerup", (event) => (clicked = [event.timeStamp, chart.textContent]));
    new MutationObserver(() => {
        if (!clicked || chart.textContent === clicked[1]) return;
        const [since] = clicked;
        clicked = null;
        requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - since)));
    }).observe(chart, {subtree: true, childList: true, characterData: true});
}"""


def measure() -> list[Row]:
    if CHROMIUM is None:
        raise SystemExit("The screen's benchmark needs Chromium on PATH.")
    choice = PlanChoice.parse({"bands": BANDS}, "screen")
    with (
        tempfile.TemporaryDirectory() as home,
        SimulatedRig(BenchConfig(shape=SHAPE), home, [choice], serving=SCREEN) as simulated,
        chromium() as browser,
    ):
        screen = Screen(browser, simulated.client.status().url or "")
        rows = _live(screen, simulated.client)
        simulated.bench.set_time_scale(0)
        simulated.client.scan(bands=BANDS, subject="benchmark")
        return [*rows, _spectrum(screen)]


def _live(screen: Screen, client: Client) -> list[Row]:
    published: dict[int, float] = {}

    def listen() -> None:
        with client.subscribe("preview") as previews:
            while len(published) < FRAMES + SETTLING_FRAMES and (message := previews.receive(60)):
                published[message.body["number"]] = time.time()

    # The exposure that, with the camera's readout, gives ten frames a second.
    readout_ms = next(iter(client.rig().cameras.values())).readout_ms
    screen.page.get_by_role("spinbutton", name="Exposure").fill(
        f"{max(CAMERA_PERIOD_MS - readout_ms - 5, 1):g}"
    )
    screen.page.evaluate(NOTE_PICTURES)
    listener = threading.Thread(target=listen)
    listener.start()
    screen.button("Start live view").click()
    listener.join()
    screen.button("End live view").click()
    screen.sees("Not live")
    shown = screen.page.evaluate("shown")
    numbers = sorted(published)[SETTLING_FRAMES:]
    lags = [1000 * (shown[str(number)] - published[number]) for number in numbers if str(number) in shown]
    seconds = published[numbers[-1]] - published[numbers[0]]
    rate = (len(numbers) - 1) / seconds
    pace = f"{len(lags)} of {len(numbers)} frames shown; the camera gave {rate:.1f} a second"
    lag = f"95th percentile, from a frame's publication to its painting; median {np.median(lags):.0f} ms"
    return [
        Row("screen: live frame", 1000 * seconds / (len(lags) - 1), CAMERA_PERIOD_MS, "ms", 1, pace),
        Row("screen: live lag", float(np.percentile(lags, 95)), 150, "ms", 1, lag),
    ]


def _spectrum(screen: Screen) -> Row:
    screen.open("Review")
    screen.sees("Reading the frames")
    screen.page.get_by_text("Reading the frames").wait_for(state="detached")
    screen.page.evaluate(NOTE_SPECTRA)
    for count, (y, x) in enumerate(np.random.default_rng(0).uniform(0.1, 0.9, (CLICKS, 2)) * SHAPE, 1):
        screen.page.mouse.click(*screen.place(x, y, SHAPE))
        screen.page.wait_for_function(f"waits.length >= {count}", polling=100)
    waits = screen.page.evaluate("waits")
    note = f"slowest of {CLICKS} clicks on 226 bands, once the scan is read; median {np.median(waits):.0f} ms"
    return Row("screen: clicked spectrum", max(waits), 300, "ms", 1, note)
