"""`bandloom unmix`, and `bandloom truth`, which makes labels by unmixing GFP from autofluorescence."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, note, progress_bar

if TYPE_CHECKING:
    import numpy as np

    from ...analysis.unmixing.consistency import Consistency
    from ...analysis.unmixing.unmix import Components
    from ...protocols.data.cube import FrameSource


@takes_cube
def unmix(
    paths: Annotated[list[Path], typer.Argument(metavar="CUBE...")],
    method: Annotated[str | None, typer.Option(help="ica (the default), pca or nmf.")] = None,
    components: Annotated[
        int | None, typer.Option(help="How many; if left out, enough for 98 % of the variance.")
    ] = None,
    spectra: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Known spectra: a table, or a cube of one substance. Repeatable."),
    ] = None,
    mixing: Annotated[
        str | None, typer.Option(help="How known spectra add up: absorbance or linear; by the cube's mode.")
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="COMPONENT", help="By name or number. Repeatable.")
    ] = None,
    rebuilt: Annotated[Path | None, typer.Option(help="Write the cube without those components.")] = None,
    region: Annotated[
        list[Path] | None,
        typer.Option(metavar="LABELS", help="Find the component that best overlaps this. One for each cube."),
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The region's class, where LABELS has several.")
    ] = None,
    full_size: Annotated[bool, typer.Option("--full-size", help="Neither smooth nor halve.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Changes the sampled pixels.")] = 0,
    out: Annotated[Path | None, typer.Option(help="A new folder for maps, spectra and a picture.")] = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Split a cube into components, or compare one tissue's component across several cubes."""
    from ...analysis.cubes import open_image
    from ...analysis.unmixing import consistency
    from ...analysis.unmixing import unmix as unmixing
    from ...store.files import check_free

    if spectra and (method or components is not None or len(paths) > 1):
        raise InputError("--spectra takes one cube, and neither --method nor --components.")
    if (region or len(paths) > 1) and len(region or ()) != len(paths):
        raise InputError(f"Give one --region for each of the {len(paths)} cubes, in the same order.")
    if bool(remove) != bool(rebuilt) or (remove and len(paths) > 1) or (mixing and not spectra):
        raise InputError("--remove goes with --rebuilt and one cube, and --mixing with --spectra.")
    for path in filter(None, (out, rebuilt)):
        check_free(path)
    cubes = [open_image(path, **cube_options) for path in paths]
    marked = zip(region or (), cubes, strict=False)
    regions = [region_mask(path, cube, positive) for path, cube in marked]
    with progress_bar("Reading") as report:
        settings: dict[str, Any] = {"halve": not (full_size or remove), "progress": report}
        if len(cubes) > 1:
            methods = [method or "ica", "ica", "pca"]
            found = consistency.compare_samples(cubes, regions, methods, components, seed=seed, **settings)
        elif spectra:
            known = _known(spectra, cubes[0], cube_options, mixing)
            found = unmixing.unmix_known(cubes[0], known, mixing=mixing, **settings)
        else:
            found = unmixing.unmix(cubes[0], method or "ica", components, seed=seed, **settings)
        if remove and rebuilt and not isinstance(found, dict):
            from ...analysis.reports.exports import export_calibrated

            export_calibrated(found.remove(cubes[0], remove), rebuilt, progress=report)
    if isinstance(found, dict):
        emit(as_json, *_report_consistency(found, cubes, out))
    else:
        emit(as_json, *_report_components(found, regions[0] if regions else None, components is None, out))


def region_mask(path: Path, cube: "FrameSource", positive: str | None) -> "np.ndarray":
    """Reads the mask of one class from a labels file.

    Taking every marked pixel would match a component to tumour and healthy tissue together.
    """
    from ...store.labels import read_labels

    labels = read_labels(path, cube.image.shape[1:])
    wanted = [
        value
        for value, name in labels.names.items()
        if positive is None or positive.strip().casefold() in (name.casefold(), str(value))
    ]
    if len(wanted) != 1:
        known = ", ".join(labels.names.values())
        raise InputError(f"{path} marks {known}: name one of them as the region, with --positive.")
    return labels.values == wanted[0]


def _known(
    paths: list[Path], cube: "FrameSource", options: CubeOptions, mixing: str | None
) -> "dict[str, np.ndarray]":
    from ...analysis.cubes import open_image
    from ...analysis.unmixing.pixels import control_spectrum, mixes_in_absorbance, table_spectra
    from ...store.tables.table import WORKBOOKS

    known = {}
    for path in paths:
        if path.suffix.lower() in (".csv", ".tsv", ".txt", *WORKBOOKS):
            more = table_spectra(path, cube)
        else:
            more = {
                path.stem: control_spectrum(
                    open_image(path, **options), cube, mixes_in_absorbance(cube, mixing)
                )
            }
        if twice := known.keys() & more.keys():
            raise InputError(f"Two known spectra are named '{twice.pop()}': rename one.")
        known |= more
    return known


