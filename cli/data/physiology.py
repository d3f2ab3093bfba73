"""`bandloom physiology` and `propose-bands`: maps of tissue parameters, and the bands to take for them."""

from pathlib import Path
from typing import Annotated

import typer

from ...protocols.errors import InputError
from ..options import CubeOptions, takes_cube
from ..output import Json, emit, progress_bar

Bandwidth = Annotated[
    str | None,
    typer.Option(metavar="NM", help="The bands' full width at half maximum: one figure, or a list."),
]


@takes_cube
def physiology(
    cube: Annotated[Path, typer.Argument(help="A scan, or another program's cube of reflectance.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the maps.")],
    bandwidth: Bandwidth = None,
    as_json: Json = False,
    *,
    cube_options: CubeOptions,
) -> None:
    """Map oxygen saturation, blood, melanin, scattering and water, each with its uncertainty."""
    from ...analysis.cubes import open_image
    from ...store.files import check_folder

    check_folder(out)
    widths, opened = _widths(bandwidth), open_image(cube, **cube_options)

    from ...analysis import physiology as analysis

    with progress_bar("Reading") as report:
        found = analysis.physiology(opened, bandwidth_nm=widths, progress=report)
    paths = found.save(out)
    emit(
        as_json,
        {"maps": paths, "report": out.absolute() / "overview.png", "summary": found.summary()},
        {**found.facts(), "Maps": out, "Note": analysis.CAVEAT},
    )


def propose_bands(
    count: Annotated[int, typer.Argument(help="How many bands to take.")],
    among: Annotated[
        str, typer.Option(metavar="NM", help="What the rig can take: FIRST:LAST:STEP, or a list.")
    ] = "460:900:2",
    bandwidth: Bandwidth = None,
    plan: Annotated[Path | None, typer.Option(help="Write a plan of these bands, as .toml or .json.")] = None,
    as_json: Json = False,
) -> None:
    """Propose the few bands that give oxygen saturation best."""
    from ...analysis import physiology as analysis
    from ...store.settings import check_plan_path, write_plan

    if plan:
        check_plan_path(plan)
    found = analysis.propose_bands(count, among, bandwidth_nm=_widths(bandwidth))
    if plan:
        write_plan(found.plan, plan)
    expected = "these bands cannot tell it"
    if found.error is not None:
        expected = (
            f"{100 * found.error:.1f} points, on the {found.share:.0%} of simulated tissues with a value"
        )
    emit(
        as_json,
        {
            "bands_nm": found.bands_nm,
            "error": found.error,
            "share": found.share,
            "plan": plan and plan.absolute(),
        },
        {
            "Bands (nm)": ", ".join(f"{nm:g}" for nm in found.bands_nm),
            "Error of StO2": expected,
            "Plan": plan,
        },
    )


def _widths(text: str | None) -> float | list[float] | None:
    try:
        widths = [float(part) for part in text.split(",")] if text else None
    except ValueError:
        raise InputError(f"--bandwidth is a width in nm, or a list such as 10,10,20; not '{text}'.") from None
    return widths[0] if widths and len(widths) == 1 else widths
