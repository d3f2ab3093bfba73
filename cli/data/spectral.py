"""The spectral tools: `bandloom transform`, `index` and `angle`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar

if TYPE_CHECKING:
    from ...protocols.products import Product

CubePath = Annotated[Path, typer.Argument(metavar="CUBE")]
MapPath = Annotated[Path, typer.Option(help="The map to write, as .tif or .zarr.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


def numbers(text: str | None, flag: str, example: str, kind: type = float) -> list[Any] | None:
    """Reads as many numbers as the example has."""
    if text is None:
        return None
    try:
        found = [kind(each) for each in text.replace(":", ",").split(",")]
    except ValueError:
        found = []
    if len(found) != len(example.replace(":", ",").split(",")):
        raise InputError(f"{flag} takes numbers such as {example}, not '{text}'.")
    return found


@takes_cube
def transform(
    cube: CubePath,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A cube, in the format that its ending names.")],
    crop: Annotated[str | None, typer.Option(metavar="X,Y,WIDTH,HEIGHT", help="Keep this box.")] = None,
    range_nm: Annotated[str | None, typer.Option("--range", metavar="FIRST:LAST", help="In nm.")] = None,
    bin_pixels: Annotated[int, typer.Option("--bin", min=1, help="Average N x N pixels.")] = 1,
    bin_bands: Annotated[int, typer.Option(min=1, help="Average N neighbouring bands.")] = 1,
    absorbance: Annotated[bool, typer.Option("--absorbance", help="Take -log10.")] = False,
    smooth: Annotated[int | None, typer.Option(metavar="BANDS", help="Savitzky-Golay window.")] = None,
    order: Annotated[int, typer.Option(help="The degree of its polynomial.")] = 2,
    derivative: Annotated[int, typer.Option(help="1 or 2, per nm; over 7 bands unless --smooth.")] = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Crop, bin, take absorbance, and smooth or differentiate a calibrated cube, in that order."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring import transforms
    from ...analysis.reports.exports import export_calibrated

    box, span = numbers(crop, "--crop", "40,30,200,100", int), numbers(range_nm, "--range", "500:700")
    made = open_image(cube, **cube_options)
    made = transforms.crop(made, box, span) if box or span else made
    made = transforms.binned(made, bin_pixels, bin_bands) if bin_pixels * bin_bands > 1 else made
    made = transforms.absorbance(made) if absorbance else made
    if smooth is not None or derivative:
        made = transforms.smooth(made, 7 if smooth is None else smooth, order, derivative)
    with progress_bar("Reading") as report:
        missing = export_calibrated(made, out, overwrite=overwrite, progress=report)
    result = {"out": out.absolute(), "shape": made.shape, "content": made.quantity, "empty_frames": missing}
    facts = {name: made.facts()[name] for name in ("Size", "Wavelengths", "Values", "Pixel size")}
    emit(as_json, result, {"Written": out, **facts, "NaN frames": ", ".join(map(str, missing)) or None})


@takes_cube
def index(
    cube: CubePath,
    formula: Annotated[str, typer.Argument(help='Such as "(R800 - R670) / (R800 + R670)" or "A545 - A650".')],
    out: MapPath,
    overwrite: Overwrite = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Map a band ratio or index from a formula."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring import maps

    _write(maps.index(open_image(cube, **cube_options), formula), cube, out, overwrite, as_json)


@takes_cube
def angle(
    cube: CubePath,
    out: MapPath,
    pixel: Annotated[str | None, typer.Option(metavar="X,Y", help="The reference is this spot's.")] = None,
    region: Annotated[Path | None, typer.Option(metavar="LABELS", help="Or this region's mean.")] = None,
    positive: Annotated[str | None, typer.Option(metavar="CLASS", help="The region's class.")] = None,
    spectrum: Annotated[Path | None, typer.Option(help="Or a table: wavelength, then one spectrum.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Map each pixel's spectral angle to a reference spectrum, in radians."""
    from ...analysis.cubes import open_image
    from ...analysis.measuring.maps import spectral_angle
    from ...analysis.unmixing.pixels import table_spectra
    from .unmix import region_mask

    if sum(map(bool, (pixel, region, spectrum))) != 1:
        raise InputError("Give one reference: --pixel, --region or --spectrum.")
    opened = open_image(cube, **cube_options)
    if spectrum:
        reference, *others = table_spectra(spectrum, opened).values()
        if others:
            raise InputError(f"{spectrum} holds {len(others) + 1} spectra: keep only the reference.")
    elif region:
        reference = opened.mean(region_mask(region, opened, positive))
    else:
        reference = opened.spectrum(*numbers(pixel, "--pixel", "120,80", int) or ())
    _write(spectral_angle(opened, reference), cube, out, overwrite, as_json)


def _write(product: "Product", cube: Path, out: Path, overwrite: bool, as_json: bool) -> None:
    import numpy as np

    from ...store.files import check_not_read
    from ...store.scan.results import export_product

    check_not_read(out, [cube])
    if out.is_dir():
        raise InputError(f"{out} is a folder, and is left as it is: choose another name.")
    export_product(product, out, overwrite)
    known = product.values[np.isfinite(product.values)]
    median, share = float(np.median(known)) if known.size else None, known.size / product.values.size
    summary = {"Map": out, "Median": median and f"{median:.4g}", "With a value": f"{share:.1%}"}
    emit(as_json, {"map": out.absolute(), "median": median, "share": share}, summary)
