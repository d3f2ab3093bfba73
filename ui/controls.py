"""The pieces that take the operator's input, and act on it."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from nicegui import events, ui

from . import words
from .state.work import BackgroundTask, explain
from .widgets import box, note, on_change, progress, text

FIELD = "dense outlined stack-label"
Keys = Mapping[str, Callable[[], object]]


def button(
    label: str,
    on_click: Callable[[], object],
    enabled: Callable[[], object] | None = None,
    kind: str = "plain",
) -> ui.button:
    """Makes a button. `kind` is plain, main, small or stop."""
    made = ui.button(label, on_click=on_click, color=None)
    made.props("unelevated no-caps :ripple=false").classes(kind)
    if enabled:
        on_change(enabled, lambda: made.set_enabled(bool(enabled())))
    return made


def field(label: str, props: str = "", **others: Any) -> ui.input:
    return ui.input(label, **others).props(f"{FIELD} {props}")


def number(label: str, classes: str = "grow", **others: Any) -> ui.number:
    return ui.number(label, **others).props(FIELD).classes(classes)


def toggle(options: dict[Any, str]) -> ui.toggle:
    return ui.toggle(options).props("dense no-caps unelevated toggle-color=primary toggle-text-color=black")


def select(label: str, options: list[str] | dict[Any, str], classes: str = "", **others: Any) -> ui.select:
    return ui.select(options, label=label, **others).props(f"{FIELD} options-dense").classes(classes)


def icon_button(icon: str, label: str, on_click: Callable[[], object]) -> ui.button:
    made = ui.button(icon=icon, on_click=on_click, color=None).props("flat dense round size=sm")
    made.props.update({"aria-label": label, "title": label})
    return made


def entries(
    rows: Callable[[], Mapping[str, Sequence[str]]],
    state: Callable[[], object],
    chosen: Callable[[], object],
    choose: Callable[[str], object],
) -> None:
    """Lists a button for each key of `rows`: a title, and any lines under it. It follows `state`.

    Buttons are changed in place, since a click on one that is being replaced would be lost.
    """
    container, buttons = box("stack close"), dict[str, ui.element]()

    def update() -> None:
        wanted = rows()
        for key in buttons.keys() - wanted.keys():
            buttons.pop(key).delete()
        for place, (key, lines) in enumerate(wanted.items()):
            if key not in buttons:
                with container, ui.element("button").on("click", partial(choose, key)) as buttons[key]:
                    for at in range(len(lines)):
                        ui.label().classes("faint" if at else "name subject")
            buttons[key].classes(replace="entry chosen" if key == chosen() else "entry").move(
                container, place
            )
            for label, line in zip(buttons[key], lines, strict=True):
                cast(ui.label, label).set_text(line)

    on_change(lambda: (state(), chosen()), update)


def task_progress(task: BackgroundTask[Any] | None) -> None:
    """Shows a task's progress or error, in a block that is rebuilt when the task starts or ends."""
    if task and task.running:
        with box("line"):
            text(lambda: task.label, "grow")
            button("Cancel", task.cancel, kind="small")
        progress(lambda: task.fraction)
    elif task and task.error:
        note(task.error, "bad")


async def act(work: Callable[..., object], *arguments: object) -> bool:
    """Runs `work` off the page's thread. Gives whether it went well, having said why if not."""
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
    """Binds actions to keys by lower-case name, such as `arrowleft` or `ctrl+z`."""

    def pressed(event: events.KeyEventArguments) -> object:
        held = "ctrl+" if event.modifiers.ctrl or event.modifiers.meta else "alt+" * event.modifiers.alt
        name = held + event.key.name.lower()
        wanted = event.action.keydown and (not event.action.repeat or name.startswith("arrow"))
        return actions[name]() if wanted and name in actions else None

    ui.keyboard(pressed, ignore=[] if while_typing else ["input", "textarea", "select"])
