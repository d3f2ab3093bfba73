"""References: which the plan needs, whether the present ones fit it, and taking them in order."""

from typing import get_args

from nicegui import ui

from ...protocols.rpc.status import ReferenceFit
from ...protocols.scan import PREPARATIONS, ReferenceKind
from .. import words
from ..controls import act, button, confirmed
from ..state.app_state import AppState
from ..widgets import box, card, facts, note, progress, rebuilt, tag
from . import Go, plan


def build(app: AppState, go: Go) -> None:
    bench, planning = app.bench, app.planning

    def contents() -> None:
        if (task := planning.dry_run()) and task.result:
            facts({each.name: words.sweep(each) for each in task.result[0].acquisitions})

    def steps() -> None:
        if not (checked := plan.dry_run(app)):
            return
        report = checked[1]
        fits: dict[ReferenceKind, list[ReferenceFit]] = {}
        for fit in sorted(report.references, key=lambda fit: get_args(ReferenceKind).index(fit.kind)):
            fits.setdefault(fit.kind, []).append(fit)
        lacking = [kind for kind, each in fits.items() if any(fit.problem for fit in each)]
        for number, (kind, each) in enumerate(fits.items(), 1):
            _step(app, number, kind, each, is_next=kind in lacking[:1])
        others = set(report.problems) - {fit.problem for fit in report.references}
        for problem in sorted(others):
            note(problem, "warn")
        if fits and not lacking:
            with box("card toolbar"):
                ui.label("The references fit this plan. Put the subject in place.").classes("grow")
                button("Go to Scan", lambda: go("scan"), kind="main")

    with box("side"), card("Plan", "scroll"):
        plan.chooser(app)
        rebuilt(lambda: plan.state(planning), contents)
        button("Check again", planning.check_again, lambda: bench.free)
    with box("main scroll"):
        rebuilt(lambda: plan.state(planning), steps, "stack reading")


def _step(app: AppState, number: int, kind: ReferenceKind, fits: list[ReferenceFit], is_next: bool) -> None:
    bench, (instruction, question) = app.bench, PREPARATIONS[kind]
    problems = list(dict.fromkeys(fit.problem for fit in fits if fit.problem))

    async def take() -> None:
        if bench.rig.holder or await confirmed(question, "Yes, take it"):
            await act(app.planning.take_reference, kind)

    def attempt() -> tuple[bool, str | None] | None:
        job = bench.status.job
        return (job.acquiring, job.error or job.reason) if job and job.kind == kind else None

    def outcome() -> None:
        running, trouble = attempt() or (False, None)
        if running:
            progress(lambda: job.frames_stored / max(job.frames_total, 1) if (job := bench.status.job) else 0)
        elif trouble:
            note(f"The last try gave no reference. {trouble}", "bad")

    with box(f"card step step-{kind}"):
        with box("line"):
            ui.label(str(number)).classes("number")
            ui.label(kind.capitalize()).classes("big")
            tag(*(("Needed", "warn") if problems else ("Fits the plan", "good")))
            box("grow")
            label = f"Take {kind}" + " again" * (not problems)
            button(label, take, lambda: bench.free, "main wide" if is_next else "plain wide")
        ui.label(instruction + " This rig's holder does that by itself." * bool(bench.rig.holder))
        if taken := sorted({words.when(fit.reference) for fit in fits if fit.reference}):
            ui.label(f"Taken {', '.join(taken)}").classes("faint")
        if problems:
            note(" ".join(map(words.plain, problems)), "warn")
        rebuilt(attempt, outcome)
