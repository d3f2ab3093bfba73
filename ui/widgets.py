"""The pieces that show things in a panel. All text goes into labels, never into markup."""

from collections.abc import Callable, Mapping

from nicegui import ui

from . import words

TICK_S = 0.1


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


def progress(fraction: Callable[[], float]) -> None:
    bar = ui.linear_progress(show_value=False, size="6px").props("rounded instant-feedback")
    on_change(fraction, lambda: bar.set_value(fraction()))


class Viewer(ui.element, component="viewer.js"):
    """The image viewer.

    Emits `pick` (x, y, keep), `outline` (ring), `choose` (position) and `reshape` (position, rings).
    """

    def __init__(self, feed: str) -> None:
        super().__init__()
        self.props["feed"] = feed

    def show(self, **props: object) -> None:
        """Sets `tool`, `shapes`, `selected` or `spots`."""
        self.props.update(props)
