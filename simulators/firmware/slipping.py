"""A stage's axis that can be made to lose steps."""

import math

from .axis import Axis


class SlippingAxis(Axis):
    slip_um = 0.0
    """Each move but homing ends this far short. Reading back shows it, as with an encoder."""

    def go(self, counter: int, steps_per_second: float, time_scale: float, ramp_seconds: float = 0) -> float:
        if self.slip_um and counter:
            way = counter - self.counter
            counter -= int(math.copysign(min(abs(way), math.ceil(self.slip_um / self.um_per_step)), way))
        return super().go(counter, steps_per_second, time_scale, ramp_seconds)
