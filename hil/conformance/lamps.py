"""The checks of lamps, and of the controllers of their shutters and wheels.

None puts a lamp out: that would start its lock-out and void its references.
"""

import time
from typing import cast

from ...protocols.errors import InputError
from .light import light_between
from .report import CheckFinding, FailError, NotApplicableError, SkipError, require
from .session import Session

MOST_FLICKER = 0.02
MOST_LEAK = 0.1
LEVEL_TOLERANCE = 0.05
# Of the light in the band that the other checks use.
FAINTEST_BAND = 0.002


def burns(session: Session, name: str) -> CheckFinding:
    supply, spec = session.device(name), session.rig.lamps[name]
    was_lit = session.lamps.is_lit(name)
    if not was_lit:
        session.consent(f"ignite lamp '{name}', and leave it burning", name)
        if spec.controller:
            session.device(spec.controller)
        try:
            session.lamps.light(name)
        except InputError as lock_out:
            raise SkipError(str(lock_out)) from None
    require(supply.is_on() is not False, "It does not stay lit.")
    told = session.lamps.readings(name)
    advice = ["It has burnt over 90 % of its rated hours."] if told["worn"] else []
    if told["warm_up_left_s"]:
        advice.append("It is not known to be warm, so figures measured by its light may drift.")
    return CheckFinding(
        f"It {'burns' if was_lit else 'ignited, and stays on'}, at {told['hours']:g} hours.",
        {**supply.readings(), "hours": cast(float, told["hours"])},
        advice=advice,
    )


def shines(session: Session, name: str) -> CheckFinding:
    """Proves a shutter by its light, since a controller confirms the moves of one that is stuck."""
    light = light_between(session, list(session.rig.cameras), [name])
    dark = light.dark(light.exposure_ms)
    levels = [light.mean(light.take(lit).pixels) - dark for _ in range(3) for lit in (True, False)]
    lit, unlit = levels[::2], levels[1::2]
    require(
        max(map(abs, unlit)) < 0.02 * light.signal < min(lit) / 25,
        "Frames do not follow its shutter: it sticks or is slow, or the camera gives old frames.",
    )
    leak = (dark - light.dark(light.probe.spec.min_exposure_ms)) / light.signal
    require(
        leak < MOST_LEAK,
        f"{leak:.0%} as much light arrives with every shutter closed. Check them, and darken the room.",
    )
    flicker = 1 - min(lit) / max(lit)
    return CheckFinding(
        f"Its shutter passes and stops its light, which varies by {flicker:.1%}.",
        {"flicker": round(flicker, 4)},
        unsafe=f"That is over {MOST_FLICKER:.0%}: let it warm up." if flicker > MOST_FLICKER else None,
    )


def dims(session: Session, name: str) -> CheckFinding:
    supply = session.device(name)
    session.consent(f"dim lamp '{name}' for a moment", name)
    level = supply.readings().get("level")
    if level is None:
        try:
            supply.set_level(-1)
        except InputError:
            return CheckFinding("It is not set up for dimming, and refuses a level.")
        raise FailError("It accepts a level, but tells none: references could not be matched to it.")
    if not (supply.is_on() and 0 <= level <= 1):
        raise SkipError("It is not burning within its range of levels.")
    other = level / 2 if level > 0.3 else level + 0.3
    try:
        supply.set_level(other)
        found = supply.readings()["level"]
    finally:
        supply.set_level(level)
    require(abs(found - other) <= LEVEL_TOLERANCE, f"Set to a level of {other:g}, it reads back {found:g}.")
    return CheckFinding(f"It went to a level of {found:.2f}, and back to {level:.2f}.")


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


def bands(session: Session, name: str) -> CheckFinding:
    """Proves a wheel by its light, since many adapters only repeat the position that they were told."""
    rig, levels = session.rig, {}
    for camera, wheel in ((camera, spec.filter) for camera, spec in rig.cameras.items()):
        if not (wheel and (spec := rig.wheels.get(wheel)) and spec.controller == name):
            continue
        for position, band in spec.bands.items():
            lamps = [lamp for lamp, each in rig.lamps.items() if each.covers(band.centre_nm)]
            require(lamps, f"No lamp's range_nm covers {band.centre_nm:g} nm.")
            light = light_between(session, [camera], lamps[:1])
            session.turn_wheel(wheel, spec.positions.index(position))
            levels[position] = light.measure() / light.signal
    if not levels:
        raise NotApplicableError("No camera takes its bands from this wheel.")
    unlit = [position for position, level in levels.items() if level < FAINTEST_BAND]
    require(not unlit, f"No light passes at {', '.join(unlit)}: check that position's filter and label.")
    require(
        len(levels) < 3 or min(levels.values()) < (1 - MOST_FLICKER) * max(levels.values()),
        "Every band is equally bright, as if the wheel did not turn or were not in the light.",
    )
    return CheckFinding(f"Light passes in all {len(levels)} bands, and changes as the wheel turns.")
