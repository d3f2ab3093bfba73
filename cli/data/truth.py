"""`bandloom truth`: labels from a GFP fluorescence image."""

from pathlib import Path
from typing import Annotated

import typer

from ..output import Json, emit, progress_bar
from .cube_options import CubeOptions, takes_cube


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
    write_label_image(labels, {"classes": list(CLASS_NAMES), "class_names": list(CLASS_NAMES.values())}, out)
    names = {**CLASS_NAMES, 0: "unlabelled"}
    shares = {value: float((labels == value).mean()) for value in names}
    emit(
        as_json,
        {"labels": str(out.absolute()), "shares": shares},
        {"Labels": out, **{f"{value}: {name}": f"{shares[value]:.1%}" for value, name in names.items()}},
    )
