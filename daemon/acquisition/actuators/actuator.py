"""Defines how the sequencer moves a device, and moves all the devices of an event together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from ....protocols.data.events import Event, State
from ....protocols.errors import DeviceError
from ..checks.light_path import LightPathCheck
from ..engine.resolution import ResolvedAcquisition
from ..instrument import Instrument


class Actuator(ABC):
    """Drives one device for one job. For each frame: `start`, `wait`, the exposure, and `verify`."""

    moves_ahead = False
    """Whether it may be started long before its frame, with no `wait`."""

    def __init__(self, name: str, instrument: Instrument, light_path: LightPathCheck) -> None:
        self.name = name
        self.instrument = instrument
        self.light_path = light_path
        self.target: Any = None
        """Where it was last sent; None if that is not known."""
        self.settled_at = 0.0
        """The `time.perf_counter()` from which a frame shows the target."""
        self.position_um: float | None = None
        """As read back, for one that has a position."""

    @abstractmethod
    def start(self, target: Any) -> None:
        """Starts a move. It is called only for a target other than `self.target`."""

    @abstractmethod
    def verify(self, target: Any, following: Any) -> None:
        """Raises unless the last exposure shows `target`. A move to `following` comes next, if not None."""

    def move_s(self, triggered: bool) -> float:
        """Estimates the move from one event to the next, without moving."""
        return self.instrument.move_seconds.get(self.name, 0.0)

    def wait(self) -> None:  # noqa: B027
        """Waits for arrival, once all of the event's devices have been started."""

    def load(self, resolved: ResolvedAcquisition, targets: Sequence[Any]) -> "Actuator":
        """Gives the actuator for a sequence of targets: this one, unless the device can step through it."""
        return self

    def invalidate(self) -> None:
        """Forgets where the device is, as after a pause or a failure."""
        self.target = None


class TriggeredActuator(Actuator):
    """Runs a loaded sequence on the camera's pulses.

    It is started before every frame, never in advance, and verified after the readout, never during it.
    """

    @abstractmethod
    def exposing(self, exposure_ms: float) -> None:
        """Notes that the snap follows at once."""

    @abstractmethod
    def snapped(self) -> None:
        """Notes that the snap has returned."""

    @abstractmethod
    def disarm(self) -> None:
        """Makes the device ignore pulses until the next `start`."""

    @abstractmethod
    def unload(self) -> None:
        """Ends the sequence, however far it has come."""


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
