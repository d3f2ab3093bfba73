"""The camera's settings, as each vendor writes them into an ENVI header, or into its comments."""

import math
import re
from pathlib import Path

from ...protocols.errors import InputError

MS_PER_UNIT = {
    "s": 1e3,
    "sec": 1e3,
    "second": 1e3,
    "ms": 1.0,
    "msec": 1.0,
    "millisecond": 1.0,
} | dict.fromkeys(("us", "usec", "microsecond", "\N{GREEK SMALL LETTER MU}s"), 1e-3)
# Specim, Headwall, imec, HySpex, Cubert, Resonon and others; the likeliest to be the exposure first.
EXPOSURE_KEYS = (
    r"tint",
    r"exposure(?:[ _]?times?)?",
    r"int(?:egration)?[ _]?times?",
    r"shutter(?:[ _]?speed)?",
)
_UNIT = "|".join(f"{unit}s?" for unit in MS_PER_UNIT)
_START = r"(?:^[ \t;#]*|[{,][ \t]*)"


def exposures_ms(header: Path, text: str, bands: int) -> list[float]:
    """Reads one exposure, or one a band. A number with no unit is taken as ms, since only ratios count."""
    text = text.casefold()
    # A Specim camera with two sensors gives each one's exposure and bands.
    by_sensor = [
        exposure
        for sensor, first, last in re.findall(r"(?m)^\s*vimg(\d)\s*=\s*\{\s*(\d{1,5})\s*,\s*(\d{1,5})", text)
        for exposure in _stated(header, text, f"tint{sensor}") * (int(last) - int(first) + 1)
    ]
    if len(by_sensor) == bands:
        return by_sensor
    found = next(filter(None, (_stated(header, text, key) for key in EXPOSURE_KEYS)), [])
    if len(found) not in (0, 1, bands):
        raise InputError(f"{header} lists {len(found)} exposures for {bands} bands.")
    return found


def camera_gain(text: str) -> float | None:
    key = r"(?:(?:analog|camera|sensor)[ _]?)?gain(?: *\(db\))?"
    found = re.search(rf"(?im)^[ \t;]*{key}[ \t]*[=: ][ \t]*(-?\d+(?:[.,]\d+)?) *(?:db)? *$", text)
    return float(found[1].replace(",", ".")) if found else None


def _stated(header: Path, text: str, key: str) -> list[float]:
    value = r"(\{[^{}]*\}|\.?\d[\d.]*(?:,\d+)?(?:e[+-]?\d+)?)"
    found = re.search(
        rf"(?m){_START}{key}[ _]*[(\[]?({_UNIT})?[)\]]?[ \t]*[=: ][ \t]*{value}[ \t]*(?:({_UNIT})\b)?(?!/)",
        text,
    )
    if not found:
        return []
    unit = found[1] or found[3] or "ms"
    words = re.findall(r"[^\s,{}]+", found[2]) if "{" in found[2] else [found[2].replace(",", ".")]
    try:
        numbers = [float(word) * (MS_PER_UNIT.get(unit) or MS_PER_UNIT[unit[:-1]]) for word in words]
    except ValueError:
        raise InputError(f"{header}: its exposure must be a number, not '{found[2][:40]}'.") from None
    return numbers if all(0 < number < math.inf for number in numbers) else []
