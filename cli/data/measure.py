"""`bandloom measure` gives sizes, `figure` draws them; `align` and `annotate` serve studies over time."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar
from .spectral import CubePath, Overwrite, numbers

if TYPE_CHECKING:
    from ...analysis.measuring.sizes import Classes
    from ...cubes.cube import Cube

ModelFile = Annotated[Path | None, typer.Option(help="Use the map that this model makes.")]
LabelFile = Annotated[Path | None, typer.Option(help="Use these labels, or this map's file.")]


@takes_cube
def measure(
    path: Annotated[Path, typer.Argument(metavar="CUBE|STUDY")],
    model: ModelFile = None,
    labels: LabelFile = None,
    index: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FORMULA", help="Also average this index. Repeatable.")
    ] = None,
    normal: Annotated[str | None, typer.Option(metavar="CLASS", help="No lesion; the commonest.")] = None,
    off_tissue: Annotated[
        str | None, typer.Option(metavar="CLASS", help="What surrounds the tissue.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="For a study: a new folder for its table and plots.")
    ] = None,
    ending: Annotated[str, typer.Option("--format", help="Of the plots: png, svg or pdf.")] = "png",
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Measure the lesions of a cube, or those of a study by subject and day."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring import maps, sizes, timeline
    from ...store.files import check_free
    from ...store.tables.study import is_study, read_study

    formulas = _pairs(index, "--index", "blood=A545-A650")
    if not is_study(path):
        if out:
            raise InputError("--out goes with a study. For one cube, use --json, or `bandloom figure`.")
        cube = open_image(path, **cube_options)
        indices = [maps.index(cube, text, name) for name, text in formulas.items()]
        classes = _classes(cube, model, labels)
        found = sizes.measure_lesions(cube, classes, indices, normal=normal, background=off_tissue)
        return emit(as_json, found.model_dump(mode="json"), found.rows(20) or "There is no lesion.")
    if labels or not out or ending not in ("png", "svg", "pdf"):
        raise InputError(
            "A study needs --out, has its labels in a column, and is plotted as png, svg or pdf."
        )
    check_free(out)
    study = read_study(path, labelled=False, cube_options=cube_options)
    with progress_bar("Measuring") as report:
        table = timeline.measure_study(
            study, model, formulas, normal=normal, background=off_tissue, progress=report
        )
    table.save(out, ending)
    summary = {"Table": out / "measurements.csv", "Plots": ", ".join(table.measurements)}
    emit(as_json, {"table": summary["Table"].absolute(), "rows": table.rows}, summary)


@takes_cube
def figure(
    cube: CubePath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="Ends in .png, .svg or .pdf.")],
    band: Annotated[float | None, typer.Option(metavar="NM", help="Show this band, not colour.")] = None,
    product: Annotated[str | None, typer.Option(metavar="NAME", help="Show this stored product.")] = None,
    index: Annotated[str | None, typer.Option(metavar="FORMULA", help="Show this index.")] = None,
    spectra: Annotated[bool, typer.Option("--spectra", help="Show each class's spectrum.")] = False,
    kept_map: Annotated[bool, typer.Option("--map", help="Use the map that is kept with the scan.")] = False,
    model: ModelFile = None,
    labels: LabelFile = None,
    outlines: Annotated[bool, typer.Option("--outlines", help="Outline lesions; tint nothing.")] = False,
    limits: Annotated[str | None, typer.Option(metavar="LOW:HIGH", help="The ends of the key.")] = None,
    title: Annotated[str | None, typer.Option(help="A heading.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Draw a band, product or overlay with its key and scale bar, or spectra with their spread."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring import figures, maps, sizes
    from ...analysis.reports.exports import whole_classes
    from ...store.files import check_not_read

    if sum(map(bool, (band is not None, product, index, spectra))) > 1 or (kept_map and (model or labels)):
        raise InputError(
            "Give one of --band, --product, --index and --spectra; one of --map, --model, --labels."
        )
    figures.check_figure_path(out, overwrite)
    check_not_read(out, [path for path in (cube, labels) if path])
    opened, ends = open_image(cube, **cube_options), numbers(limits, "--limits", "0:1")
    classes = _classes(opened, model, labels)
    if spectra:
        drawn = figures.spectra_figure(opened, whole_classes(sizes.class_labels(opened, classes)[0]), title)
    else:
        drawn = figures.image_figure(
            opened,
            maps.index(opened, index) if index else product or band,
            classes=None if outlines else sizes.kept_map(opened) if kept_map else classes,
            lesions=sizes.measure_lesions(opened, classes) if outlines else None,
            limits=ends,
            title=title,
        )
    figures.save_figure(drawn, out, overwrite)
    emit(as_json, {"figure": out.absolute()}, {"Figure": out})


@takes_cube
def align(
    later: Annotated[Path, typer.Argument(metavar="LATER")],
    onto: Annotated[Path, typer.Option(metavar="EARLIER", help="An earlier cube of the same subject.")],
    out: Annotated[Path, typer.Option(help="The later cube, on the earlier one's pixels.")],
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Register a later scan onto an earlier one."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring import follow_up
    from ...analysis.reports.exports import export_calibrated
    from ...store.formats.export import check_cube_path

    check_cube_path(out)
    found = follow_up.align(open_image(later, **cube_options), open_image(onto, **cube_options))
    with progress_bar("Writing") as report:
        export_calibrated(found.cube, out, progress=report)
    emit(as_json, {"out": out.absolute(), "transform": found.transform}, {"Written": out})


def annotate(
    scan: Annotated[Path, typer.Argument(metavar="SCAN")],
    note: Annotated[str | None, typer.Option(help="Text to add.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Repeatable; no value removes it.")
    ] = None,
    subject: Annotated[str | None, typer.Option(help="Correct the subject's name.")] = None,
    as_json: Json = False,
) -> None:
    """Show or add a scan's notes and fields, or correct its subject. No frame is touched."""
    from ...store.scan import layout, notes

    if note or field or subject is not None:
        notes.annotate(scan, note, _pairs(field, "--field", "weight_g=21.5"), subject)
    subject, kept = layout.read_description(scan).subject, notes.read_notes(scan)
    summary = {
        "Subject": subject or "none",
        "Earlier names": ", ".join(kept.earlier_subjects) or None,
        **{f"Field {name}": value for name, value in kept.fields.items()},
        **{f"Note {number}": text for number, text in enumerate(kept.notes, 1)},
    }
    emit(as_json, kept.model_dump(mode="json") | {"subject": subject}, summary)


def _pairs(given: list[str] | None, flag: str, example: str) -> dict[str, str]:
    parts = [each.partition("=") for each in given or ()]
    pairs = {name.strip(): value.strip() for name, equals, value in parts if equals}
    if len(pairs) < len(parts):
        raise InputError(f"Each {flag} needs a name of its own and a value, as in {example}.")
    return pairs


def _classes(cube: "Cube", model: Path | None, labels: Path | None) -> "Classes | None":
    if model and labels:
        raise InputError("Give --model or --labels, not both.")
    if not model:
        return labels
    from ...analysis.apply import classify

    with progress_bar("Classifying") as report:
        return classify(cube, model, report)
