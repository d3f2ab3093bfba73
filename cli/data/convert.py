"""`bandloom info` describes a cube; `bandloom convert` writes it, or what was found in it, in any format."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...protocols.errors import InputError
from ...store.formats.registry import FORMATS, writer_for, written_formats
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar

if TYPE_CHECKING:
    from ...protocols.data.cube import FrameSource
    from ...store.labels import Labels

OUTLINES = (".geojson", ".zip", ".roi")
MAPS = (".tif", ".tiff")
OUT_HELP = (
    f"A cube as {written_formats()}; or a map (.tif), outlines (.geojson, .zip, .roi), "
    "region spectra (.csv) or a colour picture (.png)."
)


@takes_cube
def info(
    cube: Annotated[Path, typer.Argument(metavar="CUBE")],
    pixel: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Show this pixel's values as stored.")
    ] = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Describe a cube."""
    from ...analysis.cubes import open_image
    from ...store.summary import summarise

    opened = open_image(cube, **cube_options, all_bands=True)
    facts = summarise(opened.stored, _place(pixel) if pixel else None)
    wavelengths = facts["wavelengths_nm"]
    summary = {
        "Size": "{} bands, {} rows, {} columns, ".format(*facts["shape"]) + facts["dtype"],
        "Further axes": ", ".join(f"{axis} {size}" for axis in "tpz" if (size := facts["sizes"][axis]) > 1)
        or None,
        "Wavelengths": f"{min(wavelengths):g}-{max(wavelengths):g} nm"
        if wavelengths
        else "unknown (see --wavelengths)",
        "Values": "raw counts, taken with no references"
        if facts.get("raw")
        else facts["mode"] and f"{'' if facts['calibrated'] else 'raw counts, for '}{facts['mode']}",
        "Scale": None if facts["scale"] == 1 else f"{facts['scale']:g}",
        "Pixel size": facts["pixel_size_um"] and "{:g} x {:g} um".format(*facts["pixel_size_um"][::-1]),
        "Bad bands": ", ".join(map(str, facts.get("bad_bands", ()))) or None,
        "Missing bands": ", ".join(map(str, facts.get("missing_bands", ()))) or None,
        "No data": facts.get("no_data"),
        "Subject": facts.get("subject") or None,
        "Acquisitions": ", ".join(facts.get("acquisitions", ())) or None,
        "Frames": f"{facts['frames_stored']} stored, {facts['state']}" if "state" in facts else None,
        "Products": ", ".join("{name} ({acquisition})".format(**each) for each in facts["products"]) or None,
        "Ended": facts.get("reason"),
        "Note": " ".join(facts.get("remarks", ())) or None,
        "Spectrum, as stored": facts["spectrum"]
        and " ".join("-" if each is None else f"{each:g}" for each in facts["spectrum"]),
    }
    emit(as_json, facts, summary)


def _place(pixel: str) -> tuple[int, int]:
    try:
        x, y = map(int, pixel.split(","))
    except ValueError:
        raise InputError(f"--pixel takes a column and a row, such as 120,80, not '{pixel}'.") from None
    return x, y


