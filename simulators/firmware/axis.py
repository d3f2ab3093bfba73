"""A stepper motor, its counter, and the carriage that follows it with some play."""

import math
import time
from dataclasses import dataclass

from .base import History


@dataclass(frozen=True)
class Motion:
    """A move of the motor, in steps from the home sensor, at constant speed."""

    start: float
    end: float
    origin: int
    target: int
    carriage: float
    """Where the carriage was at the start."""

    def motor(self, at: float) -> int:
        if at >= self.end:
            return self.target
        return self.origin + int((self.target - self.origin) * (at - self.start) / (self.end - self.start))


class Axis:
    """A motorised axis with backlash.

    `position_um(at)` is where the carriage truly was at a `time.perf_counter()`, from the home position.

    Reached from below, that equals the counter once homed; from above, it is `backlash_um` higher.
    So a rig's lower limit must leave room to back off: `limits_um[0] >= backlash_um`.
    """

    def __init__(self, um_per_step: float, travel_um: float, backlash_um: float, homed: bool = False) -> None:
        self.um_per_step = um_per_step
        self.travel_steps = int(travel_um / um_per_step)
        self.backlash_um = backlash_um
        self.jams = False
        """The next move stops half way."""
        self.slip_um = 0.0
        """Each move but homing ends this far short. Reading back shows it, as with an encoder."""
        self.stopped_short = False
        start = 0 if homed else self.travel_steps // 8
        self.motions = History(Motion(-math.inf, -math.inf, start, start, start))
        self._zero = start

    def position_um(self, at: float | None = None) -> float:
        return self._carriage(time.perf_counter() if at is None else at) * self.um_per_step

    @property
    def moving(self) -> bool:
        return time.perf_counter() < self.motions.latest.end

    @property
    def counter(self) -> int:
        return self.motions.latest.motor(time.perf_counter()) - self._zero

    def zero(self) -> None:
        self._zero += self.counter

    def go(self, counter: int, steps_per_second: float, time_scale: float, ramp_seconds: float = 0) -> float:
        """Starts a move to a counter value.

        Stops short at a limit switch or a jam. Gives the move's seconds, before scaling.
        """
        if self.slip_um and counter:
            way = counter - self.counter
            counter -= int(math.copysign(min(abs(way), math.ceil(self.slip_um / self.um_per_step)), way))
        now, wanted = time.perf_counter(), counter + self._zero
        origin, target = self.motions.latest.motor(now), min(max(wanted, 0), self.travel_steps)
        if self.jams and target != origin:
            self.jams, target = False, origin + int((target - origin) / 2)
        self.stopped_short = target != wanted
        cruise = abs(target - origin) / steps_per_second
        # A short move never reaches full speed.
        seconds = cruise + ramp_seconds if cruise > ramp_seconds else 2 * math.sqrt(cruise * ramp_seconds)
        self.motions.record(now, Motion(now, now + seconds * time_scale, origin, target, self._carriage(now)))
        return seconds

    def home(self, steps_per_second: float, time_scale: float) -> float:
        self._zero = 0
        return self.go(0, steps_per_second, time_scale)

    def stop(self) -> None:
        now = time.perf_counter()
        here = self.motions.latest.motor(now)
        self.motions.record(now, Motion(now, now, here, here, self._carriage(now)))

    def stall(self) -> None:
        if self.moving:
            self.stop()
            self.stopped_short = True
        else:
            self.jams = True

    def _carriage(self, at: float) -> float:
        motion = self.motions.at(at)
        motor = motion.motor(at)
        return min(max(motion.carriage, motor), motor + self.backlash_um / self.um_per_step)
