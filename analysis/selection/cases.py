"""A table of one spectrum a row, read as cases to choose bands from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ...store.formats.wavelengths import SHORTEST_NM
from ...store.tables.study import name_key
from ...store.tables.table import MISSING, Table, read_table

# R puts an X before a heading that is a number.
_BAND_HEADING = re.compile(r"x?(.*?)[ _]*(?:nm|\(nm\)|\[nm\])?", re.IGNORECASE | re.DOTALL)
_LOOK_LIKE_DIGITS = str.maketrans("OoIl", "0011")


@dataclass(frozen=True)
class Cases:
    """Spectra for `select_bands`: one a row, each with whether it is positive, and its subject."""

    spectra: np.ndarray
    """Rows, bands."""
    wavelengths_nm: Sequence[float]
    positive: np.ndarray
    subjects: np.ndarray
    notes: tuple[str, ...] = ()


def read_cases(
    path: str | Path, label: str, positive: Sequence[str], group: str | None, separator: str | None = None
) -> Cases:
    """Reads a table of one spectrum a row, whose band columns are headed by their wavelength in nm.

    Args:
        path: A CSV or spreadsheet file.
        label: The column of classes.
        positive: The classes that sensitivity is about.
        group: The column of subjects; with None, rows are independent.
        separator: A subject is the part of its cell before this. Left out, it is "_" if the cells name rows
            within subjects, as 331_02 does; "" takes whole cells.
    """
    table = read_table(path, expect=[label, group] if group else [label])
    classes = [name_key(name) for name in _names(table, label)]
    wanted = [name_key(name) for name in positive]
    for name, given in zip(wanted, positive, strict=True):
        if name not in classes:
            known = ", ".join(sorted(set(table.column(label)))[:20])
            raise InputError(f"Column '{label}' of {path} has no class '{given}'; it has {known}.")
    subjects, notes = np.arange(len(classes)), ()
    if group:
        cells = _names(table, group)
        if separator is None and _names_rows(cells):
            separator = "_"
            notes = (f"'{group}' names rows, not subjects, so its part before '_' is taken as the subject.",)
        names = (cell.split(separator.casefold())[0] if separator else cell for cell in cells)
        subjects = np.array([name_key(name) for name in names])
    bands = _band_columns(table)
    _check_none_garbled(table, bands, {table.position(name) for name in (label, group) if name})
    spectra = np.column_stack([table.numbers(place) for place in bands])
    return Cases(spectra, tuple(bands.values()), np.isin(classes, wanted), subjects, notes)


def _names(table: Table, column: str) -> list[str]:
    cells = [cell.casefold() for cell in table.column(column)]
    for line, cell in zip(table.lines, cells, strict=True):
        if cell in MISSING and cell != "-":
            raise InputError(
                f"{table.path}, line {line}: '{column}' is missing. Fill it in, or remove the row."
            )
    return cells


def _names_rows(cells: list[str]) -> bool:
    """Whether a column names single rows, with the subject as a prefix.

    Grouping by such a column would keep no subject together. Grouping too coarsely never flatters.
    """
    prefixes = {cell.split("_")[0] for cell in cells}
    return len(set(cells)) > 0.9 * len(cells) and 6 <= len(prefixes) < len(set(cells))


def _band_columns(table: Table) -> dict[int, float]:
    matches = (_BAND_HEADING.fullmatch(heading) for heading in table.header)
    numbers = [table.number(match[1]) if match else None for match in matches]
    bands = {place: round(nm, 6) for place, nm in enumerate(numbers) if nm and nm >= SHORTEST_NM}
    # Headings that count up through the limit are the bands' numbers.
    if not bands or SHORTEST_NM - 1 in numbers:
        raise InputError(f"{table.path} has no band columns: head each by its wavelength in nm, such as 450.")
    ((wavelength, count),) = Counter(bands.values()).most_common(1)
    if count > 1:
        raise InputError(f"{table.path} has {count} columns for {wavelength:g} nm: keep one.")
    return bands


def _check_none_garbled(table: Table, bands: dict[int, float], named: set[int]) -> None:
    """Refuses a column among the bands whose heading is no wavelength.

    A band whose heading is mistyped would be left out of the choice without a word.
    """
    first, last = min(bands), max(bands)
    for place in set(range(max(first - 1, 0), min(last + 2, len(table.header)))) - bands.keys() - named:
        heading = table.header[place]
        as_digits = heading.translate(_LOOK_LIKE_DIGITS) if re.search(r"\d", heading) else ""
        like_a_band = first < place < last or re.match(r"\W*\d.?\d|\w\d\d\b|\d\w\w?\b", as_digits)
        if like_a_band and table.number(table.rows[0][place], f"column {place + 1}") is not None:
            raise InputError(
                f"{table.path}: column {place + 1} lies among the bands, but its heading '{heading}' is no "
                "wavelength. Head it in nm, such as 450, or delete it."
            )
