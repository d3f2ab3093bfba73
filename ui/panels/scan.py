"""Scan: what to take and what it costs, then the scan as it comes in."""

from nicegui import ui

from .. import words
from ..charts import Chart, line
from ..controls import act, button, field, icon_button, keys, number, select
from ..pictures import PALETTE
from ..state.app_state import AppState
from ..state.live import Monitor
from ..state.planning import NO_MODEL
from ..widgets import Viewer, box, card, facts, note, on_change, progress, rebuilt, text
from . import Go, plan, verdict

CHARTS_S = 0.5
LISTED_QUEUED = 12
UNKNOWN_DOSE = "unknown for this lamp"


def build(app: AppState, go: Go) -> None:
    bench, monitor = app.bench, app.monitor

    def stage() -> object:
        job = bench.last_scan
        return job and (job if job.finished else (job.id, job.state))

    ui.timer(0, lambda: act(bench.list_scans, 1), once=True)
    ui.timer(0, lambda: act(bench.list_models), once=True)
    with box("side scroll"):
        _request(app, go)
        _queue(app)
    with box("main"):
        rebuilt(stage, lambda: _heading(app, go), "card heading")
        with box("pair grow"):
            Viewer("band")
            Viewer("colour")
        with box("pair charts"):
            _charts(monitor)
    keys({"o": lambda: setattr(monitor, "overlay", not monitor.overlay)})


def _request(app: AppState, go: Go) -> None:
    bench, planning = app.bench, app.planning

    def list_models() -> None:
        names = (NO_MODEL, *(each.name for each in bench.models if not each.problem), planning.model)
        models.set_options(list(dict.fromkeys(names)), value=planning.model)

    def cost() -> None:
        if not (checked := plan.dry_run(app)):
            return
        report = checked[1]
        dose = report.dose_j_cm2 and f"{words.span(report.dose_j_cm2, '{:.2g}'.format)} J/cm²"
        time, disk = words.span(report.seconds, words.duration), words.size(report.disk_bytes)
        facts(
            {"Frames": f"{report.frames:,}", "Time": time, "Disk": disk, "Light dose": dose or UNKNOWN_DOSE}
        )
        unfit = {fit.problem: fit.kind for fit in report.references if fit.problem}
        if unfit:
            note(f"References are needed first: {', '.join(dict.fromkeys(unfit.values()))}.", "warn")
            button("Go to References", lambda: go("references"))
        for problem in report.problems:
            if problem not in unfit:
                note(problem, "warn")

    with card("Next scan"):
        field("Subject", "maxlength=200").bind_value(planning, "subject")
        plan.chooser(app)
        models = select("Model", [], on_change=lambda event: setattr(planning, "model", event.value))
        on_change(lambda: (bench.models, planning.model), list_models)
        rebuilt(lambda: plan.state(planning), cost, "stack cost")
        button("Start scan", lambda: act(planning.start), lambda: bench.free, "main")


def _heading(app: AppState, go: Go) -> None:
    bench, job = app.bench, app.bench.last_scan
    if job is None:
        ui.label("No scan yet. Name the subject, and start one.").classes("faint")
        return

    def review() -> None:
        app.review.open(job.id)
        go("review")

    def has_map() -> bool:
        return bool(app.monitor.playback and app.monitor.playback.class_map)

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
        overlay = ui.switch("Map").props("dense").bind_value(app.monitor, "overlay")
        on_change(has_map, lambda: overlay.set_visibility(has_map()))
        if job.finished:
            verdict.remedies(bench, job)
            button("Review", review)
    if job.finished:
        verdict.details(job)
    else:
        progress(lambda: (now := bench.job(job.id) or job).frames_stored / max(now.frames_total, 1))


def _charts(monitor: Monitor) -> None:
    charts = {}
    for title, unit in (("Exposure", "ms"), ("Motion", "px")):
        with box("card"):
            charts[f"{title} ({unit})"] = Chart(title)

    def plot() -> None:
        along, *both = monitor.curves()
        for (name, chart), curves in zip(charts.items(), both, strict=True):
            series = [line(*curve, PALETTE[at % len(PALETTE)]) for at, curve in enumerate(curves.items())]
            untracked = both[0] and not curves and along != "Wavelength (nm)"
            chart.plot(series, along, "Motion is tracked only from band to band" if untracked else name)

    on_change(monitor.state, plot, CHARTS_S)


def _queue(app: AppState) -> None:
    bench, planning = app.bench, app.planning

    def waiting() -> None:
        queue, resume = bench.queue, lambda: verdict.continue_scan(bench, bench.client.resume)
        for job in queue.jobs[:LISTED_QUEUED]:
            with box("line queued"):
                ui.label(words.job_title(job)).classes("grow subject")
                icon_button("close", "Take out of the queue", lambda job=job: act(bench.client.dequeue, job))
        if len(queue.jobs) > LISTED_QUEUED:
            with box("line"):
                ui.label(f"and {len(queue.jobs) - LISTED_QUEUED} more").classes("faint grow")
                button("Empty the queue", lambda: act(bench.client.dequeue, None), kind="small")
        if queue.jobs and queue.held:
            note(f"The queue is held. {queue.held}", "warn")
            button("Run the queue", resume, lambda: bench.free)
        elif queue.held:
            note(queue.held, "warn")

    with card("Queue"):
        with box("line"):
            number("Repeats", min=1, precision=0).bind_value(planning, "repeats")
            number("Every", min=0, suffix="s").bind_value(planning, "interval_s")
            button("Queue", lambda: act(planning.enqueue))
        rebuilt(lambda: bench.queue, waiting)
