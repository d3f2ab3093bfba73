"""Outlines as ImageJ, QuPath and labelme save them. The top left corner of the first pixel is 0, 0."""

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
_ANGLES = (np.arange(1440) + 0.5) * np.pi / 720
CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


@dataclass(frozen=True)
class Outline:
    name: str
    class_name: str | None
    polygons: list[list[np.ndarray]]
    """Each is rings of x, y. A point within an odd number of a polygon's rings is inside it."""
    value: int | None = None
    normal: bool = False


def read_outlines(path: Path, shape: tuple[int, int] | None = None) -> list[Outline]:
    """Reads a file's closed outlines; points and lines are left out."""
    if path.suffix.lower() in IMAGEJ:
        with reading(path, "ImageJ ROIs"):
            outlines = _imagej(path)
    else:
        with reading(path, "GeoJSON or labelme's JSON"):
            content = json.loads(read_text(path, MAX_BYTES))
            is_labelme = isinstance(content, dict) and "shapes" in content
            outlines = _labelme(path, content, shape) if is_labelme else _geojson(path, content)
    if not all(np.isfinite(ring).all() for each in outlines for rings in each.polygons for ring in rings):
        raise InputError(f"{path} has a corner that is not a number.")
    # Systems differ in how they store an accent, which must not make two classes of one.
    return [
        replace(each, class_name=each.class_name and unicodedata.normalize("NFC", each.class_name))
        for each in outlines
        if each.polygons
    ]


def _labelme(path: Path, content: dict[str, Any], shape: tuple[int, int] | None) -> list[Outline]:
    rows, columns = content.get("imageHeight"), content.get("imageWidth")
    if shape and rows and columns and (int(rows), int(columns)) != tuple(shape):
        raise InputError(
            f"{path} was drawn on {columns} x {rows} pixels, but the cube is {shape[1]} x {shape[0]}: "
            "draw the labels at the cube's size."
        )
    outlines = []
    for each in content["shapes"]:
        name, kind = each["label"].strip(), each.get("shape_type") or "polygon"
        points = np.array(each["points"], float)
        if kind == "rectangle":
            (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
            points = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        elif kind == "circle":
            points = points[0] + CIRCLE * np.linalg.norm(points[1] - points[0])
        elif kind in ("point", "points", "line", "linestrip"):
            continue
        elif kind not in ("polygon", "oriented_rectangle", "rotation"):
            raise InputError(f"{path}: '{name}' is a {kind}, not an outline. Export it as label.png.")
        # Like a QuPath class that ends in a star, these mark pixels that have no class.
        class_name = f"{name}*" if name in ("_background_", "__ignore__") else name
        outlines.append(Outline("", class_name, [[points]] if len(points) > 2 else []))
    return outlines


def _geojson(path: Path, content: Any) -> list[Outline]:
    features = content if isinstance(content, list) else content.get("features", [content])
    if any("type" not in feature for feature in features):
        raise InputError(
            f"{path} is JSON, but not GeoJSON or labelme's: export the objects from QuPath as GeoJSON."
        )
    described = list(_with_children(features))
    planes = {
        (feature.get("geometry") or {}).get("plane", {}).get("t", 0)
        for feature, _ in described
        if feature.get("geometry")
    }
    if len(planes) > 1:
        raise InputError(f"{path} has outlines at several time points: export those of one.")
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


def _with_children(features: list[Any], within_class: bool = False) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yields features and their children, each with its properties.

    QuPath can save objects within their parents. Those with no class are part of a parent that has one.
    """
    for feature in features:
        properties = feature.get("properties") or {}
        is_classified = bool(_classification(properties))
        if is_classified or not within_class:
            yield feature, properties
        for holder in (properties, feature):
            children = holder.get("childObjects") or holder.get("children") or []
            children = children.get("features", []) if isinstance(children, dict) else children
            yield from _with_children(children, within_class or is_classified)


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
    return [np.array([x, y]) + half + np.sign(CIRCLE) * (half - radii) + CIRCLE * radii]


def _is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "yes", "1")
