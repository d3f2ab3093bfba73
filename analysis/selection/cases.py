"""A table of one spectrum a row, read as cases to choose bands from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ...store.tables import MISSING, Table, read_table

SHORTEST_NM = 100
# R puts an X before a heading that is a number.
_BAND_HEADING = re.compile(r"x?(.*?)[ _]*(?:nm|\(nm\)|\[nm\])?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Cases:
    spectra: np.ndarray
    """Rows, bands."""
    wavelengths_nm: Sequence[float]
    positive: np.ndarray
    subjects: np.ndarray
    notes: tuple[str, ...] = ()


def read_cases(
    path: str | Path, label: str, positive: Sequence[str], group: str | None, separator: str | None = None
) -> Cases:
    """With no `group` column, rows are independent. A subject is the part of its cell before `separator`.

    That is "_" if left out and the cells name rows within subjects, as 331_02 does; "" takes whole cells.
    """
    table = read_table(path, expect=[label, group] if group else [label])
    classes = _names(table, label)
    wanted = [name.strip().casefold() for name in positive]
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
        subjects = np.array([cell.split(separator.casefold())[0] if separator else cell for cell in cells])
    bands = _band_columns(table)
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
    """Grouping by such a column would keep no subject together. Grouping too coarsely never flatters."""
    prefixes = {cell.split("_")[0] for cell in cells}
    return len(set(cells)) > 0.9 * len(cells) and 6 <= len(prefixes) < len(set(cells))


def _band_columns(table: Table) -> dict[int, float]:
    bands = {}
    for place, heading in enumerate(table.header):
        match = _BAND_HEADING.fullmatch(heading)
        if match and (wavelength := table.number(match[1])) is not None and wavelength >= SHORTEST_NM:
            bands[place] = round(wavelength, 6)
    if not bands:
        raise InputError(f"{table.path} has no band columns: head each by its wavelength in nm, such as 450.")
    ((wavelength, count),) = Counter(bands.values()).most_common(1)
    if count > 1:
        raise InputError(f"{table.path} has {count} columns for {wavelength:g} nm: keep one.")
    return bands
