"""The checks of a lamp. None puts a lamp out: that would start its lock-out and void its references."""

from typing import cast

from ...protocols.errors import InputError
from .light import Light, light_between
from .results import CheckFinding, FailError, SkipError, require
from .session import Session

MOST_FLICKER = 0.02
MOST_LEAK = 0.1
LEVEL_TOLERANCE = 0.05


def burns(session: Session, name: str) -> CheckFinding:
    supply, spec = session.device(name), session.rig.lamps[name]
    was_lit = session.lamps.is_lit(name)
    if not was_lit:
        session.consent(f"ignite lamp '{name}', and leave it burning", name)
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
    """A controller confirms the moves of a shutter that is stuck, so only light proves them."""
    light = _light(session, name)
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


def _light(session: Session, name: str) -> Light:
    return light_between(session, list(session.rig.cameras), [name])
