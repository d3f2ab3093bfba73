"""What a check finds."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["passed", "failed", "skipped"]


class SkipError(Exception):
    """The check could not be made, so the rig is not proven."""


class NotApplicableError(SkipError):
    """The check can never be made on this rig, whatever the operator does."""


class FailError(Exception):
    """The device does not do what a scan relies on."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise FailError(otherwise)


@dataclass
class CheckFinding:
    message: str
    figures: dict[str, float | bool] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    """What the device's table in the rig file should hold."""
    advice: list[str] = field(default_factory=list)
    unsafe: str | None = None
    """Why what was measured fails the check."""


@dataclass(frozen=True)
class CheckResult:
    device: str
    name: str
    outcome: Outcome
    message: str
    seconds: float = 0.0
    figures: dict[str, float | bool] = field(default_factory=dict)
    settings: dict[str, float] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)
    applies: bool = True
