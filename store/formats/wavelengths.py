"""Wavelengths in nm, from a file's own numbers and names, or from the user."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ..files import read_text

MAX_BANDS = 100_000
# No filter passes less: a smaller number is a band's, or is in another unit.
SHORTEST_NM = 100
NM_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1.0),
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"), 1e3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e6),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e7),
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
    **dict.fromkeys(("angstrom", "å"), 0.1),
}
# Wavenumbers and frequencies: the wavelength is this over the number.
NM_TIMES_UNIT = {"wavenumber": 1e7, "cm-1": 1e7, "1/cm": 1e7, "ghz": 299_792_458.0, "mhz": 299_792_458e3}
# Names are often rounded to whole nm.
AGREEMENT_NM = 1.0
_NUMBER, _UNIT = r"(\d+(?:[.,]\d+)?)", r"(?:nm|nanomet(?:er|re)s?|[uµμ]m)"
_WITH_UNIT = re.compile(rf"{_NUMBER}[ _-]?({_UNIT})(?![a-z])", re.IGNORECASE)
_DASHES = "-_~\N{EN DASH}\N{EM DASH}"
_RANGE = re.compile(
    rf"{_NUMBER} ?{_UNIT}?[ _]?(?:[{_DASHES}]|to|\.\.)[ _]?{_WITH_UNIT.pattern}",
    re.IGNORECASE,
)
# The width in a filter's name: 525/50 nm, or 550 +/- 10 nm.
_WIDTH = re.compile(r"(?<=\d{3}) ?(?:/|±|\+/?-) ?(?:1\d\d|\d\d?)(?:\.\d+)?(?= ?nm)", re.IGNORECASE)


def is_unit(text: str) -> bool:
    return _unit(text) in NM_PER_UNIT | NM_TIMES_UNIT


def to_nm(values: Iterable[float], unit: str | None) -> tuple[float, ...] | None:
    """Converts numbers to wavelengths in nm; None where they may be something else."""
    values, unit = [float(value) for value in values], _unit(unit or "")
    if not values or not all(0 < value < math.inf for value in values):
        return None
    if unit in NM_TIMES_UNIT:
        return tuple(round(NM_TIMES_UNIT[unit] / value, 6) for value in values)
    factor = _evident_factor(values) if unit in ("", "unknown") else NM_PER_UNIT.get(unit)
    return None if factor is None else tuple(round(value * factor, 6) for value in values)


def micrometres(*sizes: tuple[float, str]) -> tuple[float, float] | None:
    """Converts a pixel's height and width, each with its unit; None if either is unknown."""
    down, across = (to_nm([size], unit) for size, unit in sizes)
    return (round(down[0] / 1000, 9), round(across[0] / 1000, 9)) if down and across else None


def from_names(names: Sequence[str]) -> tuple[float, ...] | None:
    """Reads wavelengths from band or file names.

    They count only if each has one number or range with a unit, and no two are the same.
    """
    found = _centres_of_ranges(names)
    if found is None:
        single = [_WITH_UNIT.findall(_WIDTH.sub("", name)) for name in names]
        if any(len(each) != 1 for each in single):
            return None
        found = tuple(_nm(number, unit) for ((number, unit),) in single)
    return agreed(found)


def agreed(*accounts: Sequence[float] | None) -> tuple[float, ...] | None:
    """Picks a file's first account of its wavelengths with no repeats, unless another contradicts it."""
    usable = [tuple(each) for each in accounts if each and len(set(each)) == len(each)]
    if not usable:
        # It is passed on for what it says about the images.
        return next((tuple(each) for each in accounts if each and rounds(each) > 1), None)
    if any(len(each) != len(usable[0]) for each in usable):
        return None
    return usable[0] if np.allclose(usable, usable[0], rtol=0, atol=AGREEMENT_NM) else None


def rounds(wavelengths: Sequence[float]) -> int:
    """Counts how many times a list goes through the same several wavelengths; 1 if it does not."""
    distinct = list(dict.fromkeys(wavelengths))
    count = len(wavelengths) // len(distinct)
    return count if len(distinct) > 1 and list(wavelengths) == distinct * count else 1


