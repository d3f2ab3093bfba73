"""Tables as people save them (CSV, TSV, workbooks), and CSV that spreadsheets open safely."""

import csv
import io
import math
import re
import statistics
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..files import new_path, read_bytes, read_text

MAX_BYTES = 256 << 20
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TOTALS = ("total", "totals", "grand total", "sum")
MISSING = ("", "na", "n/a", "nan", "#n/a", "null", "-")

_NUMBER = r"[+-]?(\d+|\d{{1,3}}({group}\d{{3}})+)?({mark}\d*)?([eE][+-]?\d+)?"
_WITH_MARK = {
    ".": re.compile(_NUMBER.format(group="[,' ]", mark=r"\.")),
    ",": re.compile(_NUMBER.format(group="[.' ]", mark=",")),
}
# Most cells: no thousands separator could have given these, so they need none of the care above.
_PLAIN = re.compile(r"-?(0\.\d+|\d{1,15}(\.\d{1,2}|\.\d{4,})?)([eE][-+]?\d{1,2})?", re.ASCII)
_TYPOGRAPHY = str.maketrans("\u2212\u2019", "-'")
# Where a spreadsheet parts cells at semicolons or tabs, a formula can also start after one of those.
_FORMULA_START = re.compile(r"(^|[;\t\n\r])(?=\s*[=+\-@])")
_GUARD = re.compile(r"(^|[;\t\n\r])'(?=\s*'?[=+\-@])")


@dataclass(frozen=True)
class Table:
    """A table of text cells under a header.

    A column is named by its heading, in any letter case, or by its position from 0.
    """

    path: Path
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    """Text without surrounding spaces; each row is as long as the header."""
    lines: tuple[int, ...]
    """Each row's line in the file, from 1."""
    separator: str = ","

    def find(self, *names: str) -> int | None:
        """The position of the first of these headings that the table has."""
        for name in names:
            found = [place for place, heading in enumerate(self.header) if _key(heading) == _key(name)]
            if len(found) > 1:
                raise InputError(f"{self.path} has {len(found)} columns headed '{name}': rename all but one.")
            if found:
                return found[0]
        return None

    def position(self, column: str | int) -> int:
        place = column if isinstance(column, int) else self.find(column)
        if place is None:
            known = ", ".join(self.header[:12]) + (", ..." if len(self.header) > 12 else "")
            raise InputError(f"{self.path} has no column '{column}'; it has {known}.")
        return place

    def column(self, column: str | int) -> list[str]:
        place = self.position(column)
        return [row[place] for row in self.rows]

    def numbers(self, column: str | int, allow_missing: bool = False) -> np.ndarray:
        """Reads a column as float64. With `allow_missing`, an empty cell or NA is NaN."""
        place = self.position(column)
        values = np.full(len(self.rows), np.nan)
        for index, (line, row) in enumerate(zip(self.lines, self.rows, strict=True)):
            where = f"line {line}, column '{self.header[place]}'"
            value = self.number(row[place], where)
            if value is not None:
                values[index] = value
            elif not (allow_missing and row[place].lower() in MISSING):
                found = f"'{row[place]}' is not a number" if row[place] else "the cell is empty"
                raise InputError(f"{self.path}, {where}: {found}.")
        return values

    def number(self, text: str, where: str = "header") -> float | None:
        """Parses any text of this table, such as a heading, by its decimal mark; None if it is no number."""
        if _PLAIN.fullmatch(text):
            return float(text)
        readings = _readings(text)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        if self._decimal_mark is None:
            raise InputError(
                f"{self.path}, {where}: '{text}' could be {readings['.']:g} or {readings[',']:g}. "
                "Save the table with decimal points and no thousands separators."
            )
        return readings[self._decimal_mark]

    @cached_property
    def _decimal_mark(self) -> str | None:
        """Cells that read only one way, such as 0,25, settle those like 1,250."""
        cells = [cell for row in (self.header, *self.rows) for cell in row]
        marks = {
            mark for mark in ".," if any(mark in cell and list(_readings(cell)) == [mark] for cell in cells)
        }
        if not marks and self.separator != ";" and not any("," in cell and _readings(cell) for cell in cells):
            return "."
        return marks.pop() if len(marks) == 1 else None


