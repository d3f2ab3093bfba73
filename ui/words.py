"""Figures and states as the operator reads them."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from ..protocols.plan import Acquisition
from ..protocols.rpc.status import Job, Span

QUANTITIES = {
    "reflectance": "Reflectance",
    "transmittance": "Transmittance",
    "fluorescence": "Fluorescence (counts/ms)",
    None: "Value",
}


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.{0 if count >= 1e7 else 1}f} MB"


def span(limits: Span, say: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(map(say, limits)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(job: Job | str) -> str:
    """Gives a scan's local date and time, as text.

    An id starts with the time at which it was asked for, which serves where no other is known.
    """
    job_id, taken = (job, None) if isinstance(job, str) else (job.id, job.started)
    try:
        taken = taken or datetime.strptime(job_id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    except ValueError:
        return job_id
    return taken.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def job_title(job: Job) -> str:
    return (job.subject or "Unnamed subject") if job.kind == "scan" else f"{job.kind.capitalize()} reference"


def sweep(acquisition: Acquisition) -> str:
    if bands := acquisition.bands:
        return f"{counted(len(bands), 'band')}, {span((min(bands), max(bands)), '{:g}'.format)} nm"
    if lines := acquisition.lines:
        return f"{counted(lines.count, 'line')}, {lines.step_um:g} µm apart"
    return "one frame"


def plain(message: str) -> str:
    """Strips a message of its advice on what to type, since the screen has a button for it."""
    shorter = re.sub(r"(?<=[.:] )(?:[^.:`]*)`bandloom (?:reference|device)[^`]*`[^.]*\.", "", message)
    return re.sub(r":$", ".", shorter.strip())
