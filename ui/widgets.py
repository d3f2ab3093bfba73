"""The few pieces that every panel is made of. All text goes into labels, never into markup."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from nicegui import events, ui

from . import words
from .state.work import BackgroundTask, explain

TICK_S = 0.1
FIELD = "dense outlined stack-label"
TOGGLE = "dense no-caps unelevated toggle-color=primary toggle-text-color=black"
Keys = Mapping[str, Callable[[], object]]
Go = Callable[[str], None]
"""Opens the panel of that name."""


def box(classes: str) -> ui.element:
    return ui.element("div").classes(classes)


def card(title: str, classes: str = "") -> ui.element:
    with ui.element("section").classes(f"card {classes}") as section:
        ui.label(title).classes("card-title").props("role=heading aria-level=2")
    return section


def on_change(state: Callable[[], object], update: Callable[[], object], every_s: float = TICK_S) -> None:
    """Calls `update` now, and whenever `state` gives something else."""
    last = state()

    def check() -> None:
        nonlocal last
        if (now := state()) != last:
            last = now
            update()

    update()
    ui.timer(every_s, check)


def rebuilt(state: Callable[[], object], build: Callable[[], object], classes: str = "stack") -> ui.element:
    container = box(classes)

    def rebuild() -> None:
        with container.clear():
            build()

    on_change(state, rebuild)
    return container


def text(say: Callable[[], str], classes: str = "") -> ui.label:
    label = ui.label().classes(classes)
    on_change(say, lambda: label.set_text(say()))
    return label


def note(message: str, tone: str = "") -> None:
    ui.label(words.plain(message)).classes(f"note {tone}")


def tag(label: str, tone: str = "") -> None:
    ui.label(label).classes(f"tag {tone}")


def facts(rows: Mapping[str, str | None]) -> None:
    with box("facts"):
        for name, value in rows.items():
            if value is not None:
                ui.label(name)
                ui.label(value)


def button(
    label: str,
    on_click: Callable[[], object],
    enabled: Callable[[], object] | None = None,
    kind: str = "plain",
) -> ui.button:
    """`kind` is plain, main, small or stop."""
    made = (
        ui.button(label, on_click=on_click, color=None)
        .props("unelevated no-caps :ripple=false")
        .classes(kind)
    )
    if enabled:
        on_change(enabled, lambda: made.set_enabled(bool(enabled())))
    return made


def select(label: str, options: list[str] | dict[Any, str], classes: str = "", **others: Any) -> ui.select:
    return ui.select(options, label=label, **others).props(f"{FIELD} options-dense").classes(classes)


def icon_button(icon: str, label: str, on_click: Callable[[], object]) -> ui.button:
    made = ui.button(icon=icon, on_click=on_click, color=None).props("flat dense round size=sm")
    made.props.update({"aria-label": label, "title": label})
    return made


def progress(fraction: Callable[[], float]) -> None:
    bar = ui.linear_progress(show_value=False, size="6px").props("rounded instant-feedback")
    on_change(fraction, lambda: bar.set_value(fraction()))


def task_progress(task: BackgroundTask[Any] | None) -> None:
    """For a block that is rebuilt when the task starts or ends."""
    if task and task.running:
        with box("line"):
            text(lambda: task.label, "grow")
            button("Cancel", task.cancel, kind="small")
        progress(lambda: task.fraction)
    elif task and task.error:
        note(task.error, "bad")


async def act(work: Callable[..., object], *arguments: object) -> bool:
    """Does it off the page's thread. Gives whether it went well, having said why if not."""
    client = ui.context.client
    try:
        await asyncio.to_thread(work, *arguments)
    except Exception as error:
        with client:
            ui.notify(words.plain(explain(error)), type="negative", close_button="Close", timeout=15_000)
        return False
    return True


async def confirmed(question: str, answer: str) -> bool:
    with ui.context.client.content, ui.dialog() as dialog, box("card dialog"):
        ui.label(question)
        with box("line end"):
            button("Cancel", dialog.close)
            button(answer, lambda: dialog.submit(True), kind="main")
    agreed = await dialog
    dialog.delete()
    return bool(agreed)


def keys(actions: Keys, while_typing: bool = False) -> None:
    """By lower-case name, such as `arrowleft` or `ctrl+z`."""

    def pressed(event: events.KeyEventArguments) -> object:
        held = "ctrl+" if event.modifiers.ctrl or event.modifiers.meta else "alt+" * event.modifiers.alt
        name = held + event.key.name.lower()
        wanted = event.action.keydown and (not event.action.repeat or name.startswith("arrow"))
        return actions[name]() if wanted and name in actions else None

    ui.keyboard(pressed, ignore=[] if while_typing else ["input", "textarea", "select"])


class Viewer(ui.element, component="viewer.js"):
    """Emits `pick` (x, y, keep), `outline` (ring), `choose` (position) and `reshape` (position, rings)."""

    def __init__(self, feed: str) -> None:
        super().__init__()
        self.props["feed"] = feed

    def show(self, **props: object) -> None:
        """Sets `tool`, `shapes`, `selected` or `spots`."""
        self.props.update(props)
