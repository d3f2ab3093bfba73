"""One picture of a classified cube: colour view, probability, outline and truth."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ...pipeline.runner import registered_frames
from ...protocols.data.cube import FrameSource
from ...protocols.errors import InputError
from ...protocols.frames import ClassMap
from ...store.files import new_path
from ..metrics import at_full_size
from .colour import ColourMix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From Okabe and Ito's palette, whose colours stay apart with any colour blindness.
SKY, VERMILION = "#56B4E9", "#D55E00"
PALE, GREY, INK = "#EEF1F4", "#8C8C8C", "#1B2430"
ERROR_COLOURS = {
    "not labelled": "#FFFFFF",
    "correctly negative": PALE,
    "found": SKY,
    "missed": INK,
    "false alarm": VERMILION,
    "unclassified": GREY,
}


def colour_picture(cube: FrameSource) -> Image.Image:
    """Renders a cube in colour; in false colour if it does not span the visible range."""
    mix = ColourMix(cube.image.calibrated())
    for frame in registered_frames(cube):
        mix.add(frame)
    return as_picture(mix)


def as_picture(mix: ColourMix) -> Image.Image:
    """Converts a mix to an 8-bit picture, white where a pixel is unknown, as glare is."""
    return Image.fromarray(np.rint(np.nan_to_num(mix.view(), nan=1) * 255).astype(np.uint8))


def error_kinds(truth: np.ndarray, called: np.ndarray, positive: Collection[int]) -> np.ndarray:
    """Gives each pixel's kind of error, as its place in `ERROR_COLOURS`."""
    actual, found = (np.isin(each, list(positive)) for each in (truth, called))
    return np.select([truth == 0, called == 0, actual & found, actual, found], [0, 5, 2, 3, 4], 1)


def save_overview(
    cube: FrameSource,
    class_map: ClassMap,
    truth: np.ndarray | None,
    path: Path | str,
    positive: int | None = None,
    title: str | None = None,
) -> None:
    """Writes an overview figure of a cube and its map.

    `positive` is the class to show, the highest if left out. Never replaces a file.
    """
    import scipy.ndimage
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure

    header, shape = class_map.header, cube.image.shape[1:]
    positive = header.classes[-1] if positive is None else positive
    if positive not in header.classes:
        raise InputError(f"The map has no class {positive} (it has {', '.join(map(str, header.classes))}).")
    if truth is not None and truth.shape != shape:
        raise InputError(f"Labels of {truth.shape} do not fit an image of {shape} (rows, columns).")
    position = header.classes.index(positive)
    name = header.class_names[position]
    labels = at_full_size(class_map.labels, header.reduction, shape)
    probability = at_full_size(class_map.probabilities[position], header.reduction, shape)
    view = colour_picture(cube)

    height = 5 * min(max(shape[0] / shape[1], 0.3), 1.5) + 0.9
    grid = (1, 3) if truth is None else (2, 2)
    figure = Figure(figsize=(5.2 * grid[1], height * grid[0] + 0.3), layout="constrained")
    panels = list(figure.subplots(*grid, squeeze=False).flat)
    headings = ["Colour view", f"Probability of {name}", "Outline found", "Against the truth"]
    for axes, heading in zip(panels, headings, strict=False):
        axes.set_title(heading, loc="left", color=INK, fontweight="bold", parse_math=False)
        axes.set_axis_off()
    if title:
        figure.suptitle(title, color=INK, fontsize=14, parse_math=False)

    panels[0].imshow(view)
    shown = panels[1].imshow(probability, cmap="cividis", vmin=0, vmax=1)
    panels[1].imshow(np.ma.masked_where(labels != 0, labels), cmap=ListedColormap(["white"]))
    figure.colorbar(shown, panels[1].inset_axes((0.0, -0.06, 0.55, 0.03)), orientation="horizontal")
    _legend(panels[1], {"unclassified": "white"}, right=True)

    found = labels == positive
    panels[2].imshow(view)
    # Unclassified specks, such as glare, get no outline of their own: they go with their surroundings.
    nearest = scipy.ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
    outlined = found[tuple(np.asarray(nearest))]
    if found.any() and not outlined.all() and min(shape) > 1:
        for colour, line_width in ((INK, 2.4), ("white", 1.1)):
            panels[2].contour(outlined, [0.5], colors=colour, linewidths=line_width)

    if truth is not None:
        kinds, colours = error_kinds(truth, labels, [positive]), ListedColormap(list(ERROR_COLOURS.values()))
        panels[3].imshow(kinds, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5, interpolation="nearest")
        _legend(panels[3], dict(list(ERROR_COLOURS.items())[2:]))
    with new_path(Path(path)) as draft:
        figure.savefig(draft, dpi=120, format=draft.suffix[1:] or "png")


def _legend(axes: "Axes", colours: dict[str, str], right: bool = False) -> None:
    from matplotlib.patches import Patch

    legend = axes.legend(
        [Patch(facecolor=colour, edgecolor=GREY) for colour in colours.values()],
        list(colours),
        loc="upper right" if right else "upper left",
        bbox_to_anchor=(int(right), 0),
        ncols=len(colours),
        frameon=False,
        fontsize=9,
        handlelength=1,
        columnspacing=1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
