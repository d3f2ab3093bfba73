"""Review: a stored scan, band by band, with its spectra, regions and exports."""

import asyncio
from functools import partial

import numpy as np
from nicegui import ui

from ...protocols.rpc.status import Job
from .. import words
from ..charts import Chart, band, line
from ..controls import act, button, entries, field, keys, select, task_progress, toggle
from ..state.app_state import AppState
from ..state.review import BAND, COLOUR, EXPORTS, Review
from ..widgets import Viewer, box, card, note, on_change, rebuilt, text
from . import Go, regions, verdict

LISTED = 60


def build(app: AppState, go: Go) -> None:
    review = app.review
    ui.timer(0, lambda: act(app.bench.list_scans), once=True)
    # Keeps the scan playing even while its picture is being fetched.
    on_change(review.state, lambda: None)
    with box("side narrow"):
        _scans(app)
        _export(app)
    with box("main"):
        rebuilt(lambda: app.bench.job(review.scan), lambda: _heading(app), "card heading")
        viewer = Viewer("review")
        rebuilt(lambda: (review.preview, _class_names(review)), lambda: _views(review), "card toolbar")
    with box("side wide"):
        _spectra(review, viewer)
        regions.build(review, app.judging, viewer)
    keys(
        {
            "arrowleft": lambda: review.show_band(review.band - 1),
            "arrowright": lambda: review.show_band(review.band + 1),
            "c": lambda: setattr(review, "view", COLOUR),
            "b": lambda: setattr(review, "view", BAND),
            "o": lambda: setattr(review, "overlay", not review.overlay),
        }
    )


def _scans(app: AppState) -> None:
    bench, review = app.bench, app.review

    def found() -> list[Job]:
        wanted = (search.value or "").casefold()
        return [
            job for job in bench.scans if wanted in f"{job.subject} {words.when(job)} {job.id}".casefold()
        ]

    def row(job: Job) -> tuple[str, str]:
        outcome = job.quality.verdict if job.quality and job.state == "complete" else job.state
        return words.job_title(job), f"{words.when(job)} · {outcome}"

    def rows() -> dict[str, tuple[str, str]]:
        return {job.id: row(job) for job in found()[:LISTED]}

    def state() -> object:
        return bench.scans, search.value

    def others() -> str:
        count = len(found()) - LISTED
        return f"Narrow the search to see the other {count}." if count > 0 else ""

    with card("Scans", "grow"):
        search = field("Find", "debounce=200", placeholder="subject or date")
        with box("list scroll"):
            entries(rows, state, lambda: review.scan, review.open)
            hint = ui.label().classes("note")
            on_change(state, lambda: hint.set_text(others()))
            older = button("Search older scans too", lambda: act(bench.list_older_scans), kind="small")
            older.bind_visibility_from(bench, "has_older_scans")


def _heading(app: AppState) -> None:
    if (job := app.bench.job(app.review.scan)) is None:
        ui.label("No scan is open.").classes("faint")
        return

    def reading() -> str:
        playback = app.review.playback
        return "Reading the frames" if playback and not playback.done else words.when(job)

    with box("line"):
        ui.label(words.job_title(job)).classes("big subject")
        verdict.state_tag(job)
        text(reading, "faint grow")
    verdict.details(job)


def _class_names(review: Review) -> tuple[str, ...]:
    class_map = review.playback and review.playback.map_of(review.image or "")
    return class_map.header.class_names if class_map else ()


def _views(review: Review) -> None:
    if not (review.playback and (preview := review.preview)):
        return
    if len(review.playback.previews) > 1:
        images = select("Image", list(review.playback.previews), "path", value=review.image)
        images.on_value_change(lambda event: review.open(review.scan, event.value))
    classes = _class_names(review)
    probabilities = {at: f"Probability of {name}" for at, name in enumerate(classes)}
    views = {COLOUR: "Colour", BAND: "Band", **probabilities}
    select("Show", views, "path", value=COLOUR).bind_value(review, "view")
    slider = ui.slider(min=0, max=preview.image.shape[0] - 1, value=review.band).props("aria-label=Band")
    slider.classes("grow").on_value_change(
        lambda event: event.value == review.band or review.show_band(int(event.value or 0))
    )
    on_change(lambda: review.band, lambda: slider.set_value(review.band))
    text(lambda: preview.image.band_name(min(review.band, preview.image.shape[0] - 1)), "band-name")
    if classes:
        ui.switch("Map").props("dense").bind_value(review, "overlay")


def _spectra(review: Review, viewer: Viewer) -> None:
    def plot() -> None:
        if (preview := review.preview) is None:
            return chart.plot([], "Wavelength (nm)", "")
        image, series = preview.image, []
        places = [round(nm, 1) for nm in image.wavelengths_nm or ()]
        places = places or [image.band_name(index) for index in range(image.shape[0])]
        order = np.argsort(places, kind="stable").tolist() if image.wavelengths_nm else range(len(places))
        for curve in (*review.region_curves(), *review.spots):
            series.append(line(curve.name, ((places[at], curve.values[at]) for at in order), curve.colour))
            if curve.deviation:
                series += band(series[-1], [curve.deviation[at] for at in order])
        along, kind = ("Wavelength (nm)", "value") if image.wavelengths_nm else ("Band", "category")
        chart.plot(series, along, words.QUANTITIES[image.mode], x={"type": kind}, legend=True)
        spots = [(*each.spot, each.colour) for each in review.spots if each.spot]
        viewer.show(spots=[{"x": x, "y": y, "colour": colour} for x, y, colour in spots])

    with card("Spectra", "spectra"):
        chart = Chart("Spectra")
        with box("line"):
            ui.label("Regions: mean ± SD. Spot size:").classes("faint grow")
            toggle({0: "1", 1: "3", 3: "7", 7: "15 px"}).bind_value(review, "radius")
    on_change(lambda: (review.preview, review.spots, review.region_curves()), plot, 0.02)
    viewer.on("pick", lambda event: act(review.pick, event.args["x"], event.args["y"], event.args["keep"]))


def _export(app: AppState) -> None:
    exporting, client = app.exporting, ui.context.client

    async def export(kind: str) -> None:
        if await act(exporting.start, kind) and (task := exporting.task):
            while task.running:
                await asyncio.sleep(0.1)
            if task.result and not client.is_deleted:
                with client:
                    ui.download.file(task.result)

    def outcome() -> None:
        task_progress(task := exporting.task)
        if task and task.result:
            note(f"Kept in {task.result.parent}")

    with box("card"):
        with button("Export", lambda: None, lambda: app.review.preview is not None), ui.menu():
            for kind, label in EXPORTS.items():
                ui.menu_item(label, partial(export, kind)).props("dense")
        rebuilt(lambda: (exporting.task, exporting.task and exporting.task.running), outcome)
