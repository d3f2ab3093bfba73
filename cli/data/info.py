from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..output import Json, emit
from .cube_options import CubeOptions, takes_cube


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
        "Values": facts["mode"] and f"{'' if facts['calibrated'] else 'raw counts, for '}{facts['mode']}",
        "Scale": None if facts["scale"] == 1 else f"{facts['scale']:g}",
        "Pixel size": facts["pixel_size_um"] and "{:g} x {:g} um".format(*facts["pixel_size_um"][::-1]),
        "Bad bands": ", ".join(map(str, facts.get("bad_bands", ()))) or None,
        "No data": facts.get("no_data"),
        "Subject": facts.get("subject") or None,
        "Acquisitions": ", ".join(facts.get("acquisitions", ())) or None,
        "Frames": f"{facts['frames_stored']} stored, {facts['state']}" if "state" in facts else None,
        "Products": ", ".join("{name} ({acquisition})".format(**each) for each in facts["products"]) or None,
        "Ended": facts.get("reason"),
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
