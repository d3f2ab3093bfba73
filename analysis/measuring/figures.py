"""Figures for a paper: an image with its key, units, scale bar and outlines; spectra with their spread."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from ...cubes.cube import Cube, as_cube
from ...pipeline.measurement.formula import band_weights
from ...pipeline.measurement.lesions import covers
from ...protocols.data.lesions import Lesions
from ...protocols.errors import InputError
from ...protocols.products import Product
from ...store.files import check_free, new_path
from ...store.labels import LabelRegion
from ..cubes import CubeLike, frame_source
from ..reports.colour import ColourMix
from ..reports.picture import GREY, INK
from .sizes import Classes, class_labels

# Okabe and Ito's, which stay apart with any colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442", "#000000")
NO_VALUE = "#F2C9E4"
# Those that would date the file are left out.
METADATA: dict[str, dict[str, Any]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
WIDTH_IN, DPI = 5.0, 300


def image_figure(
    cube: CubeLike,
    show: float | str | Product | None = None,
    *,
    classes: Classes | None = None,
    lesions: Lesions | None = None,
    limits: Sequence[float] | None = None,
    title: str | None = None,
) -> Figure:
    """Draws an image with its key, units and scale bar. Write it with `save_figure`.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        show: A band's wavelength in nm, a product, or a stored product's name; by default the colour view.
        classes: A map or labels to lay over it; the commonest class stays clear.
        lesions: From `measure_lesions`, to be outlined and numbered.
        limits: The ends of the key; by default the 1st and 99th percentiles.
        title: A heading.
    """
    cube = as_cube(frame_source(cube))
    _, rows, columns = cube.shape
    down_um, across_um = cube.image.pixel_size_um or (1, 1)
    height = WIDTH_IN * np.clip(0.85 * rows * down_um / (columns * across_um), 0.3, 1.6) + 0.5
    figure = Figure((WIDTH_IN, height), layout="constrained")
    axes, keys = figure.add_subplot(), []
    if show is None:
        mix = ColourMix(cube.image)
        for frame in cube.frames():
            mix.add(frame)
        view = mix.view()
        axes.imshow(np.dstack([np.nan_to_num(view), np.isfinite(view[..., 0])]), interpolation="none")
        gaps = np.isnan(view).any()
        keys += [Patch(color="none", label="false colour")] * mix.false_colour
    else:
        gaps = _draw_values(axes, *_plane(cube, show), limits)
    if classes is not None:
        keys += _draw_classes(axes, cube, classes)
    for number, lesion in enumerate(lesions.lesions if lesions else (), 1):
        rim = [patheffects.withStroke(linewidth=2.2, foreground=INK)]
        axes.fill(*np.transpose(lesion.outline), fill=False, color="white", linewidth=1, path_effects=rim)
        axes.text(*lesion.centre, str(number), color="white", ha="center", va="center", path_effects=rim)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect=down_um / across_um)
    axes.set(xticks=[], yticks=[], facecolor=NO_VALUE)
    _draw_scale_bar(axes, cube)
    draw_key(figure, keys + [Patch(facecolor=NO_VALUE, edgecolor=GREY, label="no value")] * int(gaps))
    axes.set_title(title or "", parse_math=False)
    return figure


def spectra_figure(cube: CubeLike, regions: Sequence[LabelRegion], title: str | None = None) -> Figure:
    """Draws each region's mean spectrum, shaded by the standard deviation of its pixels.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        regions: From `read_regions`.
        title: A heading.
    """
    cube = as_cube(frame_source(cube))
    if not 1 <= len(regions) <= 3 * len(PALETTE):
        raise InputError(f"A figure takes 1 to {3 * len(PALETTE)} spectra, not {len(regions)}.")
    figure = Figure((WIDTH_IN, 3.6), layout="constrained")
    axes, nm, keys = figure.add_subplot(), cube.wavelengths_nm, []
    order = np.arange(len(cube)) if nm is None else np.argsort(nm)
    places, found = order if nm is None else nm[order], cube.region_spectra(regions)
    for region, mean, spread, style in zip(
        regions, found.means[:, order], found.deviations[:, order], styles(), strict=False
    ):
        axes.fill_between(places, mean - spread, mean + spread, color=style["color"], alpha=0.2, linewidth=0)
        keys += axes.plot(places, mean, label=region.name, **style)
    axes.set_xlabel("Band" if nm is None else "Wavelength (nm)")
    axes.set_ylabel(f"{_quantity(cube)}, mean \N{PLUS-MINUS SIGN} SD")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title or "", parse_math=False)
    draw_key(figure, keys)
    return figure


def check_figure_path(out: Path, overwrite: bool = False) -> None:
    if out.suffix.lower() not in METADATA:
        raise InputError(f"A figure's name ends in .png, .svg or .pdf, unlike {out.name}.")
    check_free(out, overwrite)


def save_figure(figure: Figure, out: str | Path, overwrite: bool = False) -> None:
    """Writes a `figure` to `out` as PNG, or SVG or PDF with editable text; over a file with `overwrite`."""
    check_figure_path(out := Path(out), overwrite)
    ending = out.suffix.lower()
    with new_path(out, overwrite) as draft, rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(draft, format=ending[1:], dpi=DPI, metadata=METADATA[ending])


def styles() -> "cycle[dict[str, Any]]":
    return cycle({"color": colour, "linestyle": line} for line in ("-", "--", ":") for colour in PALETTE)


def draw_key(figure: Figure, keys: Sequence[Patch | Line2D]) -> None:
    if keys:
        names = [str(each.get_label()) for each in keys]
        legend = figure.legend(keys, names, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
        for text in legend.get_texts():
            text.set_parse_math(False)


def _quantity(cube: Cube) -> str:
    return "Value" if cube.quantity == "as in the file" else cube.quantity.capitalize()


def _plane(cube: Cube, show: float | str | Product) -> tuple[np.ndarray, int, str, str]:
    """Gives the values, their reduction, the key's label and the colour map."""
    if isinstance(show, str):
        show = cube.product(show, cube.image.name)
    if not isinstance(show, Product):
        band = int(
            band_weights(("nm" if cube.image.wavelengths_nm else "band", (show,)), cube.image).argmax()
        )
        return cube.band(band), 1, f"{_quantity(cube)} at {cube.image.band_name(band)}", "gray"
    header = show.header
    if header.axes != ("y", "x") or not covers(show.values.shape, header.reduction, cube.shape[1:]):
        raise InputError(f"Product '{header.name}' is not one plane of the size of {cube.name}.")
    name = str(header.attributes.get("formula", "index")) if header.name == "index" else header.name
    return show.values, header.reduction, f"{name} ({header.unit})" if header.unit else name, "viridis"


