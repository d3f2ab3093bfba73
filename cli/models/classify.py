"""`bandloom classify`: the live stages, on a stored cube."""

from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..data.cube_options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar
from .regions import Regions, classify_regions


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

    with progress_bar("Classifying") as report:
        class_map = apply.classify(opened, trained, report)
    write_map(class_map, out)
    header = class_map.header
    names = {**dict(zip(header.classes, header.class_names, strict=True)), 0: "unclassified"}
    shares = {value: float((class_map.labels == value).mean()) for value in names}
    emit(
        as_json,
        {"map": str(out.absolute()), "shares": shares, "accuracy": header.accuracy},
        {"Map": out, **{f"{value}: {name}": f"{shares[value]:.1%}" for value, name in names.items()}},
    )
