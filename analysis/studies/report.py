"""Writes a study's report: one HTML file that needs nothing else, and beside it its tables and plots."""

import base64
import json
import math
from datetime import date
from pathlib import Path
from typing import Any

import jinja2

from ...store.files import new_folder
from ...store.tables.table import write_csv
from ..reports.picture import ERROR_COLOURS
from . import plots, tables
from .metrics import NAMES
from .pixels import PROBABILITY_COLOURS
from .results import Evaluation, MethodResult

PAGE = "report.html"
HEADINGS = {name: name.capitalize() for name in NAMES} | {"auc": "AUC", "f_score": "F-score"}
# With fewer subjects than this, resampling them gives intervals that are too narrow.
FEW_SUBJECTS = 10
# A subject's rate is marked when it is below this.
POOR = 0.8


def write_report(evaluation: Evaluation, folder: Path) -> Path:
    """Writes the report, and gives its page's path. The folder appears only once it is whole."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"probability_colours": PROBABILITY_COLOURS, "error_colours": ERROR_COLOURS}
    environment.filters |= {"figure": _figure, "data": _data}
    with new_folder(folder) as draft:
        files, listed = {}, tables.all_tables(evaluation)
        for name, rows in listed.items():
            header = list(dict.fromkeys(heading for row in rows for heading in row))
            write_csv(draft / f"{name}.csv", header, ([row.get(each) for each in header] for row in rows))
            files[f"{name}.csv"] = (draft / f"{name}.csv").read_bytes()
        svgs = plots.draw_all(evaluation)
        for name, picture in svgs.items():
            (draft / f"{name}.svg").write_bytes(picture)
        (draft / "summary.json").write_text(json.dumps(evaluation.summary() | {"report": PAGE}), "utf-8")
        page = environment.get_template(PAGE).render(
            evaluation=evaluation,
            title="Study" if evaluation.anonymous else evaluation.study.name,
            today=None if evaluation.anonymous else date.today().isoformat(),
            headings=HEADINGS,
            settings=tables.settings(evaluation),
            comparisons=_comparisons(evaluation),
            maps=_maps(evaluation),
            listed=listed,
            files=files,
            svgs=svgs,
            colour=plots.colour,
            few=FEW_SUBJECTS,
            poor=POOR,
        )
        (draft / PAGE).write_text(page, "utf-8")
    return folder.absolute() / PAGE


def _comparisons(evaluation: Evaluation) -> list[tuple[MethodResult, MethodResult]]:
    """Pairs each result with the first one on the same subjects."""
    firsts: dict[bool, MethodResult] = {}
    pairs = [(result, firsts.setdefault(result.cohort, result)) for result in evaluation.results]
    return [(result, first) for result, first in pairs if result is not first]


def _maps(evaluation: Evaluation) -> list[dict[str, Any]]:
    cards, seen = [], dict[str, int]()
    for entry, reading in zip(evaluation.study.entries, evaluation.readings, strict=True):
        place = seen[entry.subject] = seen.get(entry.subject, -1) + 1
        tested = ((result.method, result.tested.get(entry.subject)) for result in evaluation.results)
        maps = {method: each.maps[place] for method, each in tested if each and each.maps}
        details = [
            f"{name} {text}" for name, text in (("site", entry.site), ("repeat", entry.repeat)) if text
        ]
        if evaluation.anonymous or not details:
            details = [f"scan {place + 1}"] * (len(evaluation.entries_of(entry.subject)) > 1)
        if maps:
            name = ", ".join([evaluation.shown(entry.subject), *details])
            cards.append({"name": name, "picture": reading.picture, "maps": maps})
    return cards


def _figure(value: float | None, name: str = "", sign: str = "") -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    text = f"{value:{sign}.3f}" if name == "auc" else f"{100 * value:{sign}.1f}"
    return text.replace("-", "\N{MINUS SIGN}")


def _data(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
