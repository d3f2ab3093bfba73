"""Measures every scan of a study, for one table and plots by subject and day."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...cubes.cube import Cube, as_cube
from ...protocols.data.lesions import Lesions
from ...protocols.data.quality import Quality
from ...protocols.errors import InputError
from ...protocols.models.model import Model
from ...store.cubes import recorded_subject
from ...store.files import new_path
from ...store.labels import Labels
from ...store.model import load_model
from ...store.tables.study import Entry, Study, name_key, read_study
from ...store.tables.table import write_csv
from ..cubes import Progress, open_image
from .maps import index
from .sizes import Classes, measure_lesions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
SIZES = ("lesions", "total_area_mm2", "area_mm2", "longest_mm", "edge_mm")


@dataclass(frozen=True)
class Timeline:
    """A study's measurements: `rows` by subject and day, which `pandas.DataFrame` takes as they are."""

    rows: list[Row]
    measurements: list[str]
    """The columns that can be plotted."""

    def plot(self, measurement: str) -> "Figure":
        """Draws a measurement against the day, with a line for each subject."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        from .figures import WIDTH_IN, draw_key, styles

        if measurement not in self.measurements:
            raise InputError(
                f"There is no measurement '{measurement}'; there are {', '.join(self.measurements)}."
            )
        lines: dict[str, list[tuple[float, float]]] = {}
        for row in self.rows:
            value = math.nan if row[measurement] is None else row[measurement]
            lines.setdefault(f"{row['subject']} {row.get('site') or ''}".strip(), []).append(
                (row["day"], value)
            )
        figure = Figure((WIDTH_IN, 3.4 + 0.07 * len(lines)), layout="constrained")
        axes, keys = figure.add_subplot(), []
        for (name, points), style in zip(lines.items(), styles(), strict=False):
            keys += axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name, **style)
        axes.set_xlabel("Day")
        axes.set_ylabel(re.sub(r"_(mm2?)$", r" (\1)", measurement).replace("mm2", "mm²"), parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        draw_key(figure, keys)
        return figure

    def save(self, folder: str | Path, ending: str = "png") -> None:
        """Makes a folder with `measurements.csv`, and a plot of each measurement as png, svg or pdf."""
        from .figures import save_figure

        with new_path(Path(folder)) as draft:
            draft.mkdir()
            write_csv(draft / "measurements.csv", list(self.rows[0]), ([*row.values()] for row in self.rows))
            for name in self.measurements:
                save_figure(self.plot(name), draft / f"{name}.{ending}")


def measure_study(
    study: Study | str | Path,
    model: Model | str | Path | None = None,
    formulas: Mapping[str, str] | None = None,
    *,
    normal: int | str | None = None,
    background: int | str | None = None,
    progress: Progress | None = None,
) -> Timeline:
    """Measures the lesions in each scan of a study, by subject and day.

    Args:
        study: A study, or its table; see docs/measuring.md for the columns `day`, `date` and `box`.
        model: Classifies each scan. Without it a row's labels are measured, or else the scan's own map.
        formulas: Indices to average over the largest lesion, by name.
        normal: The class that is no lesion; by default the commonest.
        background: The class that is no tissue.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    from ..apply import classify

    study = study if isinstance(study, Study) else read_study(study, labelled=False)
    model = load_model(model) if isinstance(model, str | Path) else model
    cubes = [_open(entry, study) for entry in study.entries]
    days, own, measured = _days(study, cubes), list[Row](), list[Row]()
    for entry, cube in zip(study.entries, cubes, strict=True):
        if progress:
            progress(len(own), len(cubes), "Measuring")
        try:
            classes: Classes | None = classify(cube, model) if model else _labels(entry)
            indices = [index(cube, text, name) for name, text in (formulas or {}).items()]
            found = measure_lesions(
                cube, classes, indices, normal=normal, background=background, box=_box(entry)
            )
        except InputError as error:
            raise InputError(f"{entry.origin}: {error}") from None
        own.append(_facts(entry, cube))
        measured.append(_measurements(found, cube))
    names = list(dict.fromkeys(name for row in measured for name in row))
    taken, columns = {"subject", "day", *names}, dict.fromkeys(name for row in own for name in row)
    rows = [
        {"subject": entry.subject, "day": day}
        | {f"{name} (study)" if name in taken else name: facts.get(name) for name in columns}
        | {name: values.get(name) for name in names}
        for entry, day, facts, values in zip(study.entries, days, own, measured, strict=True)
    ]
    order = {subject: place for place, subject in enumerate(study.subjects)}
    rows.sort(key=lambda row: (order[str(row["subject"])], row["day"]))
    plotted = (name for name in names if name in SIZES or name.startswith("mean_"))
    return Timeline(rows, [name for name in plotted if any(row[name] is not None for row in rows)])


