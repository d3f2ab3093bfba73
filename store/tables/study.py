"""A study as a lab keeps it: a table with one row for each scan of each subject."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...protocols.data.cube import FrameSource
from ...protocols.errors import InputError

if TYPE_CHECKING:
    import numpy as np

ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
# Each column, and the other headings that it goes by.
HEADINGS = {
    "subject": ("subjects", "subject id", "patient", "patient id", "animal", "animal id"),
    "scan": ("scans", "cube"),
    "labels": ("label", "mask", "annotation"),
    "site": (),
    "repeat": (),
    "diagnosis": (),
    "acquisition": (),
    "cohort": (),
    "simulated": (),
    "renamed": (),
}
# As in "Test set", "external_validation" or "held-out", but not "train/val", "non-test" or "test-retest".
KEPT_BACK = re.compile(r"\b(valid(ation)?|test(ing)?|h[oe]ld ?out)(set|cohort)?\b|^val ?(set|cohort)?$")
TRAINED_ON = re.compile(r"\b(train|no[nt]\b|retest)")
YES, NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0", "")


@dataclass(frozen=True, eq=False)
class Entry:
    """One row. Text that the table leaves out is empty."""

    subject: str
    scan: Path | FrameSource
    labels: "Path | np.ndarray | None"
    """A file; or rows, columns of integers, 0 where unlabelled."""
    site: str = ""
    repeat: str = ""
    diagnosis: str = ""
    acquisition: str = ""
    cohort: str = ""
    simulated: bool = False
    """For a cube that does not say so itself, as a scan's rig does."""
    renamed: bool = False
    """The scan was taken under a wrong subject's name, and `subject` is the right one."""
    origin: str = ""
    """Where the row is, for messages."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The study's own, by heading."""

    @property
    def scan_name(self) -> str:
        return str(self.scan) if isinstance(self.scan, Path) else self.scan.name


@dataclass(frozen=True, eq=False)
class Study:
    """A study's entries, and how their scans and labels are read.

    Subjects, sites and cohorts that differ only in case or spaces get their first spelling.
    """

    entries: Sequence[Entry]
    name: str = "Study"
    background: int | str | None = None
    """The class of unmarked pixels."""
    classes: Mapping[int, str] | None = None
    """Names for the labels' values."""
    cube_options: Mapping[str, Any] = field(default_factory=dict)
    """Those of `open_cube`, for every scan."""

    def __post_init__(self) -> None:
        spellings: dict[tuple[str, str], str] = {}
        firsts: dict[str, Entry] = {}
        entries = []
        for number, entry in enumerate(self.entries, 1):
            words = {name: str(getattr(entry, name)) for name in ("subject", "site", "cohort")}
            entry = replace(
                entry,
                **{name: spellings.setdefault((name, name_key(word)), word) for name, word in words.items()},
                scan=Path(entry.scan).absolute() if isinstance(entry.scan, str | Path) else entry.scan,
                labels=Path(entry.labels).absolute()
                if isinstance(entry.labels, str | Path)
                else entry.labels,
                origin=entry.origin or f"{self.name}, row {number}",
            )
            if not name_key(entry.subject):
                raise InputError(f"{entry.origin}: the subject is empty. Every row needs its own.")
            if (first := firsts.setdefault(entry.subject, entry)).cohort != entry.cohort:
                raise InputError(
                    f"{entry.origin}: subject '{entry.subject}' is in cohort '{entry.cohort}' here, but in "
                    f"'{first.cohort}' earlier. All of a subject's scans belong to one cohort."
                )
            entries.append(entry)
        if not entries:
            raise InputError(f"{self.name} has no scans.")
        object.__setattr__(self, "entries", tuple(entries))

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(entry.subject for entry in self.entries))

    def validation_subjects(self, cohort: str | None = None) -> list[str]:
        """Lists a cohort's subjects; by default, those of cohorts whose names say they are for testing."""
        found = [entry.subject for entry in self.entries if _is_cohort(entry.cohort, cohort)]
        if cohort is not None and not found:
            known = ", ".join(dict.fromkeys(entry.cohort for entry in self.entries if entry.cohort))
            raise InputError(f"{self.name} has no cohort '{cohort}'; it has {known or 'none'}.")
        return list(dict.fromkeys(found))


def name_key(name: str) -> str:
    """Gives one key to spellings that differ only in case, spaces, or how a number is attached and padded."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    key = "".join(each for each in letters if not each.isspace() and unicodedata.category(each) != "Cf")
    key = re.sub(r"(?<=[^\W\d_])[-_#]?0*(?=\d)", "", key)
    return re.sub(r"^0*(\d+)([.,]0)?$", r"\1", key.removesuffix("."))


def is_study(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS


def read_study(path: str | Path, labelled: bool = True, **settings: Any) -> Study:
    """Reads a study: a table of subjects, scans and labels, as in docs/studies.md.

    Args:
        path: A .csv, .tsv or .xlsx file.
        labelled: Whether each row needs labels.
        **settings: Those of `Study`: `background`, `classes` and `cube_options`.
    """
    from .table import MISSING, read_table

    path = Path(path)
    if not is_study(path):
        raise InputError(f"{path} is not a study: that is a table, saved as .csv, .tsv or .xlsx.")
    table = read_table(path, [each for name, others in HEADINGS.items() for each in (name, *others)])
    places = {name: table.find(name, *others) for name, others in HEADINGS.items()}
    needed = ("subject", "scan", "labels") if labelled else ("subject", "scan")
    for name in needed:
        table.position(name if (place := places[name]) is None else place)
    entries = []
    for line, row in zip(table.lines, table.rows, strict=True):
        origin = f"{path}, line {line}"
        cells = {name: "" if place is None else row[place] for name, place in places.items()}
        for name in needed:
            if cells[name].lower() in MISSING:
                found = f"'{cells[name]}'" if cells[name] else "empty"
                raise InputError(
                    f"{origin}: '{name}' is {found}. Fill it in on every row, or delete the row."
                )
        scan, labels = cells.pop("scan"), cells.pop("labels")
        files = _file(path, scan, origin), None if labels.lower() in MISSING else _file(path, labels, origin)
        flags = {name: _is_yes(cells.pop(name), name, origin) for name in ("simulated", "renamed")}
        own = {name: row[at] for at, name in enumerate(table.header) if name and at not in places.values()}
        fields: dict[str, Any] = {**cells, **flags, "columns": own}
        entries.append(Entry(**fields, scan=files[0], labels=files[1], origin=origin))
    return Study(entries, path.name, **settings)


def _is_cohort(name: str, wanted: str | None) -> bool:
    if wanted is not None:
        return name_key(name) == name_key(wanted)
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", unicodedata.normalize("NFKC", name))).lower()
    return bool(KEPT_BACK.search(words)) and not TRAINED_ON.search(words)


def _is_yes(cell: str, column: str, origin: str) -> bool:
    if cell.lower() not in (*YES, *NO):
        raise InputError(f"{origin}: '{column}' is yes or no, not '{cell}'.")
    return cell.lower() in YES


def _file(table: Path, written: str, origin: str) -> Path:
    # Windows copies a path with quotation marks around it.
    path = table.absolute().parent / written.strip('"').replace("\\", "/")
    # `file.mat:name` is one variable of a file.
    if not (path.exists() or (path.parent / path.name.partition(":")[0]).is_file()):
        raise InputError(f"{origin}: '{written}' does not exist. Paths start from the table's folder.")
    return path
