from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar


@takes_cube
def register(
    cube: Annotated[Path, typer.Argument(metavar="CUBE")],
    out: Annotated[
        Path | None,
        typer.Option(help="Write the calibrated, registered cube: .zarr, .hdr, .ome.tif or .mat."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(help="streaming (as live; the default), mi (mutual information) or landmarks."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="BAND", help="A number from 0, a wavelength such as 560nm, or shortest-exposure."
        ),
    ] = None,
    landmarks: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Columns point, x, y, and band, nm or acquisition.")
    ] = None,
    onto: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write --out on the pixels of this acquisition.")
    ] = None,
    fields: Annotated[
        Path | None,
        typer.Option(metavar="OUT.npy", help="Write each pixel's x, y shift: bands, rows, columns, 2."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Align the bands of a stored cube, or the images of a scan."""
    from ...analysis import registration
    from ...analysis.cubes import open_image

    with progress_bar("Registering") as report:
        result = registration.register(
            open_image(cube, **cube_options, all_bands=True),
            out,
            report,
            method=method or ("landmarks" if landmarks else "streaming"),
            reference=reference,
            landmarks=landmarks,
            onto=onto,
            fields=fields,
            overwrite=overwrite,
        )
    shifts = [(across[2] ** 2 + down[2] ** 2) ** 0.5 for across, down in result.transforms]
    images = result.acquisitions.items()
    summary = {
        "Reference band": result.reference_band,
        "Largest shift": f"{max(shifts):.2f} px",
        "Largest deformation": f"{result.deformation_px:.2f} px" if result.deformation_px else None,
        "Unusable bands": ", ".join(map(str, result.unusable_bands)) or None,
        "Interpolated bands": len(result.interpolated_bands) or None,
        "Aligned images": ", ".join(name for name, transform in images if transform) or None,
        "Images not aligned": ", ".join(name for name, transform in images if not transform) or None,
        "Written": out,
        "Fields": fields,
    }
    emit(as_json, asdict(result), summary)