def _open(entry: Entry, study: Study) -> Cube:
    scan, options = entry.scan, dict(study.cube_options)
    options |= {"acquisition": entry.acquisition} if entry.acquisition else {}
    cube = open_image(scan, **options) if isinstance(scan, Path) else as_cube(scan)
    recorded = recorded_subject(cube)
    if recorded and name_key(recorded) != name_key(entry.subject) and not (entry.renamed or _box(entry)):
        raise InputError(
            f"{entry.origin}: {cube.name} was taken as '{recorded}', not '{entry.subject}'. Mend the row, or "
            "correct the scan with `bandloom annotate --subject`."
        )
    return cube


def _labels(entry: Entry) -> Classes | None:
    if entry.labels is None or isinstance(entry.labels, Path):
        return entry.labels
    return Labels(entry.labels, {int(value): str(value) for value in sorted({*entry.labels.flat}) if value})


def _cell(entry: Entry, heading: str) -> str:
    return next((text for name, text in entry.columns.items() if name.strip().casefold() == heading), "")


def _box(entry: Entry) -> list[int] | None:
    text = _cell(entry, "box")
    if text and not re.fullmatch(r"\d+([,; ]+\d+){3}", text):
        raise InputError(f"{entry.origin}: a box is x, y, width and height in pixels, not '{text}'.")
    return [int(each) for each in re.findall(r"\d+", text)] or None


def _days(study: Study, cubes: list[Cube]) -> list[float]:
    """Gives each scan's day: the column `day`, or else the days since its subject's first date."""
    if any(_cell(entry, "day") for entry in study.entries):
        return [_day(entry) for entry in study.entries]
    dates = [(entry.subject, _date(entry, cube)) for entry, cube in zip(study.entries, cubes, strict=True)]
    firsts = dict(sorted(dates, reverse=True))
    return [(taken - firsts[subject]).days for subject, taken in dates]


def _day(entry: Entry) -> float:
    text = _cell(entry, "day")
    if not (found := re.fullmatch(r"(?:d|day)? ?(-?\d+(?:[.,]\d+)?)", text, re.IGNORECASE)):
        raise InputError(f"{entry.origin}: 'day' needs a number on every row, not '{text}'.")
    day = float(found[1].replace(",", "."))
    return int(day) if day.is_integer() else day


def _date(entry: Entry, cube: Cube) -> date:
    from ...store.scan.writer import NO_DATE

    if text := _cell(entry, "date"):
        try:
            return datetime.fromisoformat(text).date()
        except ValueError:
            raise InputError(f"{entry.origin}: write the date as year-month-day, not '{text}'.") from None
    if cube.scan is None or cube.scan.description.started == NO_DATE:
        raise InputError(f"{entry.origin}: {cube.name} has no date. Add a column 'day' or 'date'.")
    return cube.scan.description.started.astimezone().date()


def _facts(entry: Entry, cube: Cube) -> Row:
    """The study's own columns, and the scan's fields where those are empty."""
    from ...store.scan import notes, results

    given = {name: getattr(entry, name) for name in ("site", "repeat", "diagnosis", "cohort")} | {
        **entry.columns
    }
    facts: Row = {name: text for name, text in given.items() if text and name.strip().casefold() != "day"}
    if cube.scan:
        kept = notes.read_notes(cube.scan.path)
        verdicts = Quality.among(results.load_findings(cube.scan.path)).values()
        more = {"scan_notes": "; ".join(kept.notes), "scan_quality": ", ".join(v.verdict for v in verdicts)}
        facts |= {name: text for name, text in (kept.fields | more).items() if text and name not in facts}
    return facts | {"scan": cube.name}


def _measurements(found: Lesions, cube: Cube) -> Row:
    """Gives the largest lesion's measurements.

    Where there is none its sizes are 0, unless nothing was classified.
    """
    seen = found.normal_class is not None
    none = 0.0 if cube.image.pixel_size_um and seen else None
    row: Row = dict.fromkeys(SIZES, none) | {"lesions": len(found.lesions) if seen else None, "edge_mm": None}
    row |= {"class": None, "cut_off": None, "specks": sum(each.count for each in found.specks)}
    for largest in found.lesions[:1]:
        row |= largest.model_dump(include={"area_mm2", "longest_mm", "edge_mm", "cut_off"})
        row |= {"class": largest.class_name} | {f"mean_{name}": mean for name, mean in largest.means.items()}
        row["total_area_mm2"] = largest.area_mm2 and sum(each.area_mm2 or 0 for each in found.lesions)
    return row
