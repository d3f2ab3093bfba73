"""How a scan ended, and what can be done about it while the subject is still there."""

from collections.abc import Callable

from nicegui import ui

from ...protocols.data.quality import Retake
from ...protocols.errors import HOW_TO_VOUCH, SubjectError
from ...protocols.rpc.status import Job
from .. import words
from ..controls import act, button, confirmed
from ..state.bench import Bench
from ..widgets import box, note, tag

TONES = {"good": "good", "doubtful": "warn", "poor": "bad"}
LISTED_RETAKES = 6
QUESTION = (
    "The frames cannot show whether this is the same subject. Do you know that it is? "
    "Your word is recorded in the scan."
)


def state_tag(job: Job) -> None:
    if job.state == "complete" and job.quality:
        tag(f"Quality {job.quality.verdict}", TONES[job.quality.verdict])
    else:
        tag(job.state.capitalize(), {"failed": "bad", "aborted": "warn", "paused": "warn"}.get(job.state, ""))


def remedies(bench: Bench, job: Job) -> None:
    async def ask_and_continue(command: Callable[..., Job]) -> None:
        question = (
            f"This opens the light and adds to the scan of {words.job_title(job)}. Is it still in place?"
        )
        if await confirmed(question, "Yes, go on"):
            await continue_scan(bench, command, job)

    if job.state != "complete" and job.path:
        button("Take the missing frames", lambda: ask_and_continue(bench.client.resume), lambda: bench.free)
    if job.quality and job.quality.retake:
        label = f"Retake {words.counted(len(job.quality.retake), 'frame')}"
        button(label, lambda: ask_and_continue(bench.client.retake), lambda: bench.free, "main")


def details(job: Job) -> None:
    if job.error or job.reason:
        note(job.error or job.reason or "", "bad" if job.error else "warn")
    if not (quality := job.quality):
        return
    figures = {
        # Exactly none means that it was not tracked.
        **({"Motion": f"{quality.motion_px:.1f} px"} if quality.motion_px else {}),
        "Saturated": f"{quality.saturation:.1%}",
        "Glare": f"{quality.glare:.1%}",
        "Noise": "not measured" if quality.noise is None else f"{quality.noise:.1%}",
        "Missing": words.counted(quality.missing_frames, "frame"),
    }
    with box("line figures"):
        for name, value in figures.items():
            with box("line tight"):
                ui.label(name).classes("faint")
                ui.label(value)
    retakes = [f"{_place(each)}: {each.why}" for each in quality.retake[:LISTED_RETAKES]]
    if found := [*quality.problems, *quality.corrections, *retakes]:
        note(" · ".join(found), TONES[quality.verdict])


def _place(frame: Retake) -> str:
    return f"{frame.wavelength_nm:g} nm" if frame.wavelength_nm else f"{frame.acquisition} {frame.index}"


async def continue_scan(bench: Bench, command: Callable[..., Job], job: Job | None = None) -> None:
    """Resumes or retakes a scan. `command` is the client's `resume` or `retake`."""
    refusals: list[str] = []

    def send(vouched: bool) -> None:
        try:
            refusals.append(bench.command(command, job, same_subject=vouched).error or "")
        except SubjectError as refusal:
            if HOW_TO_VOUCH not in str(refusal):
                raise
            refusals.append(str(refusal))

    # The button that was pressed may be gone by the time that the daemon answers.
    with ui.context.client.content:
        asks = await act(send, False) and HOW_TO_VOUCH in refusals[0]
        if asks and await confirmed(QUESTION, "It is the same subject"):
            await act(send, True)
