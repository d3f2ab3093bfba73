"""Writes labels as outlines that run along the edges of pixels, and so read back exactly."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...protocols.errors import InputError
from ..files import new_path
from .annotations import GEOJSON
from .classes import Labels

MOVE_TO, LINE_TO, CLOSE = 0, 1, 4


def write_outlines(labels: Labels, path: Path, overwrite: bool = False) -> None:
    """Writes GeoJSON as QuPath has it, a zip for ImageJ's ROI manager, or one `.roi` of a single class."""
    patches = list(_patches(labels))
    if not patches:
        raise InputError("No pixel has a class, so there is nothing to outline.")
    with new_path(path, overwrite) as draft:
        if path.suffix.lower() in GEOJSON:
            features = [_feature(rings, value, labels.names[value]) for value, rings in patches]
            draft.write_text(
                json.dumps({"type": "FeatureCollection", "features": features}), encoding="ascii"
            )
        elif path.suffix.lower() == ".zip":
            _write_zip(draft, patches, labels.names)
        elif len({value for value, _ in patches}) == 1:
            value, name = patches[0][0], labels.names[patches[0][0]]
            draft.write_bytes(_roi([ring for _, rings in patches for ring in rings], name, value, name))
        else:
            raise InputError(
                f"One ROI holds one class, and there are several: write {path.stem}.zip instead."
            )


def _patches(labels: Labels) -> Iterator[tuple[int, list[Any]]]:
    from rasterio.features import shapes

    for polygon, value in shapes(labels.values.astype(np.int32), mask=labels.values != 0):
        yield int(value), polygon["coordinates"]


def _feature(rings: list[Any], value: int, name: str) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {"objectType": "annotation", "classification": {"name": name}, "value": value},
    }


def _write_zip(path: Path, patches: list[tuple[int, list[Any]]], names: dict[int, str]) -> None:
    seen = Counter[int]()
    with zipfile.ZipFile(path, "w") as archive:
        for number, (value, rings) in enumerate(patches, 1):
            name = f"{names[value]}-{seen[value]}" if seen[value] else names[value]
            seen[value] += 1
            safe = re.sub(r"[^\w-]+", "_", names[value])[:60]
            undated = zipfile.ZipInfo(f"{safe}-{number}.roi")
            archive.writestr(undated, _roi(rings, name, value, names[value]), zipfile.ZIP_DEFLATED)


def _roi(rings: list[Any], name: str, value: int, class_name: str) -> bytes:
    from roifile import ROI_TYPE, ImagejRoi

    corners = np.concatenate(rings).astype(np.int32)
    if len(rings) == 1 and len(corners) < 2**15:
        roi = ImagejRoi.frompoints(corners[:-1])
        roi.roitype = ROI_TYPE.POLYGON
    else:
        steps = [
            number
            for first, *rest in rings
            for number in (MOVE_TO, *first, *(n for corner in rest[:-1] for n in (LINE_TO, *corner)), CLOSE)
        ]
        roi = ImagejRoi(
            roitype=ROI_TYPE.RECT, shape_roi_size=len(steps), multi_coordinates=np.array(steps, "f4")
        )
    (roi.left, roi.top), (roi.right, roi.bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    roi.name, roi.props = name, f"class: {' '.join(class_name.splitlines())}\nvalue: {value}\n"
    return roi.tobytes()
