"""The frame around the panels: where the operator is, what the light does, and Stop."""

from pathlib import Path

from nicegui import ui

from . import words
from .controls import act, button, icon_button, keys
from .panels import learn, references, review, scan, setup
from .panels.verdict import continue_scan
from .state.app_state import AppState
from .state.bench import Bench
from .widgets import box, facts, on_change, rebuilt, tag, text

PANELS = {
    "setup": ("Set up", setup.build),
    "references": ("References", references.build),
    "scan": ("Scan", scan.build),
    "review": ("Review", review.build),
    "learn": ("Learn", learn.build),
}
LIGHT = {"open": ("Light open", "lit"), "closed": ("Light closed", ""), "unknown": ("Light unknown", "bad")}
KEYS = {
    "F9": "Stop, and close the light",
    "F8": "Pause or resume",
    "1 to 5": "Panels",
    "L": "Live view on or off",
    "← →": "Wavelength, or band",
    "+ - 0": "Zoom in, out, to fit (or the wheel; drag to pan)",
    "C B O": "Colour, band, class overlay",
    "S D E": "Spectrum, draw, edit",
    "Enter Esc": "Close or drop an outline",
    "Delete": "Delete the chosen region",
    "Ctrl+Z": "Undo a change to the regions",
}
# Shown by the style sheet alone, since by then there is no server to ask.
LOST = (
    '<div id="lost" role="alert"><b>Contact with the daemon is lost.</b> Nothing on this page is current, '
    "and Stop does nothing. Frames that were stored are safe. Check by eye that the light is closed. "
    "<code>bandloom status</code> gives the screen's new address or, if no daemon is running, "
    "<code>bandloom serve</code> starts one.</div>"
)


def build_page(app: AppState, panel: str) -> None:
    bench = app.bench
    ui.add_css(Path(__file__).with_name("screen.css"))
    ui.add_body_html(LOST)
    ui.colors(primary="#56B4E9", negative="#8F3410", dark="#1B222B", dark_page="#0C0F13")
    ui.timer(1, bench.attention.touch)
    ui.timer(0.5, app.playbacks.warm_up, once=True)

    def go(name: str) -> None:
        tabs.value = name

    def show() -> None:
        with body.clear():
            PANELS[str(tabs.value)][1](app, go)

    def alerts() -> None:
        for trouble in bench.troubles:
            ui.label(trouble).props("role=alert")

    def switch_panel() -> None:
        ui.navigate.history.replace(f"?panel={tabs.value}")
        show()

    with ui.dialog() as help_dialog, box("card dialog"):
        ui.label("Keys").classes("card-title")
        facts(KEYS)
    with ui.element("header").classes("top"):
        with box("brand"):
            ui.label("Bandloom")
            ui.label(bench.rig.name)
        first = panel if panel in PANELS else "scan" if bench.running else "setup"
        tabs = ui.tabs(value=first, on_change=switch_panel)  # type: ignore[arg-type]
        with tabs.props("no-caps dense indicator-color=primary"):
            for name, (title, _) in PANELS.items():
                ui.tab(name, title)
        text(lambda: _activity(bench), "activity").props("role=status")
        rebuilt(lambda: _light(bench), lambda: tag(*_light(bench)), "light")
        icon_button("keyboard", "Keys (?)", help_dialog.open)
        _pause_and_stop(bench)
    rebuilt(lambda: bench.troubles, alerts, "troubles")
    body = box("body")
    show()
    keys({"?": help_dialog.open} | {str(at): lambda name=name: go(name) for at, name in enumerate(PANELS, 1)})


def _pause_and_stop(bench: Bench) -> None:
    def paused() -> bool:
        return bench.status.state == "paused"

    def can_pause() -> bool:
        return bool(bench.running and bench.running.state in ("scanning", "paused"))

    async def pause() -> None:
        if can_pause():
            await (continue_scan(bench, bench.client.resume) if paused() else act(bench.client.pause))

    pausing = button("Pause", pause, can_pause).props("title=F8")
    on_change(paused, lambda: pausing.set_text("Resume" if paused() else "Pause"))
    button("Stop", lambda: act(bench.client.abort), kind="stop").props("title=F9")
    keys({"f8": pause, "f9": lambda: act(bench.client.abort)}, while_typing=True)


def _light(bench: Bench) -> tuple[str, str]:
    return LIGHT["unknown" if bench.silent else bench.status.light]


def _activity(bench: Bench) -> str:
    status, job = bench.status, bench.running
    if bench.silent:
        return "No answer"
    if job is None:
        state = "Live view" if status.state == "live" else status.state.capitalize()
        return state + f" · {status.queued} queued" * bool(status.queued)
    doing = "Retaking" if job.retaking and job.state == "scanning" else job.state.capitalize()
    count = "" if job.retaking or not job.frames_total else f" {job.frames_stored} of {job.frames_total}"
    left = bench.seconds_left
    return doing + count + ("" if left is None else f" · {words.duration(left)} left")
