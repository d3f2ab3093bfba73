"""The scans that wait their turn."""

from nicegui import ui

from .. import words
from ..state.app_state import AppState
from ..vouching import go_on
from ..widgets import FIELD, act, box, button, card, icon_button, note, rebuilt

LISTED = 12


def build(desk: AppState) -> None:
    bench, planning = desk.bench, desk.planning

    def waiting() -> None:
        queue = bench.queue
        for job in queue.jobs[:LISTED]:
            with box("line queued"):
                ui.label(words.job_title(job)).classes("grow subject")
                icon_button("close", "Take out of the queue", lambda job=job: act(bench.client.dequeue, job))
        if len(queue.jobs) > LISTED:
            with box("line"):
                ui.label(f"and {len(queue.jobs) - LISTED} more").classes("faint grow")
                button("Empty the queue", lambda: act(bench.client.dequeue, None), kind="small")
        if queue.jobs and queue.held:
            note(f"The queue is held. {queue.held}", "warn")
            button("Run the queue", lambda: go_on(bench, bench.client.resume), lambda: bench.free)
        elif queue.held:
            note(queue.held, "warn")

    with card("Queue"):
        with box("line"):
            ui.number("Repeats", min=1, precision=0).props(FIELD).classes("grow").bind_value(
                planning, "repeats"
            )
            ui.number("Every", min=0, suffix="s").props(FIELD).classes("grow").bind_value(
                planning, "interval_s"
            )
            button("Queue", lambda: act(planning.enqueue))
        rebuilt(lambda: bench.queue, waiting)
