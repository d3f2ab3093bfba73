"""Regions drawn on a scan. They are kept beside the scans, as GeoJSON, and saved at every change."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
    """Gives the folder of labels, which holds `SCAN/IMAGE.geojson`."""
    return home.data / "labels"


class Annotations:
    """The outlines drawn on one image, kept in a file. Any thread may change it."""

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        """Loads the outlines. Raises for a file that cannot be read, which is then never overwritten."""
        self.path, self._shape = path, shape
        self.changes = 0
        self._lock = threading.Lock()
        self._load()

    def regions(self) -> list[LabelRegion]:
        """Gives the outlines as regions, each under a name of its own."""
        outlines = self.outlines
        return (paint(self.path, outlines, self._shape).regions or []) if outlines else []

    def add(self, ring: Ring, class_name: str) -> None:
        with self._editing() as outlines:
            stem, taken = class_name.strip() or "site", {each.name for each in outlines}
            name = next(name for number in count(1) if (name := f"{stem} {number}") not in taken)
            outline = Outline(name, class_name.strip() or UNLABELLED, [[np.array(ring, float)]])
            outlines.append(self._checked(outline))

    def reshape(self, position: int, rings: list[Ring]) -> None:
        with self._editing() as outlines:
            outline, moved = outlines[position], iter(rings)
            polygons = [[np.array(next(moved), float) for _ in polygon] for polygon in outline.polygons]
            outlines[position] = self._checked(replace(outline, polygons=polygons))

    def describe(self, position: int, name: str, class_name: str, normal: bool) -> None:
        name, class_name = name.strip(), class_name.strip() or UNLABELLED
        if not name:
            raise InputError("A region needs a name.")
        with self._editing() as outlines:
            if any(each.name == name for at, each in enumerate(outlines) if at != position):
                raise InputError(f"Another region is named '{name}'.")
            outlines[position] = replace(outlines[position], name=name, class_name=class_name, normal=normal)

    def remove(self, position: int) -> None:
        with self._editing() as outlines:
            del outlines[position]

    def undo(self) -> None:
        with self._lock:
            self._check_file()
            if self._earlier:
                self._save(self._earlier[-1])
                self._earlier.pop()

    @contextmanager
    def _editing(self) -> Iterator[list[Outline]]:
        """Gives a copy of the outlines, and saves it."""
        with self._lock:
            self._check_file()
            before = self.outlines
            yield (edited := list(before))
            self._save(edited)
            self._earlier.append(before)

    def _checked(self, outline: Outline) -> Outline:
        try:
            paint(self.path, [outline], self._shape)
        except InputError:
            raise InputError("That outline encloses no pixel of the image.") from None
        return outline

    def _check_file(self) -> None:
        if self._on_disk() != self._saved:
            self._load()
            raise InputError("Another program changed these regions. They show as it left them: try again.")

    def _on_disk(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def _load(self) -> None:
        content = self._on_disk()
        self.outlines: list[Outline] = [] if content is None else read_outlines(self.path)
        self._earlier: list[list[Outline]] = []
        self._saved, self.changes = content, self.changes + 1

    def _save(self, outlines: list[Outline]) -> None:
        collection = {"type": "FeatureCollection", "features": [_feature(each) for each in outlines]}
        write_durably(self.path, content := json.dumps(collection).encode())
        self.outlines, self._saved, self.changes = outlines, content, self.changes + 1


def corners(ring: np.ndarray) -> Ring:
    """Gives a ring's corners, without the repeat of the first that GeoJSON ends on."""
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
