"""`bandloom classify`: the live stages, on a stored cube."""

from pathlib import Path
from typing import Annotated

import typer

from .cube_options import CubeOptions, takes_cube
from .output import Json, emit, progress_bar


@takes_cube
def classify(
    cube: Annotated[Path, typer.Argument(help="A scan, or another program's cube.")],
    model: Annotated[Path, typer.Option(help="A model from `bandloom train`.")],
    out: Annotated[Path, typer.Option(help="The map to write, as TIFF; 0 is unclassified.")],
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Classify every pixel of a stored cube."""
    from ..analysis.cubes import open_image
    from ..store.maps import check_map_path, write_map
    from ..store.model import load_model

    check_map_path(out)
    trained, opened = load_model(model), open_image(cube, **cube_options)

    from ..analysis import apply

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