@takes_cube
def convert(
    cube: Annotated[Path, typer.Argument(metavar="CUBE", help="A cube; for outlines, also a map or LABELS.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help=OUT_HELP)],
    reflectance: Annotated[
        bool, typer.Option("--reflectance", help="Calibrated and registered, rather than as stored.")
    ] = False,
    kept_map: Annotated[
        bool, typer.Option("--map", help="Export the map that is kept with the scan.")
    ] = False,
    product: Annotated[
        str | None, typer.Option(metavar="NAME", help="Export this product of the scan, as .tif or .zarr.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Export the map that this model makes.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Export these regions: an annotation or image.")] = None,
    by_class: Annotated[bool, typer.Option("--by-class", help="One spectrum a class, not a region.")] = False,
    anonymous: Annotated[bool, typer.Option("--anonymous", help="Leave out who, where and when.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT if it exists.")] = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Write a cube, or its map, outlines, spectra or picture, in the format that OUT's ending names."""
    from ...analysis.cubes import open_image
    from ...analysis.reports import exports
    from ...store.labels import read_labels, read_regions

    # Leaving by an exception lets the unfinished draft be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    ending, chosen = out.suffix.lower(), sum(map(bool, (kept_map, model, labels)))
    inputs = cube, model, labels, cube_options.get("white"), cube_options.get("dark")
    files = _check_out(out, overwrite, chosen, [path for path in inputs if path])
    missing: list[int] = []
    if product:
        from ...store.scan import StoredScan, results

        if chosen or reflectance:
            raise InputError("--product goes with none of --reflectance, --map, --model and --labels.")
        found = results.load_product(StoredScan(cube).path, product, cube_options.get("acquisition"))
        what = f"the product '{product}'"
        results.export_product(found, out, overwrite)
    elif ending in OUTLINES and not chosen and cube.suffix.lower() in (*MAPS, *OUTLINES, ".png", ".json"):
        what = "outlines"
        exports.export_labels(read_labels(cube), out, overwrite=overwrite)
    elif ending == ".png":
        what = "a colour picture"
        exports.export_picture(open_image(cube, **cube_options), out, overwrite)
    elif ending == ".csv":
        from ...analysis.reports.exports import whole_classes

        what, opened = "mean spectra", open_image(cube, **cube_options)
        if labels and not by_class:
            regions = read_regions(labels, opened.image.shape[1:])
        else:
            regions = whole_classes(_classes(opened, model, labels))
        exports.export_spectra(opened, regions, out, anonymous, overwrite)
    elif ending in OUTLINES or chosen:
        what, opened = "outlines" if ending in OUTLINES else "a map", open_image(cube, **cube_options)
        exports.export_labels(_classes(opened, model, labels), out, opened.image.pixel_size_um, overwrite)
    else:
        opened = open_image(cube, **cube_options, all_bands=True)
        export = exports.export_calibrated if reflectance else exports.export_raw
        with progress_bar("Reading") as report:
            missing = export(opened, out, anonymous, overwrite, report)
        stored = opened.stored.image
        what = stored.mode or ("registered values" if reflectance else "the values as stored")
        if stored.needs_references and not reflectance:
            what = f"raw counts, not {what} (--reflectance calibrates them)"
    emit(
        as_json,
        {
            "out": out.absolute(),
            "files": [file.absolute() for file in files],
            "content": what,
            "empty_frames": missing,
        },
        {
            "Written": ", ".join(map(str, files)),
            "Content": what,
            "NaN frames": ", ".join(map(str, missing)) or None,
        },
    )


def _check_out(out: Path, overwrite: bool, chosen: int, inputs: list[Path]) -> list[Path]:
    from ...store.files import check_free, check_not_read

    ending, files = out.suffix.lower(), [out]
    if any(out.name.lower().endswith(each.writes) for each in FORMATS):
        files = writer_for(out).files_written(out)
    elif ending not in (*OUTLINES, ".csv", ".png"):
        raise InputError(f"{out.name} has no ending that Bandloom writes. {OUT_HELP}")
    if chosen > 1 or (chosen and ending not in (*MAPS, *OUTLINES, ".csv")):
        raise InputError(
            "Give one of --map, --model and --labels, with an OUT that is a map, outlines or .csv."
        )
    for file in files:
        check_free(file, overwrite)
        check_not_read(file, inputs)
        if file.is_dir() and ending != ".zarr":
            raise InputError(f"{file} is a folder, and is left as it is: choose another name.")
    return files


def _classes(cube: "FrameSource", model: Path | None, labels: Path | None) -> "Labels":
    """Gives a cube's classes: from the labels, else from the model, else from the map kept with the scan."""
    from ...analysis.reports.exports import labels_of
    from ...store.labels import read_labels
    from ...store.scan import is_scan, results

    shape = cube.image.shape[1:]
    if labels:
        return read_labels(labels, shape)
    if model:
        from ...analysis.apply import classify

        with progress_bar("Classifying") as report:
            return labels_of(classify(cube, model, report), shape)
    scan = Path(cube.name)
    if not (is_scan(scan) and results.has_map(scan)):
        raise InputError(f"{cube.name} has no map kept with it: give --model or --labels.")
    class_map = results.load_map(scan)
    if (mapped := class_map.header.acquisition) != cube.image.name:
        raise InputError(f"The map of {cube.name} belongs to '{mapped}': add --acquisition {mapped}.")
    return labels_of(class_map, shape)
