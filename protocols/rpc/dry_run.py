"""What a dry run says about a plan."""

from ..base import FrozenModel
from ..scan import ReferenceKind

Span = tuple[float, float]
"""Least and most; the same where every exposure is known."""


class ReferenceFit(FrozenModel):
    acquisition: str
    kind: ReferenceKind
    reference: str | None
    """The id of the reference that a scan would use."""
    problem: str | None = None
    """Why none fits."""


class DryRunReport(FrozenModel):
    frames: int
    seconds: Span
    disk_bytes: int
    dose_j_cm2: Span | None
    """None where the rig file lacks a lamp's irradiance."""
    references: tuple[ReferenceFit, ...]
    problems: tuple[str, ...]
    """All that would stop the scan from starting now."""