def _report_components(
    found: "Components", region: "np.ndarray | None", counted_itself: bool, out: Path | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    import numpy as np

    explained = found.explained_variance
    if not found.converged:
        note("Infomax did not converge, so some components may still be mixed: ask for fewer.")
    if counted_itself and explained and explained < 0.98:
        note(f"98 % of the variance takes more than these {len(found.names)} components: see --components.")
    result = {
        "method": found.method,
        "names": found.names,
        "wavelengths_nm": found.wavelengths_nm,
        "spectra": _listed(found.spectra),
        "back_projected": _listed(found.back_projected),
        "explained_variance": explained,
        "unused_bands": found.unused_bands,
        "absorbance": found.absorbance,
        "converged": found.converged,
        "live_covariance": found.live_covariance,
        "out": out,
    }
    summary: dict[str, Any] = {}
    for name, spectrum, mask in zip(found.names, found.spectra, found.masks, strict=True):
        peak = int(np.nanargmax(np.abs(spectrum)))
        where = f"{found.wavelengths_nm[peak]:g} nm" if found.wavelengths_nm else f"band {peak}"
        summary[name] = f"peak at {where}, strong in {mask.mean():.1%} of the image"
    summary["Unmixed in"] = "absorbance" if found.absorbance else None
    summary["Variance explained"] = explained and f"{explained:.1%}"
    summary["Bands left out"] = len(found.unused_bands) or None
    if region is not None:
        best, overlaps = found.best_match(region), found.overlaps(region).tolist()
        result |= {"best_component": best, "overlaps": overlaps}
        summary["Best overlap"] = f"{found.names[best]}, Dice {overlaps[best]:.2f}"
    if out:
        from ...analysis.unmixing.report import write_components

        write_components(found, out)
    return result, summary | {"Written": out}


def _report_consistency(
    found: "dict[str, Consistency]", cubes: "Sequence[FrameSource]", out: Path | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    wavelengths = cubes[0].image.wavelengths_nm
    by_method = {
        method: {
            "mean_correlation": _listed(each.mean_correlation),
            "correlations": _listed(each.correlations),
            "coefficient_of_variation": _listed(each.variation),
            "spectra": _listed(each.spectra),
            "components": each.components,
            "overlaps": each.overlaps,
        }
        for method, each in found.items()
    }
    if out:
        from ...analysis.unmixing.report import write_consistency

        write_consistency(found, [cube.name for cube in cubes], wavelengths, out)
    spectra = next(iter(by_method.values()))["spectra"]
    summary = {
        method.upper(): f"mean correlation {each.mean_correlation:.3f}, least Dice {min(each.overlaps):.2f}"
        for method, each in found.items()
    }
    result = {"wavelengths_nm": wavelengths, "spectra": spectra, "consistency": by_method, "out": out}
    return result, summary | {"Written": out}


def _listed(values: Any) -> Any:
    """Converts an array to lists, with None for what is not finite, since JSON has no NaN."""
    import numpy as np

    return np.where(np.isfinite(values), values, np.array(None)).tolist()


@takes_cube
def truth(
    cube: Annotated[Path, typer.Argument(help="A scan with a fluorescence image, or such a cube.")],
    out: Annotated[Path, typer.Option(help="The labels to write, as TIFF: 1 normal, 2 tumour.")],
    onto: Annotated[
        str | None, typer.Option(help="The scan's image to label; the first if left out.")
    ] = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Make labels from a tumour's GFP, after unmixing autofluorescence."""
    from ...analysis.cubes import open_image
    from ...store.formats.maps import check_map_path, write_label_image

    check_map_path(out)
    opened = open_image(cube, **cube_options)
    if opened.scan and not cube_options.get("acquisition"):
        glowing = [image.name for image in opened.scan.description.images if image.mode == "fluorescence"]
        opened = open_image(cube, glowing[0]) if len(glowing) == 1 else opened

    from ...analysis.truth import CLASS_NAMES, gfp_truth

    with progress_bar("Unmixing") as report:
        labels = gfp_truth(opened, onto, report)
    facts = {"classes": list(CLASS_NAMES), "class_names": list(CLASS_NAMES.values())}
    image = opened.scan.description.image(onto) if opened.scan else opened.image
    write_label_image(labels, facts, out, pixel_size_um=image.pixel_size_um)
    names = {**CLASS_NAMES, 0: "unlabelled"}
    shares = {value: float((labels == value).mean()) for value in names}
    emit(
        as_json,
        {"labels": str(out.absolute()), "shares": shares},
        {"Labels": out, **{f"{value}: {name}": f"{shares[value]:.1%}" for value, name in names.items()}},
    )
