"""The options of every command that takes a CUBE.

Decorate the command with `@takes_cube`, give it the keyword-only parameter `cube_options: CubeOptions`,
and open with `open_image(path, **cube_options)`.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

CubeOptions = dict[str, Any]
"""Those that were given, under the names that `open_cube` has for them."""

OPTIONS = {
    "acquisition": (str, "NAME", "Which image of a scan; the first if left out."),
    "wavelengths": (str, "NM", "FIRST:LAST:STEP, a list or a file; or the unit of the cube's own numbers."),
    "variable": (str, "NAME", "Which MATLAB variable, or which image of a TIFF or OME-Zarr."),
    "axes": (str, "ORDER", "The array's order of bands (b), rows (y) and columns (x), such as yxb."),
    "white": (Path, "CUBE", "The white reference of another instrument's raw cube."),
    "dark": (Path, "CUBE", "Its dark reference, or 'none' if the dark is already subtracted."),
    "saturation": (float, "COUNTS", "Where that instrument's sensor clips."),
}


def takes_cube(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the flags in the place of the command's `cube_options`, but for those that it declares itself."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "cube_options"]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind | None,
                typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Reading a cube"),
            ],
        )
        for name, (kind, metavar, text) in OPTIONS.items()
        if name not in {each.name for each in own}
    ]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {flag.name: value for flag in flags if (value := arguments.pop(flag.name, None)) is not None}
        command(**arguments, cube_options=given)

    run.__dict__["__signature__"] = inspect.Signature([*own, *flags])
    run.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
    return run
