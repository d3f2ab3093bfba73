"""Going on with a subject, and asking for the operator's word where the frames cannot tell."""

from collections.abc import Callable

from nicegui import ui

from ..protocols.errors import HOW_TO_VOUCH, SubjectError
from ..protocols.rpc.status import Job
from .state.bench import Bench
from .widgets import act, confirmed

QUESTION = (
    "The frames cannot show whether this is the same subject. Do you know that it is? "
    "Your word is recorded in the scan."
)


async def go_on(bench: Bench, command: Callable[..., Job], job: Job | None = None) -> None:
    """`command` is the client's `resume` or `retake`."""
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
