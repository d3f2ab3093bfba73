"""The checks of a controller of shutters and wheels. `lamps.shines` proves its shutters by their light."""

import time

from .results import CheckFinding, NotApplicableError, require
from .session import Session


def shutters(session: Session, name: str) -> CheckFinding:
    controller = session.device(name)
    require(not any(controller.shutters().values()), "A shutter is open, though connecting must close all.")
    lamps = {lamp: spec.shutter for lamp, spec in session.rig.lamps.items() if spec.controller == name}
    if not lamps:
        raise NotApplicableError("No lamp stands behind it.")
    slowest_ms = 0.0
    for lamp, shutter in lamps.items():
        session.allow_light(lamp)
        session.shutters.open(lamp)
        found = [each for each, is_open in controller.shutters().items() if is_open]
        require(found == [shutter], f"Told to open {shutter}, it reports {', '.join(found) or 'none'} open.")
        started = time.perf_counter()
        session.shutters.close()
        slowest_ms = max(slowest_ms, 1000 * (time.perf_counter() - started))
        require(not any(controller.shutters().values()), f"Shutter {shutter} does not close.")
    return CheckFinding(
        f"Each shutter opens alone, and closes within {slowest_ms:.0f} ms.",
        {"closing_ms": round(slowest_ms, 1)},
    )


def wheels(session: Session, name: str) -> CheckFinding:
    controller, visited = session.device(name), 0
    for wheel, spec in session.rig.wheels.items():
        if spec.controller != name:
            continue
        for position in (*range(len(spec.positions)), 0):
            wanted = controller.wheels() | {spec.wheel: position}
            session.turn_wheel(wheel, position)
            require(
                (found := controller.wheels()) == wanted,
                f"With '{wheel}' turned to {position}, its wheels read back {found}, not {wanted}.",
            )
        visited += len(spec.positions)
    return CheckFinding(f"All {visited} positions were reached, and read back.")
