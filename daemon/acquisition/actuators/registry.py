"""Says which actuator drives each kind of device."""

from ..checks.light_path import LightPathCheck
from ..instrument import Instrument
from .actuator import Actuator
from .linear_stage import StageActuator
from .tunable_filter import FilterActuator
from .wheel import WheelActuator

# By the table of the rig file that lists the devices.
ACTUATORS: dict[str, type[Actuator]] = {
    "filters": FilterActuator,
    "wheels": WheelActuator,
    "stages": StageActuator,
}


def actuators_of(instrument: Instrument, light_path: LightPathCheck) -> dict[str, Actuator]:
    """Makes an actuator for each of the rig's devices that events can move."""
    kinds = {name: kind for table, kind in ACTUATORS.items() for name in getattr(instrument.rig, table)}
    return {name: kind(name, instrument, light_path) for name, kind in kinds.items()}
