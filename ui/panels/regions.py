"""Drawing, editing and listing the labelled regions of the scan under review."""

from functools import partial

from nicegui import ui

from ..controls import act, button, field, icon_button, keys, toggle
from ..pictures import class_colour
from ..state.annotations import corners
from ..state.review import Judging, Review
from ..widgets import Viewer, box, card, facts, note, on_change, rebuilt, text

TOOLS = {"pick": "Spectrum", "draw": "Draw", "edit": "Edit"}
HINTS = {
    "pick": "Click for a spectrum; with Shift, to compare.",
    "draw": "Drag around it, or click its corners and press Enter.",
    "edit": "Drag a region, or one of its corners.",
}


def build(review: Review, judging: Judging, viewer: Viewer) -> None:
    def state() -> object:
        drawn = review.annotations
        return drawn, drawn and drawn.changes, review.selected, review.problem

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

    with card("Regions", "grow"):
        with box("line"):
            toggle(TOOLS).bind_value(review, "tool")
            class_name = field("Class", "maxlength=100", placeholder="none").classes("grow")
            class_name.bind_value(review, "class_name")
            icon_button("undo", "Undo", lambda: act(review.undo))
        text(lambda: HINTS[review.tool], "faint")
        with box("list scroll"):
            rebuilt(state, lambda: _listing(review), "stack close")
            rebuilt(lambda: (task := judging.task()) and (task, task.running), lambda: _verdicts(judging))
    on_change(lambda: (state(), review.tool), show)
    viewer.on("outline", lambda event: act(review.add_outline, event.args["ring"]))
    viewer.on("reshape", lambda event: act(lambda: review.editable().reshape(**event.args)))
    viewer.on("choose", lambda event: setattr(review, "selected", event.args["position"]))
    keys({key: partial(setattr, review, "tool", tool) for key, tool in zip("sde", TOOLS, strict=True)})
    keys({"ctrl+z": lambda: act(review.undo), "delete": lambda: act(review.remove_outline, review.selected)})


def _listing(review: Review) -> None:
    if review.problem:
        note(review.problem, "bad")
    for position, outline in enumerate(review.annotations.outlines if review.annotations else ()):
        with box("line region" + " chosen" * (position == review.selected)):
            box("swatch").style(f"background: {class_colour(outline.class_name or '')}")
            ui.label(outline.name).classes("grow subject")
            class_name = (outline.class_name or "no class") + ", normal" * outline.normal
            ui.label(class_name).classes("faint subject")
            icon_button("edit", "Rename", partial(_describe, review, position))
            icon_button("delete", "Delete", partial(act, review.remove_outline, position))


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
            + "".join(f". {text}" for text in each.notes)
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
        name = field("Name", "maxlength=200", value=outline.name)
        class_name = field("Its class", "maxlength=100", value=outline.class_name or "")
        normal = ui.checkbox(
            "The scan's normal tissue, against which others are judged", value=outline.normal
        )
        with box("line end"):
            button("Cancel", dialog.close)
            button("Save", save, kind="main")
    dialog.on("hide", dialog.delete)
