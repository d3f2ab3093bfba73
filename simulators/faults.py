"""What goes wrong with a serial device, and when: plain data that a bench's configuration can carry."""

import random
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ..protocols.base import UserConfig

FaultKind = Literal[
    "late", "split", "lost", "doubled", "unsolicited", "unplug", "power_cycle", "stall", "lamp_failure"
]


class FaultSchedule(UserConfig):
    """Says which faults strike a port's requests.

    A request is one write by the host. They count from 0, from when the port was given the schedule.
    """

    seed: int = 0
    rates: dict[FaultKind, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=dict)
    """Each fault's chance at each request."""
    at: dict[NonNegativeInt, FaultKind] = Field(default_factory=dict)
    """Faults at these requests, whatever the rates."""
    seconds: NonNegativeFloat = 1.5
    """How long a reply is late, a cable out or a device stalled. The time scale does not shorten it."""

    def fault(self, request: int) -> FaultKind | None:
        if request in self.at or not self.rates:
            return self.at.get(request)
        dice = random.Random(f"{self.seed}/{request}")
        struck: list[FaultKind] = [kind for kind in sorted(self.rates) if dice.random() < self.rates[kind]]
        return dice.choice(struck) if struck else None
