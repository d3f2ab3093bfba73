"""Moves all the devices of an event together."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack

from ....protocols.data.events import Event
from ....protocols.errors import attributed_to
from .actuator import Actuator, TriggeredActuator


class ActuatorGroup:
    """Moves several devices at once. `check` comes before each move, and raises if the job is to stop."""

    def __init__(self, actuators: Mapping[str, Actuator], check: Callable[[], None] = lambda: None) -> None:
        self.actuators = actuators
        self.triggered = [each for each in actuators.values() if isinstance(each, TriggeredActuator)]
        self._check = check

    def move(self, event: Event, in_advance: bool = False) -> float:
        """Starts every device, waits for all, and gives the `time.perf_counter()` when they have settled."""
        with ExitStack() as moves:
            for name, target in event.targets.items():
                actuator = self.actuators[name]
                if actuator.target != target and not (in_advance and actuator in self.triggered):
                    self._check()
                    with attributed_to(name):
                        actuator.start(target)
                    moves.callback(actuator.wait)
        return max((self.actuators[name].settled_at for name in event.targets), default=0.0)

    def verify_and_advance(self, event: Event, following: Event | None) -> None:
        """Raises unless the last exposure shows `event`, and then moves on."""
        for name, target in event.targets.items():
            with attributed_to(name):
                self.actuators[name].verify(target, following.targets.get(name) if following else None)
        if following:
            self.move(following, in_advance=True)

    def position_um(self, event: Event) -> float | None:
        """Gives where the event's first motorised stage is, as read back."""
        return next((self.actuators[name].position_um for name in event.positions_um), None)
