from pathlib import Path
from typing import Annotated

import typer

from ..protocols.errors import InputError
from .output import AcquisitionName, Json, emit


def info(
    cube: Annotated[Path, typer.Argument(metavar="CUBE")],
    pixel: Annotated[str | None, typer.Option(metavar="X,Y", help="Show this pixel's spectrum.")] = None,
    acquisition: AcquisitionName = None,
    as_json: Json = False,
) -> None:
    """Describe a cube."""
    from ..store.cubes import open_cube
    from ..store.summary import summarise

    facts = summarise(open_cube(cube, acquisition), _place(pixel) if pixel else None)
    wavelengths = facts["wavelengths_nm"]
    summary = {
        "Size": "{} bands, {} rows, {} columns, ".format(*facts["shape"]) + facts["dtype"],
        "Wavelengths": f"{min(wavelengths):g}-{max(wavelengths):g} nm" if wavelengths else "unknown",
        "Subject": facts.get("subject") or None,
        "Acquisitions": ", ".join(facts.get("acquisitions", ())) or None,
        "Frames": f"{facts['frames_stored']} stored, {facts['state']}" if "state" in facts else None,
        "Spectrum": facts["spectrum"]
        and " ".join("-" if each is None else f"{each:g}" for each in facts["spectrum"]),
    }
    emit(as_json, facts, summary)


def _place(pixel: str) -> tuple[int, int]:
    try:
        x, y = map(int, pixel.split(","))
    except ValueError:
        raise InputError(f"--pixel takes a column and a row, such as 120,80, not '{pixel}'.") from None
    return x, y
