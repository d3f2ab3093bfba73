from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, note, progress_bar
from .labelled import Background, Classes, Cubes, LabelFiles, open_study


def select_bands(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="One spectrum a row.")],
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of classes.")],
    positive: Annotated[str, typer.Option(metavar="A,B", help="The classes to find.")],
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of subjects.")] = None,
    group_separator: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="The subject is the part before this, such as _; '' for all of it."
        ),
    ] = None,
    independent_rows: Annotated[
        bool, typer.Option("--independent-rows", help="Each row is from another subject.")
    ] = False,
    max_bands: Annotated[int, typer.Option(help="The most bands to choose.")] = 9,
    method: Annotated[
        str | None, typer.Option(help="voting or mahalanobis; by the table's size if left out.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Changes the folds and SMOTE sets.")] = 0,
    plan: Annotated[Path | None, typer.Option("--plan", "--out", help="Write a plan of the bands.")] = None,
    curve: Annotated[
        Path | None, typer.Option(help="Plot the figures against the number of bands: PNG, SVG or PDF.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Choose the few bands that tell classes apart, and estimate how well on unseen subjects."""
    if bool(group) == independent_rows or (group_separator and not group):
        raise InputError("Give either --group COLUMN, which names each row's subject, or --independent-rows.")
    from ...analysis.selection import select
    from ...analysis.selection.cases import read_cases
    from ...store.settings import check_plan_path

    if plan:
        check_plan_path(plan)
    if curve:
        select.check_curve_path(curve)
    cases = read_cases(table, label, positive.split(","), group, group_separator)
    with progress_bar("Validating") as report:
        found = select.select_bands(cases, max_bands, method, seed, report, curve=bool(curve))
    for text in found.notes:
        note(text)
    if plan:
        select.write_plan(found, plan)
    if curve:
        select.write_curve(found, curve)
    summary = {
        "Bands (nm)": ", ".join(f"{band:g}" for band in found.bands_nm),
        "Share of folds": ", ".join(f"{share:.0%}" for share in found.stability),
        **{
            "AUC"
            if name == "auc"
            else name.title(): f"{getattr(found, name):.3f} (95 %: {low:.3f}-{high:.3f})"
            for name, (low, high) in found.intervals.items()
        },
        "Validated on": f"{found.cases} rows of {found.subjects} subjects, in {found.folds} nested folds",
        "Method": found.method,
        "Plan": plan,
        "Curve": curve,
    }
    emit(as_json, asdict(found) | {"plan": plan}, summary)


@takes_cube
def region_spectra(
    cubes: Cubes,
    out: Annotated[Path, typer.Option(help="The CSV table to write.")],
    labels: LabelFiles = None,
    background: Background = None,
    classes: Classes = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Write each labelled class's mean spectrum, as a table for select-bands."""
    from ...analysis.studies.reprocessing import class_spectra
    from ...store.files import check_free
    from ...store.tables.table import write_csv

    check_free(out)
    study = open_study(cubes, labels, background, classes, cube_options)
    with progress_bar("Reading") as report:
        header, rows = class_spectra(study, report)
    write_csv(out, header, rows)
    emit(as_json, {"table": out, "rows": len(rows)}, f"Wrote {len(rows)} spectra to {out}.")
