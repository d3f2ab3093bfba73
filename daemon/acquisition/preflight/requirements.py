"""What must hold before a job may start. Each check gives sentences for the operator."""

import math
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..engine.procedures import Procedure
from ..engine.resolution import ResolvedAcquisition, lamps_of
from ..instrument import Instrument

SPARE_DISK_BYTES = 100 << 20
COOLING_TOLERANCE_C = 2.0


def device_problems(
    procedures: Sequence[Procedure], instrument: Instrument, lamps: bool = True
) -> Iterator[str]:
    events = [event for procedure in procedures for event in procedure.events]
    for lamp in lamps_of(events) if lamps else ():
        if problem := instrument.lamps.unready(lamp, warm=True):
            yield problem
    for lamp in instrument.rig.unshuttered:
        others = [other for other in lamps_of(events) if other != lamp]
        if instrument.lamps.is_lit(lamp) and others:
            yield f"Lamp '{lamp}' has no shutter, and would add to the light of '{others[0]}': put it out."
    for resolved in {procedure.resolved.camera: procedure.resolved for procedure in procedures}.values():
        if problem := cooling_problem(resolved, instrument):
            yield problem
    for stage in {name for event in events for name in event.positions_um}:
        if not instrument.stages[stage].is_homed():
            yield f"Stage '{stage}' is not homed: clear its path, then set its `home`."


def cooling_problem(resolved: ResolvedAcquisition, instrument: Instrument) -> str | None:
    """Says if the sensor is off its set point, which changes both dark current and EM gain."""
    wanted = resolved.camera_spec.temperature_c
    found = None if wanted is None else instrument.temperature_c(resolved.camera)
    if wanted is None or found is None or abs(found - wanted) <= COOLING_TOLERANCE_C:
        return None
    return f"Camera '{resolved.camera}' is at {found:g} °C, not its {wanted:g} °C: wait for its cooler."


def dose_problems(least_j_cm2: float, instrument: Instrument) -> Iterator[str]:
    limit = instrument.rig.safety.max_dose_j_cm2
    if least_j_cm2 > limit:
        yield (
            f"The dose would be {least_j_cm2:.3g} J/cm² or more, and safety.max_dose_j_cm2 is {limit:g}: "
            "take fewer frames, or shorter ones."
        )


def disk_bytes(procedures: Sequence[Procedure]) -> int:
    images = [(procedure.frame_count, procedure.image) for procedure in procedures]
    return sum(count * math.prod(each.frame_shape) * np.dtype(each.dtype).itemsize for count, each in images)


def disk_problems(procedures: Sequence[Procedure], folder: Path) -> Iterator[str]:
    needed, free = disk_bytes(procedures), shutil.disk_usage(folder).free
    if needed + SPARE_DISK_BYTES > free:
        yield (
            f"The scan needs {needed / 1e9:.2f} GB, and {folder} has {free / 1e9:.2f} GB free: "
            "make room, or scan to another disk."
        )
