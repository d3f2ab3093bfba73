"""Outlines as ImageJ and QuPath save them. In both, the top left corner of the first pixel is 0, 0."""

import json
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..files import read_bytes, read_text
from ..formats.source import reading

IMAGEJ = (".roi", ".zip")
GEOJSON = (".geojson", ".json")
MAX_BYTES = 128 << 20
# ImageJ names a new ROI after its place, as in 0001-0158-0117.
AUTOMATIC_NAME = re.compile(r"(\d{3,}-)+\d{3,}(-\d+)?")


@dataclass(frozen=True)
class Outline:
    name: str
    class_name: str | None
    polygons: list[list[np.ndarray]]
    """Each is rings of x, y. A point within an odd number of a polygon's rings is inside it."""
    value: int | None = None
    normal: bool = False


def read_outlines(path: Path) -> list[Outline]:
    """Reads a file's closed outlines; points and lines are left out."""
    kind, read = ("ImageJ ROIs", _imagej) if path.suffix.lower() in IMAGEJ else ("GeoJSON", _geojson)
    with reading(path, kind):
        outlines = read(path)
    if not all(np.isfinite(ring).all() for each in outlines for rings in each.polygons for ring in rings):
        raise InputError(f"{path} has a corner that is not a number.")
    # Systems differ in how they store an accent, which must not make two classes of one.
    return [
        replace(each, class_name=each.class_name and unicodedata.normalize("NFC", each.class_name))
        for each in outlines
        if each.polygons
    ]


def _geojson(path: Path) -> list[Outline]:
    content = json.loads(read_text(path, MAX_BYTES))
    features = content if isinstance(content, list) else content.get("features", [content])
    if any("type" not in feature for feature in features):
        raise InputError(f"{path} is JSON, but not GeoJSON: export the objects from QuPath as GeoJSON.")
    described = [(feature, feature.get("properties") or {}) for feature in features]
    # Where nothing is classified, people have named their outlines instead.
    by_name = not any(_classification(properties) for _, properties in described)
    return [
        Outline(
            name=str(properties.get("name") or ""),
            class_name=_classification(properties) or (by_name and str(properties.get("name") or "")) or None,
            polygons=list(_polygons(feature.get("geometry", feature) or {})),
            value=properties["value"] if type(properties.get("value")) is int else None,
            normal=_is_true(properties.get("normal") or (properties.get("metadata") or {}).get("normal")),
        )
        for feature, properties in described
    ]


def _classification(properties: dict[str, Any]) -> str:
    found = properties.get("classification") or properties.get("class") or ""
    if isinstance(found, dict):
        found = found.get("name") or ": ".join(found.get("names", ()))
    return str(found).strip()


def _polygons(geometry: dict[str, Any]) -> Iterator[list[np.ndarray]]:
    for part in geometry.get("geometries", ()):
        yield from _polygons(part)
    kind, coordinates = geometry.get("type"), geometry.get("coordinates") or []
    for polygon in coordinates if kind == "MultiPolygon" else [coordinates] if kind == "Polygon" else ():
        if rings := [np.array(ring, float)[:, :2] for ring in polygon if len(ring) > 2]:
            yield rings


def _imagej(path: Path) -> list[Outline]:
    from roifile import ImagejRoi

    if path.suffix.lower() == ".roi":
        roi = ImagejRoi.frombytes(read_bytes(path, MAX_BYTES))
        named = [(roi.name, roi)]
    else:
        with zipfile.ZipFile(path) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if entry.filename.lower().endswith(".roi") and not Path(entry.filename).name.startswith("._")
            ]
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than the {MAX_BYTES >> 20} MB that ROIs may take.")
            rois = [ImagejRoi.frombytes(archive.read(entry)) for entry in entries]
        named = [
            (roi.name or Path(entry.filename).stem, roi) for entry, roi in zip(entries, rois, strict=True)
        ]
    names = {name for name, _ in named}
    outlines = []
    for name, roi in named:
        properties = dict[str, str](re.findall(r"(?m)^(\w+): (.*)$", roi.props))
        # ImageJ tells equal names apart with -1, -2 and so on.
        stem = re.sub(r"-\d+$", "", name)
        class_name = "" if AUTOMATIC_NAME.fullmatch(name) else stem if stem in names else name
        class_name = properties.get("class") or class_name.strip() or (str(roi.group) if roi.group else None)
        rings = [np.array(ring, float) for ring in _rings(roi) if len(ring) > 2]
        value = int(properties["value"]) if properties.get("value", "").isdecimal() else None
        outlines.append(
            Outline(name, class_name, [rings] if rings else [], value, _is_true(properties.get("normal")))
        )
    return outlines


def _rings(roi: Any) -> list[np.ndarray]:
    kind = roi.roitype.name
    if roi.composite or kind in ("POLYGON", "FREEHAND", "TRACED"):
        return roi.coordinates(multi=True)
    if kind not in ("RECT", "OVAL") or roi.subtype.name in ("TEXT", "IMAGE"):
        return []
    whole = roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top
    x, y, width, height = (roi.xd, roi.yd, roi.widthd, roi.heightd) if roi.subpixelrect else whole
    # An oval is a rectangle whose corners are rounded as far as they go.
    half = np.array([width, height]) / 2
    radii = half if kind == "OVAL" else np.minimum(half, roi.rounded_rect_arc_size / 2)
    angles = (np.arange(1440) + 0.5) * np.pi / 720
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return [np.array([x, y]) + half + np.sign(circle) * (half - radii) + circle * radii]


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "yes", "1")
