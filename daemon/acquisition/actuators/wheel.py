"""Turns a filter wheel, with the light closed."""

import time

from .actuator import Actuator

# Until a move has been timed.
WHEEL_S = 0.3


class WheelActuator(Actuator):
    def start(self, target: str) -> None:
        self.target = None
        self.light_path.turn_wheel(self.name, self.instrument.rig.wheels[self.name].positions.index(target))
        self.target, self.settled_at = target, time.perf_counter() + self._settle_s

    def verify(self, target: str, following: str | None) -> None:
        """Does nothing: the light path's read-back checks the wheel, and no frame is stored without it."""

    def move_s(self, triggered: bool) -> float:
        return self.instrument.move_seconds.get(self.name, WHEEL_S) + self._settle_s

    @property
    def _settle_s(self) -> float:
        return self.instrument.rig.wheels[self.name].settle_s

    def invalidate(self) -> None:
        super().invalidate()
        self.light_path.forget_wheel(self.name)