def read_table(path: str | Path, expect: Sequence[str] = ()) -> Table:
    """Reads a table from a text file or a workbook.

    Skips titles above the header, a total below the table, and empty rows and columns.

    The header is the row with most of the headings in `expect`, else the first row of full width.
    """
    path = Path(path)
    if path.suffix.lower() in WORKBOOKS:
        separator, found = ",", _sheet_rows(path, expect)
    else:
        separator, found = _text_rows(path)
    stripped = ((line, [_unguarded(cell.strip()) for cell in row]) for line, row in found)
    filled = [(line, row) for line, row in stripped if any(row)]
    if len(filled) < 2:
        raise InputError(f"{path} holds no table: it needs a header, and rows below it.")
    (_, header), *body = filled[_header_place([row for _, row in filled], expect) :]
    body = [(line, row) for line, row in body if row != header]
    if body and _key(next(filter(None, body[-1][1]))).rstrip(":") in TOTALS:
        body.pop()
    if not body:
        raise InputError(f"{path} has no rows below its header.")
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: there are {_width(row)} cells for {len(header)} headings. "
                f"Put a cell that holds '{separator}' in quotes, or add the heading."
            )
        row += [""] * (len(header) - len(row))
    used = [place for place, heading in enumerate(header) if heading or any(row[place] for _, row in body)]
    return Table(
        path,
        tuple(header[place] for place in used),
        tuple(tuple(row[place] for place in used) for _, row in body),
        tuple(line for line, _ in body),
        separator,
    )


def write_csv(
    path: str | Path, header: Sequence[Any], rows: Iterable[Sequence[Any]], overwrite: bool = False
) -> None:
    """Writes a table as CSV.

    None and NaN are empty cells. Text that a spreadsheet would run as a formula gets an apostrophe.
    """
    # Excel takes a file for UTF-8 only if it has the byte-order mark, which plain ASCII can do without.
    text = io.StringIO()
    csv.writer(text).writerows([_guarded(cell) for cell in row] for row in (header, *rows))
    with new_path(Path(path), overwrite) as draft:
        draft.write_bytes(text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig"))


def _guarded(cell: Any) -> Any:
    if isinstance(cell, str):
        return _FORMULA_START.sub(r"\1'", cell)
    return None if isinstance(cell, float | np.floating) and math.isnan(cell) else cell


def _unguarded(cell: str) -> str:
    return _GUARD.sub(r"\1", cell) if "'" in cell else cell


def _text_rows(path: Path) -> tuple[str, list[tuple[int, list[str]]]]:
    import clevercsv

    text = read_text(path, MAX_BYTES)
    # The end of a file is all table, whatever titles stand at its top.
    lines = [line for line in text[-1_000_000:].split("\n") if line.strip(" ,;\t")]
    sample = "\n".join(lines[-max(3, min(50, 20_000 // max(map(len, lines), default=1))) :])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"]) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return separator, [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from None


def _sheet_rows(path: Path, expect: Sequence[str]) -> list[tuple[int, list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    merges = path.suffix.lower() != ".ods"
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path, MAX_BYTES)))
        sheets = {
            sheet.name: _sheet_text(book.get_sheet_by_name(sheet.name, load_merged_cells=merges))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    tables = [name for name, rows in sheets.items() if sum(sum(map(bool, row)) > 1 for row in rows) > 1]
    tables = [name for name in tables if _expected_place(sheets[name], expect) is not None] or tables
    if len(tables) > 1:
        raise InputError(f"{path} has tables on sheets {', '.join(tables)}: save the right one on its own.")
    return list(enumerate(sheets[tables[0]] if tables else next(iter(sheets.values()), []), 1))


def _sheet_text(sheet: Any) -> list[list[str]]:
    """Reads a sheet's cells as text.

    A cell that is merged down over several rows, as a subject's often is, counts for each of them.
    """
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A workbook's own numbers are never in doubt, and a fourth decimal keeps their text so.
    text = repr(cell).removesuffix(".0")
    return f"{text}0" if len(set(_readings(text).values())) > 1 else text


def _expected_place(rows: list[list[str]], expect: Sequence[str]) -> int | None:
    wanted = {_key(name) for name in expect}
    counts = [len(wanted & set(map(_key, row))) for row in rows[:100]] if wanted else []
    return counts.index(max(counts)) if any(counts) else None


def _header_place(rows: list[list[str]], expect: Sequence[str]) -> int:
    if (place := _expected_place(rows, expect)) is not None:
        return place
    widths = [_width(row) for row in rows]
    usual = statistics.median_high([width for width in widths if width > 1] or widths)
    return next(place for place, width in enumerate(widths) if width >= usual)


def _width(row: list[str]) -> int:
    return next(place for place in range(len(row), 0, -1) if row[place - 1])


def _key(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", heading).replace("_", " ").casefold().split())


def _readings(text: str) -> dict[str, float]:
    """The number under each decimal mark that gives one."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    readings = {}
    for mark, pattern in _WITH_MARK.items():
        match = pattern.fullmatch(text)
        if match and (match[1] or len(match[3] or "") > 1) and not (match[2] and match[1][0] == "0"):
            value = float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, "."))
            if math.isfinite(value):
                readings[mark] = value
    return readings
