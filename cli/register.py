from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .output import AcquisitionName, Json, emit, progress_bar


def register(
    cube: Annotated[Path, typer.Argument(metavar="CUBE")],
    out: Annotated[Path | None, typer.Option(help="Write the calibrated, registered cube here.")] = None,
    acquisition: AcquisitionName = None,
    as_json: Json = False,
) -> None:
    """Align the bands of a stored cube, as a live scan's are."""
    from ..analysis import registration
    from ..store.cubes import open_cube

    with progress_bar("Registering") as report:
        result = registration.register(open_cube(cube, acquisition), out, report)
    shifts = [(across[2] ** 2 + down[2] ** 2) ** 0.5 for across, down in result.transforms]
    summary = {
        "Reference band": result.reference_band,
        "Largest shift": f"{max(shifts):.2f} px",
        "Unusable bands": ", ".join(map(str, result.unusable_bands)) or None,
        "Written": out,
    }
    emit(as_json, asdict(result), summary)
