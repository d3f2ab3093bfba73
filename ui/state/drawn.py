"""Regions drawn on a scan. They are kept beside the scans, as GeoJSON, and saved at every change."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from ...protocols.errors import InputError
from ...protocols.home import Home
from ...store.files import write_durably
from ...store.labels import LabelRegion
from ...store.labels.annotations import Outline, read_outlines
from ...store.labels.painting import paint

# As in QuPath, a class that ends in a star is never learnt.
UNLABELLED = "unlabelled*"
Ring = list[list[float]]


def labels_folder(home: Home) -> Path:
    """Holds `SCAN/IMAGE.geojson`."""
    return home.data / "labels"


class Drawn:
    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        """Raises for a file that cannot be read, which is then never overwritten."""
        self.path, self._shape = path, shape
        self.outlines: list[Outline] = read_outlines(path) if path.exists() else []
        self.changes = 0
        self._earlier: list[list[Outline]] = []

    def region(self, outline: Outline) -> LabelRegion:
        try:
            return (paint(self.path, [outline], self._shape).regions or [])[0]
        except InputError:
            raise InputError("That outline encloses no pixel of the image.") from None

    def add(self, ring: Ring, class_name: str) -> None:
        stem, taken = class_name.strip() or "site", {each.name for each in self.outlines}
        name = next(name for number in count(1) if (name := f"{stem} {number}") not in taken)
        class_name = class_name.strip() or UNLABELLED
        self._put(len(self.outlines), Outline(name, class_name, [[np.array(ring, float)]]))

    def reshape(self, position: int, rings: list[Ring]) -> None:
        outline, moved = self.outlines[position], iter(rings)
        polygons = [[np.array(next(moved), float) for _ in polygon] for polygon in outline.polygons]
        self._put(position, replace(outline, polygons=polygons))

    def describe(self, position: int, name: str, class_name: str, normal: bool) -> None:
        name, class_name = name.strip(), class_name.strip() or UNLABELLED
        if not name:
            raise InputError("A region needs a name.")
        if any(each.name == name for at, each in enumerate(self.outlines) if at != position):
            raise InputError(f"Another region is named '{name}'.")
        self._put(position, replace(self.outlines[position], name=name, class_name=class_name, normal=normal))

    def remove(self, position: int) -> None:
        self._change([each for at, each in enumerate(self.outlines) if at != position])

    def undo(self) -> None:
        if self._earlier:
            self._save(self._earlier[-1])
            self._earlier.pop()

    def _put(self, position: int, outline: Outline) -> None:
        self.region(outline)
        self._change([*self.outlines[:position], outline, *self.outlines[position + 1 :]])

    def _change(self, outlines: list[Outline]) -> None:
        before = self.outlines
        self._save(outlines)
        self._earlier.append(before)

    def _save(self, outlines: list[Outline]) -> None:
        collection = {"type": "FeatureCollection", "features": [_feature(each) for each in outlines]}
        write_durably(self.path, json.dumps(collection).encode())
        self.outlines = outlines
        self.changes += 1


def corners(ring: np.ndarray) -> Ring:
    """Without the repeat of the first that GeoJSON ends on."""
    return (ring[:-1] if np.array_equal(ring[0], ring[-1]) else ring).tolist()


def _feature(outline: Outline) -> dict[str, object]:
    polygons = [[[*corners(ring), ring[0].tolist()] for ring in rings] for rings in outline.polygons]
    kind, coordinates = ("Polygon", polygons[0]) if len(polygons) == 1 else ("MultiPolygon", polygons)
    properties = {
        "objectType": "annotation",
        "name": outline.name,
        "classification": outline.class_name and {"name": outline.class_name},
        "value": outline.value,
        "normal": outline.normal,
    }
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {name: value for name, value in properties.items() if value},
    }
