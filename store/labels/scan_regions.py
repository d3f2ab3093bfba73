"""Marked regions as the outlines that go with a scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...protocols.scan import Region
from .marks import LabelRegion


def with_normal(regions: Sequence[LabelRegion]) -> list[LabelRegion]:
    """Where none is marked as the normal one: those called `reference`, or else the one named `normal`."""
    rules = (
        [each.normal for each in regions],
        ["reference" in (each.name.casefold(), (each.class_name or "").casefold()) for each in regions],
        [each.name.casefold() == "normal" for each in regions],
    )
    marks = next(filter(any, rules), rules[0])
    return [replace(each, normal=mark) for each, mark in zip(regions, marks, strict=True)]


def outlined(regions: Sequence[LabelRegion]) -> tuple[Region, ...]:
    """Each outline runs along the edges of its pixels, and reaches holes and islands by a thread."""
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
