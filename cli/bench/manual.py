"""Commands for what the operator does between scans."""

from pathlib import Path
from typing import Annotated

import typer

from .. import options
from ..output import AcquisitionName, Json, emit

SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def device(
    name: Annotated[str | None, typer.Argument(help="Left out, all devices are shown.")] = None,
    setting: Annotated[
        str | None, typer.Argument(help="Such as on, off, level, wavelength_nm or home.")
    ] = None,
    value: Annotated[str, typer.Argument()] = "true",
    as_json: Json = False,
) -> None:
    """Show the rig's devices, or change a setting of one."""
    from ...client import Client
    from ...protocols.errors import InputError

    with Client(timeout=300) as client:
        status = client.set_device(name, setting, _typed(value)) if name and setting else client.status()
    shown = {each: state for each, state in status.devices.items() if name in (None, each)}
    if name and not shown:
        raise InputError(f"The rig has no device '{name}'; it has {', '.join(status.devices)}.")
    summary = {
        each: ", ".join(
            [state.identity or state.kind, *(f"{key} {read}" for key, read in state.readings.items())]
        )
        for each, state in shown.items()
    }
    emit(
        as_json, {"devices": {each: state.model_dump(mode="json") for each, state in shown.items()}}, summary
    )


def snap(
    out: Annotated[Path, typer.Argument(metavar="OUT.tif")],
    plan: options.PlanFile = None,
    acquisition: AcquisitionName = None,
    wavelength: Annotated[
        float | None, typer.Option(help="In nm; the plan's first band if left out.")
    ] = None,
    exposure: Annotated[float | None, typer.Option(help="In ms; as the plan says if left out.")] = None,
    as_json: Json = False,
) -> None:
    """Take one frame, and write its raw counts as a TIFF."""
    import tifffile

    from ...client import Client
    from ...store.files import new_path

    with new_path(out) as draft, Client() as client:
        chosen = options.plan_choice(plan, None).plan
        frame = client.snap(wavelength, plan=chosen, acquisition=acquisition, exposure_ms=exposure)
        header = frame.header.model_dump(mode="json", exclude_none=True)
        # Under a name in .ome.tif, tifffile would add an id with the MAC address.
        tifffile.imwrite(draft, frame.pixels, metadata=header, ome=False)
    emit(as_json, {"image": out, **header}, f"{out}: exposed for {frame.header.exposure_ms:g} ms")


def _typed(text: str) -> bool | float | str:
    try:
        return float(text)
    except ValueError:
        return SWITCHES.get(text.lower(), text)
