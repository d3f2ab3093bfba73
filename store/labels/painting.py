"""Turns outlines into pixels: a pixel belongs to an outline if its centre lies inside."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from .annotations import Outline
from .marks import MAX_LABEL, MAX_PIXELS, UNDECIDED, LabelRegion, Marks

UNNAMED_CLASS = "region"
# A centre that lies exactly on an edge which two outlines share then belongs to one of them only.
NUDGE_X, NUDGE_Y = 1e-6, 1e-8


def paint(path: Path, outlines: Sequence[Outline], shape: tuple[int, int] | None) -> Marks:
    """Rasterises outlines into a label image.

    Without a `shape`, the image is just large enough for the outlines.
    """
    if not any(each.class_name for each in outlines):
        outlines = [replace(each, class_name=UNNAMED_CLASS) for each in outlines]
    bounds = [_bounds(each) for each in outlines]
    if shape is None:
        shape = max([1, *(high[1] for _, high in bounds)]), max([1, *(high[0] for _, high in bounds)])
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(
            f"{path} spans {shape[1]} x {shape[0]} pixels; labels may have at most {MAX_PIXELS:,}."
        )
    drawn = [
        (outline, region)
        for outline, name, (low, high) in zip(outlines, _distinct_names(outlines), bounds, strict=True)
        if (region := _region(path, outline, name, low, high, shape))
    ]
    if not drawn:
        raise InputError(
            f"{path} encloses no area: draw closed outlines, since points and lines mark no pixels."
        )
    regions = [region for _, region in drawn]
    # In QuPath a class that ends in a star is one to be ignored.
    classes = sorted({each.class_name for each in regions if each.class_name and each.class_name[-1] != "*"})
    spellings = {name.casefold(): name for name in classes}
    code_of = {folded: code for code, folded in enumerate(spellings, 1)}
    codes = [code_of.get((each.class_name or "").casefold(), UNDECIDED) for each in regions]
    wishes = {
        code: outline.value
        for code, (outline, _) in zip(codes, drawn, strict=True)
        if outline.value and 0 < outline.value <= MAX_LABEL
    }
    names: dict[int, str | None] = dict(enumerate(spellings.values(), 1))
    return Marks(path, _flatten(regions, codes, shape), names, wishes, regions)


def _flatten(regions: list[LabelRegion], codes: list[int], shape: tuple[int, int]) -> np.ndarray:
    """Paints regions into one plane.

    An outline inside a larger one wins. Where two classes merely overlap, neither does.
    """
    painted, cover = np.zeros((2, *shape), np.int32)
    areas = [int(region.inside.sum()) for region in regions]
    for at in sorted(range(len(regions)), key=lambda at: -areas[at]):
        region, code = regions[at], codes[at]
        if region.class_name is None:
            continue
        below, inside = painted[region.window], region.inside
        nested = cover[region.window][inside].min() > areas[at]
        below[inside] = code if nested else np.where(np.isin(below[inside], (0, code)), code, UNDECIDED)
        cover[region.window][inside] = areas[at]
    return painted


def _bounds(outline: Outline) -> tuple[list[int], list[int]]:
    corners = np.concatenate([ring for rings in outline.polygons for ring in rings])
    return [int(v) for v in np.floor(corners.min(axis=0))], [int(v) for v in np.ceil(corners.max(axis=0))]


def _region(
    path: Path, outline: Outline, name: str, low: list[int], high: list[int], shape: tuple[int, int]
) -> LabelRegion | None:
    from rasterio.features import rasterize
    from rasterio.transform import Affine

    if low[0] == high[0] or low[1] == high[1]:
        return None
    left, top, right, bottom = max(low[0], 0), max(low[1], 0), min(high[0], shape[1]), min(high[1], shape[0])
    if left >= right or top >= bottom:
        raise InputError(
            f"{path}: '{name}' lies outside the cube's {shape[1]} x {shape[0]} pixels. "
            "Draw on an image of the cube's own size, and export in pixels."
        )
    polygons = [
        {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()] for ring in rings]}
        for rings in outline.polygons
    ]
    place = Affine.translation(left + NUDGE_X, top + NUDGE_Y)
    inside = np.asarray(
        rasterize(polygons, (bottom - top, right - left), transform=place, dtype="uint8"), bool
    )
    window = slice(top, bottom), slice(left, right)
    return LabelRegion(name, outline.class_name, window, inside, outline.normal) if inside.any() else None


def _distinct_names(outlines: Sequence[Outline]) -> list[str]:
    names = [each.name or each.class_name or UNNAMED_CLASS for each in outlines]
    counts, numbers = Counter(names), Counter[str]()
    for at, name in enumerate(list(names)):
        while counts[names[at]] > (names[at] == name):
            numbers[name] += 1
            names[at] = f"{name} {numbers[name]}"
    return names
