"""How a model's held-out accuracy is put to its users."""

from typing import Annotated

from pydantic import Field

Interval = tuple[Annotated[float, Field(ge=0, le=1)], Annotated[float, Field(ge=0, le=1)]]
"""With 95 % confidence."""
CHANCE_MARGIN = 0.1
GUESSING = "On held-out data the model did little better than guessing: train a better one."


def describe_accuracy(accuracy: float, interval: Interval | None) -> str:
    return f"{accuracy:.1%}" + (f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else "")


def near_chance(accuracy: float | None, classes: int) -> bool:
    return accuracy is not None and accuracy <= 1 / classes + CHANCE_MARGIN


def chance_notes(accuracy: float | None, interval: Interval | None, classes: int) -> tuple[str, ...]:
    """A warning, if guessing would give an accuracy within the interval, or near the stated one."""
    if accuracy is None or not (near_chance(accuracy, classes) or (interval and interval[0] <= 1 / classes)):
        return ()
    return (
        f"This model has not been shown to be much better than chance: its balanced accuracy is "
        f"{describe_accuracy(accuracy, interval)}, and guessing gives {1 / classes:.0%}. "
        "Do not rely on it; label more subjects.",
    )