def _draw_values(
    axes: Axes, values: np.ndarray, reduction: int, label: str, colours: str, limits: Sequence[float] | None
) -> bool:
    """Tells whether any pixel has no value."""
    known = values[np.isfinite(values)]
    if not known.size:
        raise InputError(f"{label} has no value anywhere, so there is nothing to draw.")
    if limits is not None and not -np.inf < limits[0] < limits[1] < np.inf:
        raise InputError(f"The key's limits must rise, unlike {limits[0]:g} and {limits[1]:g}.")
    low, high = np.percentile(known, (1, 99)) if limits is None else limits
    bottom, right = (size * reduction - 0.5 for size in values.shape)
    shown = axes.imshow(
        values,
        colormaps[colours],
        vmin=low,
        vmax=high,
        extent=(-0.5, right, bottom, -0.5),
        interpolation="none",
    )
    beyond = ("neither", "min", "max", "both")[int(known.min() < low) + 2 * int(known.max() > high)]
    bar = axes.figure.colorbar(shown, axes.inset_axes((1.03, 0, 0.04, 1)), extend=beyond)
    bar.set_label(label, parse_math=False)
    return known.size < values.size


def _draw_classes(axes: Axes, cube: Cube, classes: Classes) -> list[Patch]:
    from matplotlib.colors import to_rgba

    labels, is_map = class_labels(cube, classes)
    counts = {value: np.count_nonzero(labels.values == value) for value in labels.names}
    clear = max(counts, key=counts.__getitem__) if is_map or labels.values.all() else None
    colours = dict(zip((value for value in counts if value != clear), cycle(PALETTE)))
    layer, keys = np.zeros((*labels.values.shape, 4), np.float32), []
    for value, colour in (colours | ({0: INK} if is_map else {})).items():
        if (inside := labels.values == value).any():
            layer[inside] = to_rgba(colour, 0.5)
            keys.append(Patch(color=colour, alpha=0.5, label=labels.names.get(value, "unclassified")))
    axes.imshow(layer, interpolation="none")
    return keys


def _draw_scale_bar(axes: Axes, cube: Cube) -> None:
    """Draws a scale bar of the longest round length within a quarter of the width.

    It is in pixels where their size is unknown.
    """
    size_um = cube.image.pixel_size_um
    step = size_um[1] if size_um else 1
    room = cube.shape[2] * step / 4
    length = max(
        each for each in np.array([1, 2, 5]) * 10 ** np.floor(np.log10(room)) if each <= room * 1.001
    )
    metric = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} \N{MICRO SIGN}m"
    label = metric if size_um else f"{length:g} px"
    thickness: Any = cube.shape[1] / 100
    bar = AnchoredSizeBar(
        axes.transData, length / step, label, "lower right", 0.3, 0.5, 3, size_vertical=thickness
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)
