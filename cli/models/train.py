"""`bandloom train`: fits a model to labelled cubes."""

from pathlib import Path
from typing import Annotated

import typer

from ...analysis.methods import METHODS
from ...protocols.errors import InputError
from ..data.cube_options import CubeOptions, takes_cube
from ..output import Json, emit, note, progress_bar
from .evaluate import Jobs, Scheduler
from .labelled import Background, Classes, Cubes, LabelFiles, open_study
from .regions import report_model


@takes_cube
def train(
    cubes: Cubes,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    labels: LabelFiles = None,
    method: Annotated[str | None, typer.Option(help=f"One of {', '.join(METHODS)}.")] = None,
    bands_budget: Annotated[
        int | None,
        typer.Option(min=1, help="Use at most this many bands: those that tell most for their time."),
    ] = None,
    adaptive: Annotated[
        bool, typer.Option("--adaptive", help="Also learn when `scan --adaptive` may stop.")
    ] = False,
    plots: Annotated[
        Path | None, typer.Option(help="For mrmr-knn: a PNG of why it chose its features.")
    ] = None,
    background: Background = None,
    classes: Classes = None,
    scheduler: Scheduler = None,
    jobs: Jobs = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Fit a model to labelled cubes, choosing its steps by validation."""
    from ...store.files import check_free
    from ...store.model import save_model

    check_free(out)
    if plots:
        check_free(plots)
        if method != "mrmr-knn" or plots.suffix.lower() != ".png":
            raise InputError("--plots takes a name that ends in .png, and goes with --method mrmr-knn.")
    study = open_study(cubes, labels, background, classes, cube_options)
    if kept_back := study.validation_subjects():
        note(f"The {len(kept_back)} subjects of the validation cohort are not trained on.")

    from ...analysis.studies.evaluation import train_study

    with progress_bar("Reading scans") as report:
        model = train_study(
            study,
            method,
            bands_budget=bands_budget,
            adaptive=adaptive,
            jobs=jobs,
            scheduler=scheduler,
            progress=report,
        )
    save_model(model, out)
    if plots:
        from ...analysis.studies.plots import save_selection

        save_selection(model, plots)
    header = model.header
    if header.kind == "regions":
        return report_model(header, out, as_json)
    result = {
        "model": str(out.absolute()),
        "bands_nm": header.wavelengths_nm,
        "accuracy": header.accuracy,
        **header.model_dump(
            include={"classes", "subjects", "validation", "preprocessing", "checkpoints", "stopping"}
        ),
    }
    emit(as_json, result, {"Model": out, **header.facts()})
