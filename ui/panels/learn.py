"""Learn: train on the labelled scans, read how well the model did, and take it to the next scan."""

from functools import partial
from itertools import chain
from typing import Any

from nicegui import ui

from ...analysis.methods import METHODS
from ...protocols.commands import ModelEntry
from ...protocols.models.accuracy import chance_notes, describe_accuracy
from .. import words
from ..charts import Chart, line
from ..controls import act, button, entries, field, select, task_progress
from ..state.app_state import AppState
from ..state.learning import Labelled, Learning
from ..widgets import box, card, facts, note, on_change, rebuilt
from . import Go

RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
NO_REPORT = "It has no report. One is made when a model is trained here on three subjects or more."
NOT_MEASURED = "Its accuracy was not measured: some class is in too few subjects or places to be held out."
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

    def can_train() -> bool:
        return bool(learning.chosen) and not learning.running

    def shown() -> ModelEntry | None:
        named = (each for each in bench.models if each.name == learning.shown)
        return next(chain(named, bench.models), None)

    ui.timer(0, lambda: act(learning.look), once=True)
    with box("side"):
        with card("Labelled scans", "grow"):
            rebuilt(lambda: learning.labelled, labelled, "list scroll")
        with card("New model"):
            field("Model name").bind_value(learning, "name")
            select("Method", list(METHODS)).bind_value(learning, "method")
            background = field("Class of unmarked pixels", placeholder="none: they are left out")
            background.bind_value(learning, "background")
            positive = select("Class to find", [])
            positive.on_value_change(lambda event: setattr(learning, "positive", event.value))
            on_change(lambda: learning.classes, list_classes)
            button("Train", lambda: act(learning.start), can_train, "main")
            rebuilt(lambda: (learning.task, learning.running), lambda: task_progress(learning.task))
    rebuilt(lambda: (shown(), learning.running), lambda: _validation(app, shown(), go), "main")
    with box("side narrow"), card("Models", "grow"), box("list scroll"):
        entries(
            lambda: {each.name: [each.name] for each in bench.models},
            lambda: bench.models,
            lambda: (entry := shown()) and entry.name,
            partial(setattr, learning, "shown"),
        )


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
            unread = entry and entry.problem
            note(unread or "A model's validation shows here once it is trained.", "bad" if unread else "")
        return
    header: dict[str, Any] = entry.header
    checkpoints, nm = header.get("checkpoints") or [], header.get("wavelengths_nm")
    final = checkpoints[-1] if checkpoints else header
    accuracy, interval = final.get("accuracy"), final.get("interval")

    def use() -> None:
        app.planning.model = entry.name
        go("scan")

    with box("card"):
        with box("line"):
            ui.label(entry.name).classes("big subject grow")
            button("Use on the next scan", use, kind="main")
        if accuracy is None:
            note(NOT_MEASURED, "warn")
        else:
            held_out = header.get("validation", "subjects")
            doubts = chance_notes(accuracy, interval, len(header["class_names"]))
            tone = "bad" if doubts else "good" if held_out == "subjects" else "warn"
            stated = f"Balanced accuracy {describe_accuracy(accuracy, interval)}, {HELD_OUT[held_out]}."
            note(doubts[0] if doubts else stated, tone)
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
        measured = (each for each in checkpoints if each["accuracy"] is not None)
        curve = line("Accuracy", ((each["bands"], 100 * each["accuracy"]) for each in measured))
        percent = {"min": 0, "max": 100, "interval": 25}
        Chart("Accuracy").plot([curve], "Bands seen", "Balanced accuracy (%)", x={"min": 0}, y=percent)


def _report(learning: Learning, model: str) -> None:
    with card("Validation by subject"):
        if not learning.report(model):
            note("Training is still going on." if learning.running else NO_REPORT)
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
