"""Scan: what to take and what it costs, then the scan as it comes in."""

from nicegui import ui

from .. import words
from ..charts import Chart, line
from ..pictures import PALETTE
from ..state.app_state import AppState
from ..state.monitor import Monitor
from ..state.planning import NO_MODEL
from ..viewer import Viewer
from ..widgets import FIELD, Go, act, box, button, card, facts, keys, note, on_change, progress, rebuilt, text
from . import plan, queue, verdict

CHARTS_S = 0.5


def build(desk: AppState, go: Go) -> None:
    bench, monitor = desk.bench, desk.monitor

    def stage() -> object:
        job = bench.last_scan
        return job and (job if job.finished else (job.id, job.state))

    ui.timer(0, lambda: act(bench.list_scans, 1), once=True)
    ui.timer(0, lambda: act(bench.list_models), once=True)
    with box("side scroll"):
        _request(desk, go)
        queue.build(desk)
    with box("main"):
        rebuilt(stage, lambda: _heading(desk, go), "card heading")
        with box("pair grow"):
            Viewer("band")
            Viewer("colour")
        with box("pair charts"):
            _charts(monitor)
    keys({"o": lambda: setattr(monitor, "overlay", not monitor.overlay)})


def _request(desk: AppState, go: Go) -> None:
    bench, planning = desk.bench, desk.planning

    def list_models() -> None:
        names = (NO_MODEL, *(each.name for each in bench.models if not each.problem), planning.model)
        models.set_options(list(dict.fromkeys(names)), value=planning.model)

    def cost() -> None:
        if not (rehearsed := plan.rehearsed(desk)):
            return
        rehearsal = rehearsed[1]
        dose = rehearsal.dose_j_cm2
        facts(
            {
                "Frames": f"{rehearsal.frames:,}",
                "Time": words.span(rehearsal.seconds, words.duration),
                "Disk": words.size(rehearsal.disk_bytes),
                "Light dose": f"{words.span(dose, '{:.2g}'.format)} J/cm²"
                if dose
                else "unknown for this lamp",
            }
        )
        unfit = {fit.problem: fit.kind for fit in rehearsal.references if fit.problem}
        if unfit:
            note(f"References are needed first: {', '.join(dict.fromkeys(unfit.values()))}.", "warn")
            button("Go to References", lambda: go("references"))
        for problem in rehearsal.problems:
            if problem not in unfit:
                note(problem, "warn")

    with card("Next scan"):
        ui.input("Subject").props(f"{FIELD} maxlength=200").bind_value(planning, "subject")
        plan.chooser(desk)
        models = ui.select([], label="Model", on_change=lambda event: setattr(planning, "model", event.value))
        models.props(f"{FIELD} options-dense")
        on_change(lambda: (bench.models, planning.model), list_models)
        rebuilt(lambda: plan.state(planning), cost, "stack cost")
        button("Start scan", lambda: act(planning.start), lambda: bench.free, "main")


def _heading(desk: AppState, go: Go) -> None:
    bench, job = desk.bench, desk.bench.last_scan
    if job is None:
        ui.label("No scan yet. Name the subject, and start one.").classes("faint")
        return

    def review() -> None:
        desk.review.open(job.id)
        go("review")

    def has_map() -> bool:
        return bool(desk.monitor.playback and desk.monitor.playback.class_map)

    def frames() -> str:
        now, left = bench.job(job.id) or job, bench.seconds_left
        count = f"{min(now.frames_stored, now.frames_total)} of {now.frames_total} frames"
        if now.finished:
            return f"{words.when(now)} · {count}"
        return count + (f" · {words.duration(left)} left" if now.acquiring and left is not None else "")

    with box("line"):
        ui.label(words.job_title(job)).classes("big subject")
        verdict.state_tag(job)
        text(frames, "faint grow")
        overlay = ui.switch("Map").props("dense").bind_value(desk.monitor, "overlay")
        on_change(has_map, lambda: overlay.set_visibility(has_map()))
        if job.finished:
            verdict.remedies(bench, job)
            button("Review", review)
    if job.finished:
        verdict.details(job)
    else:
        progress(lambda: (now := bench.job(job.id) or job).frames_stored / max(now.frames_total, 1))


def _charts(monitor: Monitor) -> None:
    with box("card"):
        exposure = Chart("Exposure")
    with box("card"):
        motion = Chart("Motion")

    def plot() -> None:
        along, *both = monitor.curves()
        for chart, curves, name in zip(
            (exposure, motion), both, ("Exposure (ms)", "Motion (px)"), strict=True
        ):
            series = [line(*curve, PALETTE[at % len(PALETTE)]) for at, curve in enumerate(curves.items())]
            untracked = both[0] and not curves and along != "Wavelength (nm)"
            chart.plot(series, along, "Motion is tracked only from band to band" if untracked else name)

    on_change(monitor.state, plot, CHARTS_S)
