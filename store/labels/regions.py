"""The separate, named regions of an annotation or a label image, and their outlines for a scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ...protocols.scan import Region
from .classes import Shape, drop_void, read_marks
from .marks import LabelRegion


def read_regions(
    path: str | Path, shape: Shape = None, normal: str | None = None, classes: Mapping[int, str] | None = None
) -> list[LabelRegion]:
    """Reads each outline of an annotation, or each connected piece of a label image, as a region.

    Args:
        path: A label image, ImageJ ROIs or QuPath GeoJSON.
        shape: The cube's rows and columns.
        normal: The region, or the class, that is the scan's normal tissue, over the file's own mark.
        classes: Names for a label image's numbers.
    """
    marks = read_marks(Path(path), shape)
    drop_void([marks], classes or {})
    names = {code: name or (classes or {}).get(code, str(code)) for code, name in marks.names.items()}
    regions = marks.regions or regions_of(marks.codes, names)
    if not regions:
        raise InputError(f"{path} labels no pixel.")
    if normal is None:
        return regions
    wanted = normal.strip().casefold()
    chosen = [each.name.casefold() == wanted for each in regions]
    chosen = chosen if any(chosen) else [(each.class_name or "").casefold() == wanted for each in regions]
    if not any(chosen):
        known = ", ".join(each.name for each in regions[:12])
        raise InputError(f"{path} has no region or class '{normal}' to be the normal one; it has {known}.")
    return [replace(each, normal=is_normal) for each, is_normal in zip(regions, chosen, strict=True)]


def regions_of(values: np.ndarray, names: Mapping[int, str]) -> list[LabelRegion]:
    """Makes a region of each connected patch of each named value, from the top.

    Pixels that share a corner are connected.
    """
    from scipy import ndimage

    regions = []
    for value, name in names.items():
        patches = np.zeros(values.shape, np.int32)
        ndimage.label(values == value, np.ones((3, 3)), output=patches)
        windows = ndimage.find_objects(patches)
        regions += [
            LabelRegion(
                f"{name} {number}" if len(windows) > 1 else name, name, window, patches[window] == number
            )
            for number, window in enumerate(windows, 1)
        ]
    return regions


def with_normal(regions: Sequence[LabelRegion]) -> list[LabelRegion]:
    """Marks the normal regions, if none is: those called `reference`, or else the one named `normal`."""
    rules = (
        [each.normal for each in regions],
        ["reference" in (each.name.casefold(), (each.class_name or "").casefold()) for each in regions],
        [each.name.casefold() == "normal" for each in regions],
    )
    marks = next(filter(any, rules), rules[0])
    return [replace(each, normal=mark) for each, mark in zip(regions, marks, strict=True)]


def outlined(regions: Sequence[LabelRegion]) -> tuple[Region, ...]:
    """Traces each region's outline.

    Each outline runs along the edges of its pixels, and reaches holes and islands by a thread.
    """
    from rasterio.features import shapes

    found = []
    for region in with_normal(regions):
        polygons = shapes(region.inside.astype(np.uint8), mask=region.inside)
        first, *others = (ring for polygon, _ in polygons for ring in polygon["coordinates"])
        corners = np.array([*first, *(corner for ring in others for corner in (*ring, first[0]))])
        corners += (region.window[1].start - 0.5, region.window[0].start - 0.5)
        fields = {"name": region.name, "outline": corners.tolist(), "normal": region.normal}
        found.append(Region.parse(fields, f"Region '{region.name}'"))
    return tuple(found)
