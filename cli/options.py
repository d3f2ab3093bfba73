"""Arguments that several commands share."""

import atexit
import functools
import inspect
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..protocols.errors import InputError

if TYPE_CHECKING:
    from ..protocols.commands import PlanChoice
    from ..simulators.bench import BenchConfig

Command = Callable[..., None]
BENCH = "Simulated bench"

PlanFile = Annotated[
    Path | None, typer.Argument(metavar="[PLAN]", help="A TOML or JSON plan; the rig's default if left out.")
]
Bands = Annotated[str | None, typer.Option(help="FIRST:LAST:STEP in nm, the last included, or a list.")]
Sim = Annotated[
    str | None,
    typer.Option(
        help="lctf, dual-lctf, pushbroom, widefield, wheel, led, or any rig file.",
        metavar="SIM",
        rich_help_panel=BENCH,
    ),
]
Seed = Annotated[int | None, typer.Option(help="Changes the motion and the noise.", rich_help_panel=BENCH)]
Scene = Annotated[
    Path | None,
    typer.Option(help="A real cube, in the phantom's place.", metavar="CUBE", rich_help_panel=BENCH),
]
Phantom = Annotated[int | None, typer.Option(min=0, help="Which simulated subject.", rich_help_panel=BENCH)]
Size = Annotated[str | None, typer.Option(help="The sensor, such as 348x260.", rich_help_panel=BENCH)]
TimeScale = Annotated[
    float | None, typer.Option(help="Multiplies the devices' delays; 0 removes them.", rich_help_panel=BENCH)
]


def option_group(parameter: str, annotations: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Puts the flags in the place of the keyword-only `parameter`, but for those that a command declares."""

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != parameter]
        flags = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
            if name not in {each.name for each in own}
        ]

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {flag.name: arguments.pop(flag.name, None) for flag in flags}
            given = {name: value for name, value in values.items() if value is not None}
            command(**arguments, **{parameter: given})

        run.__dict__["__signature__"] = inspect.Signature([*own, *flags])
        run.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
        return run

    return decorate


Stages = Annotated[
    list[str] | None,
    typer.Option("--stage", metavar="FILE.py:CLASS", help="Also run this stage.", rich_help_panel=BENCH),
]
CubeOptions = dict[str, Any]
"""Those that were given, under the names that `open_cube` has for them."""

CUBE_OPTIONS = {
    "acquisition": (str, "NAME", "Which image of a scan; the first if left out."),
    "wavelengths": (str, "NM", "FIRST:LAST:STEP, a list or a file; or the unit of the cube's own numbers."),
    "variable": (str, "NAME", "Which array or image, in a file that holds several."),
    "axes": (str, "ORDER", "The array's order of bands (b), rows (y) and columns (x), such as yxb."),
    "at": (str, "t=0,p=0", "Which time point (t), position (p) and focal plane (z), from 0."),
    "values": (str, "KIND", "What another program's cube holds: reflectance, or such as reflectance/10000."),
    "pixel_size": (float, "UM", "The width of its pixels on the subject; for `scan`, at today's zoom."),
    "white": (Path, "CUBE", "The white reference of another instrument's raw cube."),
    "dark": (Path, "CUBE", "Its dark reference, or 'none' if the dark is already subtracted."),
    "saturation": (float, "COUNTS", "Where that instrument's sensor clips."),
}

# The command takes the keyword-only `cube_options: CubeOptions`, and gives them to `open_image`.
takes_cube = option_group(
    "cube_options",
    {
        name: Annotated[
            kind | None,
            typer.Option(
                f"--{name.replace('_', '-')}", metavar=metavar, help=text, rich_help_panel="Reading a cube"
            ),
        ]
        for name, (kind, metavar, text) in CUBE_OPTIONS.items()
    },
)
takes_bench = option_group(
    "bench",
    {"sim": Sim, "seed": Seed, "scene": Scene, "phantom": Phantom, "size": Size, "time_scale": TimeScale},
)


def plan_choice(plan: Path | None, bands: str | None) -> "PlanChoice":
    from ..protocols.commands import PlanChoice
    from ..store.settings import read_plan

    return PlanChoice.parse({"plan": plan and read_plan(plan), "bands": bands}, "--bands")


def _readable_scene(scene: Path | None, cube_options: CubeOptions) -> Path | None:
    """Gives a path from which the bench can read the scene.

    The bench opens a scene by its path alone, so one that needs options or calibration is copied.
    """
    if scene is None:
        if cube_options:
            raise InputError(f"--{next(iter(cube_options))} says how to read --scene, which is not given.")
        return None
    from ..analysis.cubes import open_image
    from ..analysis.reports import exports

    cube = open_image(scene, **cube_options)
    is_raw = cube.stored.image.needs_references
    if cube.image.wavelengths_nm is None:
        raise InputError(f"{scene} gives no wavelengths, which a scene needs: add --wavelengths.")
    if not (cube_options or is_raw):
        return scene
    copy = Path(tempfile.mkdtemp(prefix="bandloom-scene-")) / f"{scene.stem}.img"
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    (exports.export_calibrated if is_raw else exports.export_raw)(cube, copy)
    return copy


def bench_config(
    sim: str | None = None,
    seed: int | None = None,
    scene: Path | None = None,
    phantom: int | None = None,
    size: str | None = None,
    time_scale: float | None = None,
    cube_options: CubeOptions | None = None,
) -> "BenchConfig | None":
    scene = _readable_scene(scene, cube_options or {})
    given = {
        "seed": seed,
        "scene": scene and str(scene.absolute()),
        "subject": phantom,
        "shape": size and size.lower().split("x")[::-1],
        "time_scale": time_scale,
    }
    given = {name: value for name, value in given.items() if value is not None}
    if sim is None:
        if given:
            raise InputError("--seed, --scene, --phantom, --size and --time-scale go with --sim.")
        return None
    from ..simulators.bench import BenchConfig

    return BenchConfig.parse({"rig": sim, **given}, "--sim")
