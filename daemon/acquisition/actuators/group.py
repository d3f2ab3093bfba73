"""Moves all the devices of an event together."""

from collections.abc import Callable, Container, Mapping

from ....protocols.data.events import Event, State
from ....protocols.errors import DeviceError
from .actuator import Actuator, TriggeredActuator


class ActuatorGroup:
    """Moves several devices at once. `check` comes before they move, and raises if the job is to stop."""

    def __init__(self, actuators: Mapping[str, Actuator], check: Callable[[], None] = lambda: None) -> None:
        self.actuators = actuators
        self.triggered = [each for each in actuators.values() if isinstance(each, TriggeredActuator)]
        self._check = check

    def move(self, event: Event) -> float:
        """Starts every device, waits for all, and gives the `time.perf_counter()` when they have settled."""
        self._start(event, ())
        return max([self.actuators[name].settled_at for name in event.targets] or [0.0])

    def verify_and_advance(self, event: Event, following: Event | None) -> None:
        """Raises unless the last exposure shows `event`, and then moves on."""
        ahead = following.targets if following else {}
        for name, target in event.targets.items():
            try:
                self.actuators[name].verify(target, ahead.get(name))
            except DeviceError as error:
                error.device = error.device or name
                raise
        if following:
            self._start(following, self.triggered)

    def position_um(self, event: Event) -> float | None:
        """Gives where the event's first motorised stage is, as read back."""
        return self.actuators[next(iter(event.positions_um))].position_um

    def _start(self, event: Event, skipped: Container[Actuator]) -> None:
        moves = [
            (actuator, target)
            for name, target in event.targets.items()
            if (actuator := self.actuators[name]).target != target and actuator not in skipped
        ]
        if moves:
            self._check()
            _start_then_wait(*moves)


def _start_then_wait(move: tuple[Actuator, State], *others: tuple[Actuator, State]) -> None:
    """Waits for each device that has started, even if another fails: only then can an abort stop it."""
    actuator, target = move
    try:
        actuator.start(target)
        try:
            if others:
                _start_then_wait(*others)
        finally:
            actuator.wait()
    except DeviceError as error:
        error.device = error.device or actuator.name
        raise
