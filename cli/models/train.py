"""`bandloom train` fits a model to labelled cubes, and `bandloom classify` applies it to a stored one."""

from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, note, progress_bar
from .estimators import HELP, parse_method
from .evaluate import Jobs, Scheduler
from .labelled import Background, Classes, Cubes, LabelFiles, open_study
from .regions import Regions, classify_regions, report_model


@takes_cube
def train(
    cubes: Cubes,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    labels: LabelFiles = None,
    method: Annotated[str | None, typer.Option(help=HELP)] = None,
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
            parse_method(method),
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
        "interval": header.checkpoints[-1].interval,
        **header.model_dump(
            include={"classes", "subjects", "validation", "preprocessing", "checkpoints", "stopping"}
        ),
    }
    emit(as_json, result, {"Model": out, **header.facts()})


@takes_cube
def classify(
    cube: Annotated[Path, typer.Argument(help="A scan, or another program's cube.")],
    model: Annotated[Path, typer.Option(help="A model from `bandloom train`.")],
    out: Annotated[Path | None, typer.Option(help="The map to write, as TIFF; 0 is unclassified.")] = None,
    regions: Regions = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Classify every pixel of a stored cube, or the regions of a scan."""
    from ...analysis.cubes import open_image
    from ...store.formats.maps import check_map_path, write_map
    from ...store.model import load_model

    if out:
        check_map_path(out)
    trained, opened = load_model(model), open_image(cube, **cube_options)
    if trained.header.kind == "regions":
        if out:
            raise InputError(f"{model} judges regions, and gives no map: leave out --out.")
        return classify_regions(opened, trained, regions, as_json)
    if regions or not out:
        raise InputError(f"{model} classifies pixels: give --out for its map, and no --regions.")

    from ...analysis import apply
    from ...analysis.measuring.sizes import measure_lesions

    with progress_bar("Classifying") as report:
        class_map = apply.classify(opened, trained, report)
    write_map(class_map, out)
    header, found = class_map.header, measure_lesions(opened, class_map)
    quality = class_map.quality
    assert quality
    for each in header.notes:
        note(each)
    names = {**dict(zip(header.classes, header.class_names, strict=True)), 0: "unclassified"}
    shares = {value: float((class_map.labels == value).mean()) for value in names}
    emit(
        as_json,
        {"map": str(out.absolute()), "shares": shares, "accuracy": header.accuracy}
        | {"quality": quality.model_dump(mode="json")}
        | {"interval": header.accuracy_interval, "notes": header.notes}
        | found.model_dump(mode="json"),
        {"Map": out, "Quality": quality.describe()}
        | {f"{value}: {name}": f"{shares[value]:.1%}" for value, name in names.items()}
        | found.rows(),
    )
