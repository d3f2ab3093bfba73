"""Drawing, editing and listing the labelled regions of the scan under review."""

from nicegui import ui

from ..pictures import class_colour
from ..state.annotations import corners
from ..state.judging import Judging
from ..state.review import Review
from ..widgets import (
    FIELD,
    TOGGLE,
    Viewer,
    act,
    box,
    button,
    card,
    facts,
    icon_button,
    keys,
    note,
    on_change,
    rebuilt,
    text,
)

TOOLS = {"pick": "Spectrum", "draw": "Draw", "edit": "Edit"}
HINTS = {
    "pick": "Click for a spectrum; with Shift, to compare.",
    "draw": "Drag around it, or click its corners and press Enter.",
    "edit": "Drag a region, or one of its corners.",
}


def build(review: Review, judging: Judging, viewer: Viewer) -> None:
    def state() -> object:
        return (
            review.annotations,
            review.annotations and review.annotations.changes,
            review.selected,
            review.problem,
        )

    def show() -> None:
        shapes = [
            {
                "name": each.name,
                "colour": class_colour(each.class_name or ""),
                "rings": [corners(ring) for rings in each.polygons for ring in rings],
            }
            for each in (review.annotations.outlines if review.annotations else ())
        ]
        viewer.show(shapes=shapes, selected=review.selected, tool=review.tool)

    def undo() -> None:
        review.selected = None
        review.editable().undo()

    with card("Regions", "grow"):
        with box("line"):
            ui.toggle(TOOLS).props(TOGGLE).bind_value(review, "tool")
            ui.input("Class", placeholder="none").props(f"{FIELD} maxlength=100").classes("grow").bind_value(
                review, "class_name"
            )
            icon_button("undo", "Undo", lambda: act(undo))
        text(lambda: HINTS[review.tool], "faint")
        with box("list scroll"):
            rebuilt(state, lambda: _listing(review), "stack close")
            rebuilt(lambda: (task := judging.task()) and (task, task.running), lambda: _verdicts(judging))
    on_change(lambda: (state(), review.tool), show)
    viewer.on(
        "outline", lambda event: act(lambda: review.editable().add(event.args["ring"], review.class_name))
    )
    viewer.on("reshape", lambda event: act(lambda: review.editable().reshape(**event.args)))
    viewer.on("choose", lambda event: setattr(review, "selected", event.args["position"]))
    tools = {
        key: lambda tool=tool: setattr(review, "tool", tool) for key, tool in zip("sde", TOOLS, strict=True)
    }
    keys({**tools, "ctrl+z": lambda: act(undo), "delete": lambda: act(_remove, review, review.selected)})


def _remove(review: Review, position: int | None) -> None:
    if position is not None:
        review.selected = None
        review.editable().remove(position)


def _listing(review: Review) -> None:
    if review.problem:
        note(review.problem, "bad")
    for position, outline in enumerate(review.annotations.outlines if review.annotations else ()):
        with box("line region" + " chosen" * (position == review.selected)):
            box("swatch").style(f"background: {class_colour(outline.class_name or '')}")
            ui.label(outline.name).classes("grow subject")
            ui.label((outline.class_name or "no class") + ", normal" * outline.normal).classes(
                "faint subject"
            )
            icon_button("edit", "Rename", lambda position=position: _describe(review, position))
            icon_button("delete", "Delete", lambda position=position: act(_remove, review, position))


def _verdicts(judging: Judging) -> None:
    model, task = judging.model(), judging.task()
    if not (model and task):
        return
    ui.label(f"Verdicts, by {model[0]}").classes("card-title")
    if task.running or task.error:
        note(task.error or "Judging the regions.", "warn" if task.error else "")
    facts(
        {
            each.region: f"{each.class_name}, probability {each.probabilities[each.class_name]:.2f}"
            if each.class_name
            else f"no verdict: {each.reason}"
            for each in task.result or ()
        }
    )


def _describe(review: Review, position: int) -> None:
    annotations = review.editable()
    outline = annotations.outlines[position]

    async def save() -> None:
        if await act(annotations.describe, position, name.value, class_name.value, normal.value):
            dialog.close()

    with ui.context.client.content, ui.dialog(value=True) as dialog, box("card dialog"):
        name = ui.input("Name", value=outline.name).props(f"{FIELD} maxlength=200")
        class_name = ui.input("Its class", value=outline.class_name or "").props(f"{FIELD} maxlength=100")
        normal = ui.checkbox(
            "The scan's normal tissue, against which others are judged", value=outline.normal
        )
        with box("line end"):
            button("Cancel", dialog.close)
            button("Save", save, kind="main")
    dialog.on("hide", dialog.delete)
