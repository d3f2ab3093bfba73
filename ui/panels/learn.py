"""Learn: train on the labelled scans, read how well the model did, and take it to the next scan."""

from functools import partial
from typing import Any

from nicegui import ui

from ...analysis.methods import METHODS
from ...protocols.commands import ModelEntry
from .. import words
from ..charts import Chart, line
from ..state.app_state import AppState
from ..state.learning import Labelled, Learning
from ..widgets import (
    FIELD,
    Go,
    act,
    box,
    button,
    card,
    facts,
    note,
    on_change,
    rebuilt,
    select,
    task_progress,
)

RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
NO_REPORT = "It has no report. One is made when a model is trained here on three subjects or more."
HELD_OUT = {
    "subjects": "on subjects that the model had not seen",
    "blocks": "on other parts of the same subjects. A new subject may fare worse: label more subjects",
}


def build(app: AppState, go: Go) -> None:
    bench, learning = app.bench, app.learning

    def labelled() -> None:
        if not learning.labelled:
            note("No scan is labelled yet. Under Review, draw regions of at least two classes.")
        for each in learning.labelled:
            _labelled(learning, each)

    def list_classes() -> None:
        classes = learning.classes
        wanted = learning.positive if learning.positive in classes else next(iter(classes), None)
        positive.set_options(classes, value=wanted)

    def training() -> bool:
        return bool(learning.task and learning.task.running)

    def shown() -> ModelEntry | None:
        return next(
            (each for each in bench.models if each.name == learning.shown), next(iter(bench.models), None)
        )

    def models() -> None:
        for each in bench.models:
            entry = ui.element("button").classes("entry" + " chosen" * (each == shown()))
            with entry.on("click", partial(_show, learning, each.name)):
                ui.label(each.name).classes("name subject")

    ui.timer(0, lambda: act(learning.look), once=True)
    with box("side"):
        with card("Labelled scans", "grow"):
            rebuilt(lambda: learning.labelled, labelled, "list scroll")
        with card("New model"):
            ui.input("Model name").props(FIELD).bind_value(learning, "name")
            select("Method", list(METHODS)).bind_value(learning, "method")
            ui.input("Class of unmarked pixels", placeholder="none: they are left out").props(
                FIELD
            ).bind_value(learning, "background")
            positive = select("Class to find", [])
            positive.on_value_change(lambda event: setattr(learning, "positive", event.value))
            on_change(lambda: learning.classes, list_classes)
            button("Train", lambda: act(learning.start), lambda: learning.chosen and not training(), "main")
            rebuilt(lambda: (learning.task, training()), lambda: task_progress(learning.task))
    rebuilt(lambda: (shown(), training()), lambda: _validation(app, shown(), go), "main")
    with box("side narrow"), card("Models", "grow"):
        rebuilt(lambda: (bench.models, shown()), models, "list scroll")


def _show(learning: Learning, model: str) -> None:
    learning.shown = model


def _labelled(learning: Learning, each: Labelled) -> None:
    def choose(chosen: bool) -> None:
        (learning.left_out.discard if chosen else learning.left_out.add)(each.path)

    is_chosen = not (each.problem or each.path in learning.left_out)
    chosen = ui.checkbox(value=is_chosen, on_change=lambda event: choose(bool(event.value)))
    chosen.props("dense").classes("labelled").set_enabled(not each.problem)
    with chosen:
        ui.label(words.job_title(each.job)).classes("name subject")
        ui.label(each.problem or f"{words.when(each.job)} · {each.image}").classes("faint")
        ui.label(", ".join(each.classes)).classes("faint")


def _validation(app: AppState, entry: ModelEntry | None, go: Go) -> None:
    if entry is None or entry.header is None:
        with card("Validation", "grow"):
            note(
                *(
                    (entry.problem or "", "bad")
                    if entry
                    else ("A model's validation shows here once it is trained.",)
                )
            )
        return
    header: dict[str, Any] = entry.header
    checkpoints, nm = header.get("checkpoints") or [], header.get("wavelengths_nm")
    accuracy = checkpoints[-1]["accuracy"] if checkpoints else header.get("accuracy")

    def use() -> None:
        app.planning.model = entry.name
        go("scan")

    with box("card"):
        with box("line"):
            ui.label(entry.name).classes("big subject grow")
            button("Use on the next scan", use, kind="main")
        if accuracy is None:
            note(
                "Its accuracy was not measured: some class is in too few subjects or places to be held out.",
                "warn",
            )
        else:
            held_out = header.get("validation", "subjects")
            tone = "good" if held_out == "subjects" else "warn"
            note(f"Balanced accuracy {accuracy:.1%}, {HELD_OUT[held_out]}.", tone)
        facts(
            {
                "Classes": ", ".join(header["class_names"]),
                "Trained on": words.counted(header["subjects"], "subject"),
                "Needs": nm
                and f"{header['mode']}, {words.counted(len(nm), 'band')}, {min(nm):g} to {max(nm):g} nm",
                "Gives": "a map" if checkpoints else "a verdict on each region that is drawn under Review",
                "Method": header["method"],
            }
        )
    _report(app.learning, entry.name)
    if len(checkpoints) < 2:
        return
    with card("Accuracy as the bands come in", "grow"):
        points = [
            (each["bands"], 100 * each["accuracy"]) for each in checkpoints if each["accuracy"] is not None
        ]
        Chart("Accuracy").plot(
            [line("Accuracy", points)],
            "Bands seen",
            "Balanced accuracy (%)",
            x={"min": 0},
            y={"min": 0, "max": 100, "interval": 25},
        )


def _report(learning: Learning, model: str) -> None:
    with card("Validation by subject"):
        if not learning.report(model):
            waiting = learning.task and learning.task.running
            note("Training is still going on." if waiting else NO_REPORT)
            return
        row = learning.headline(model)
        with box("line rates"):
            for name, title in RATES.items():
                value, low, high = (row.get(name + end) for end in ("", "_low", "_high"))
                with box("grow"):
                    ui.label(title).classes("faint")
                    ui.label(f"{float(value):.3f}" if value else "not measured").classes("big")
                    if low and high:
                        ui.label(f"95% interval {float(low):.3f} to {float(high):.3f}").classes("faint")
            ui.link("Read the report", f"/report/{model}", new_tab=True)
        simulated = " The scans are simulated." * (row.get("simulated") == "yes")
        note(
            f"Means over {row.get('subjects')} subjects, each judged by a model fitted without it. "
            f"The class to find is {row.get('Positive')}.{simulated}"
        )