def _centres_of_ranges(names: Sequence[str]) -> tuple[float, ...] | None:
    found = [_RANGE.findall(name) for name in names]
    if not found or any(len(each) != 1 for each in found):
        return None
    edges = [(_nm(low, unit), _nm(high, unit)) for ((low, high, unit),) in found]
    # In `mouse450-500nm` or `012-500nm` the first number is no edge.
    is_range = all(low >= SHORTEST_NM and 0 < high - low <= high / 3 for low, high in edges)
    is_range &= len({low for low, _ in edges}) == len(edges)
    return tuple(round((low + high) / 2, 6) for low, high in edges) if is_range else None


def _nm(number: str, unit: str) -> float:
    return round(float(number.replace(",", ".")) * NM_PER_UNIT[_unit(unit)], 6)


def from_user(given: str | Path | Sequence[float]) -> tuple[float, ...]:
    """Reads numbers, FIRST:LAST:STEP, a list, or a file that lists them; in nm unless a unit follows."""
    if not isinstance(given, str | Path):
        values, unit = list(given), None
    elif Path(given).suffix.lower() in (".txt", ".csv", ".tsv", ".xlsx", ".npy"):
        values, unit = _listed_in(Path(given))
    else:
        values, unit = _typed(str(given))
    wavelengths = to_nm(values, unit) or to_nm(values, "nm")
    if not wavelengths or min(wavelengths) < SHORTEST_NM:
        raise InputError("`wavelengths=` must be 100 nm or more; name any other unit, as in 3:5:0.1um.")
    return wavelengths


def _typed(text: str) -> tuple[list[float], str | None]:
    unit = next((u for u in ("nm", "um", "µm", "cm-1") if text.lower().endswith(u)), None)
    numbers = text[: len(text) - len(unit or "")]
    try:
        if ":" not in numbers:
            return [float(word) for word in re.split(r"[,;\s]+", numbers.strip(",; \n"))], unit
        first, last, step = map(float, numbers.split(":"))
        count = math.floor((last - first) / step + 1e-6) + 1
        if 0 < count <= MAX_BANDS:
            return [first + step * index for index in range(count)], unit
    except (ValueError, ArithmeticError):
        pass
    raise InputError(
        f"`wavelengths=` takes FIRST:LAST:STEP, a list, a .txt, .csv or .npy file or a unit, not '{text}'."
    )


def _listed_in(path: Path) -> tuple[list[float], str | None]:
    from ..tables.table import read_table
    from .source import reading

    if path.suffix.lower() == ".npy":
        with reading(path, "a list of wavelengths"):
            return np.load(path, mmap_mode="r").ravel()[: MAX_BANDS + 1].astype(float).tolist(), None
    if path.suffix.lower() != ".xlsx":
        text = read_text(path, 4 << 20).strip()
        if text[:1].isdigit() and not re.search("[a-df-z]", text, re.IGNORECASE):
            # Where line ends or semicolons part the numbers, a comma is a decimal one.
            parted = re.fullmatch(r"\d+(,\d+)?([;\s]+\d+(,\d+)?)+;?", text)
            return _typed(text.replace(",", ".") if parted else text)
    table = read_table(path)
    headed = [place for place, name in enumerate(table.header) if re.search(r"wave|nm\b", name.lower())]
    if len(headed) != 1:
        raise InputError(f"{path} needs one column headed 'wavelength', or only the numbers.")
    unit = re.search(r"[(\[](.+)[)\]]", table.header[headed[0]])
    return table.numbers(headed[0]).tolist(), unit[1] if unit else None


def _unit(text: str) -> str:
    return text.strip("{} ").casefold().removesuffix("s")


def _evident_factor(values: list[float]) -> float | None:
    """Infers the factor to nm.

    Numbers without a unit count only if they span a camera's range, in nm, micrometres or metres.

    Others may be band numbers, or an infrared instrument's wavenumbers.
    """
    if values == [1, 2][: len(values)]:
        return None
    for factor in (1.0, 1e3, 1e9):
        if 180 <= min(values) * factor <= 1300 and max(values) * factor <= 2600:
            return factor
    return None
