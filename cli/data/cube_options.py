"""The options of every command that takes a CUBE.

Decorate the command with `@takes_cube`, give it the keyword-only parameter `cube_options: CubeOptions`,
and open with `open_image(path, **cube_options)`.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..options import option_group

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

takes_cube = option_group(
    "cube_options",
    {
        name: Annotated[
            kind | None,
            typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Reading a cube"),
        ]
        for name, (kind, metavar, text) in OPTIONS.items()
    },
)
