"""Moves a motorised linear stage."""

import time

from ....protocols.errors import DeviceError
from .actuator import Actuator

POSITION_TOLERANCE_UM = 1.0
# Until a move has been timed.
MOVE_S = 0.02


class StageActuator(Actuator):
    _is_a_step = False
    """Whether the move is from one frame to the next, which is the kind that estimates need timed."""

    def start(self, target: float) -> None:
        self._move = target, time.perf_counter()
        self.target = None
        self.instrument.start_stage(self.name, target)

    def wait(self) -> None:
        self.position_um = self.instrument.finish_stage(self.name)
        self.target, started = self._move
        if self._is_a_step:
            self.instrument.move_seconds[self.name] = time.perf_counter() - started
        self._is_a_step = False

    def verify(self, target: float, following: float | None) -> None:
        # A move checks its own start and arrival.
        self._is_a_step = following not in (None, target)
        stage = self.instrument.stages[self.name]
        if not self._is_a_step and (
            not stage.is_homed() or abs(stage.position_um() - (self.position_um or 0)) > POSITION_TOLERANCE_UM
        ):
            raise DeviceError("it lost its position during an exposure: home it again.", self.name)

    def move_s(self, triggered: bool) -> float:
        stated_s = MOVE_S + self.instrument.rig.stages[self.name].settle_ms / 1000
        return self.instrument.move_seconds.get(self.name, stated_s)
