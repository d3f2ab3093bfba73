"""`bandloom evaluate` and `bandloom reprocess`: the commands that go through a whole study."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import BandloomError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, note, progress_bar
from .estimators import HELP, parse_methods
from .labelled import Background, Classes

if TYPE_CHECKING:
    from ...analysis.studies import Evaluation

StudyPath = Annotated[
    Path, typer.Argument(metavar="STUDY", help="A table of subjects, scans and labels: CSV, TSV or xlsx.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run a study on this Dask cluster, which you trust.")
]
Jobs = Annotated[int | None, typer.Option(help="Local processes for a study; one a core, up to 8.")]
Anonymous = Annotated[bool, typer.Option("--anonymous", help="Leave out subject identifiers.")]


@takes_cube
def evaluate(
    study: StudyPath,
    positive: Annotated[str, typer.Option(metavar="A,B", help="The classes to find: names or numbers.")],
    method: Annotated[list[str] | None, typer.Option(help=f"{HELP} Repeat it to compare.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder; STUDY-report if left out.")
    ] = None,
    background: Background = None,
    classes: Classes = None,
    folds: Annotated[int | None, typer.Option(help="If left out: one a subject up to 20, then 10.")] = None,
    validation_cohort: Annotated[
        str | None, typer.Option(help="The cohort that is only tested; else one called validation or test.")
    ] = None,
    anonymous: Anonymous = False,
    seed: Annotated[int, typer.Option(min=0, help="For folds, sampled pixels and resamples.")] = 0,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Validate methods on a study, by subject, and write a report."""
    from ...store.labels import parse_classes
    from ...store.tables.study import read_study

    names = parse_classes(classes) if classes else None
    opened = read_study(study, background=background, classes=names, cube_options=cube_options)

    from ...analysis import studies
    from ...store.files import unused_folder

    with progress_bar("Checking the study") as report:
        evaluation = studies.evaluate(
            opened,
            positive,
            parse_methods(method or ()),
            out=out or unused_folder(f"{study.stem}-report"),
            folds=folds,
            validation_cohort=validation_cohort,
            jobs=jobs,
            scheduler=scheduler,
            anonymous=anonymous,
            seed=seed,
            progress=report,
        )
    for warning in evaluation.warnings():
        note(warning)
    emit(as_json, evaluation.summary(), _summary(evaluation))


@takes_cube
def reprocess(
    study: StudyPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    model: Annotated[Path | None, typer.Option(help="Write this model's map of each scan.")] = None,
    ending: Annotated[
        str | None,
        typer.Option("--format", help="Write calibrated, registered cubes: hdr, ome.tif, zarr, mat."),
    ] = None,
    anonymous: Anonymous = False,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Classify or convert every scan of a study."""
    from ...store.tables.study import read_study

    opened = read_study(study, labelled=False, cube_options=cube_options)

    from ...analysis.studies import reprocessing

    with progress_bar("Reprocessing") as report:
        done = reprocessing.reprocess(
            opened,
            out,
            model=model,
            ending=ending,
            jobs=jobs,
            scheduler=scheduler,
            anonymous=anonymous,
            progress=report,
        )
    if done.failures:
        failed = f"{len(done.failures)} of {len(opened.entries)} scans failed; the rest are in {out}."
        raise BandloomError("\n".join([failed, *done.failures]))
    emit(
        as_json, {"table": done.table, "files": done.files}, {"Written": len(done.files), "Table": done.table}
    )


def _with_interval(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return "not defined"
    return f"{value:.3f}" if math.isnan(low) else f"{value:.3f} ({low:.3f}-{high:.3f})"


def _summary(evaluation: "Evaluation") -> dict[str, Any]:
    cohort = f", and a validation cohort of {len(evaluation.validation)}" * bool(evaluation.validation)
    rows: dict[str, Any] = {
        "Subjects": f"{sum(map(len, evaluation.folds))} in {len(evaluation.folds)} folds{cohort}",
        "Data": "simulated" if evaluation.simulated else None,
        "": "".join(f"{name:<22}" for name in ("Sensitivity", "Specificity", "AUC", "Balanced accuracy"))
        + "Unclassified",
    }
    for result in evaluation.results:
        estimates = [
            *map(result.metrics.estimate, ("sensitivity", "specificity", "auc")),
            result.metrics.balanced_accuracy,
        ]
        rows[result.title] = "".join(f"{_with_interval(*each):<22}" for each in estimates)
        rows[result.title] += f"{result.metrics.estimate('unclassified').value:.3f}"
    return rows | {"Intervals": "95 %, from the spread between subjects", "Report": evaluation.report}
