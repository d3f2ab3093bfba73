"""Exports of the scan under review, at full size, each into a folder of its own."""

import tempfile
from datetime import datetime
from pathlib import Path

from ...protocols.errors import InputError
from .bench import Bench
from .review import Review
from .work import BackgroundTask

EXPORTS = {
    "picture.png": "Colour picture (PNG)",
    "spectra.csv": "Spectra of the regions (CSV)",
    "regions.geojson": "Regions (GeoJSON)",
    "labels.tif": "Regions as a label image (TIFF)",
    "map.tif": "Class map (TIFF)",
    "calibrated.ome.tif": "Calibrated cube (OME-TIFF)",
}


OF_REGIONS = ("spectra.csv", "regions.geojson", "labels.tif")


class Exporting:
    def __init__(self, bench: Bench, review: Review) -> None:
        self._bench, self._review = bench, review
        self.task: BackgroundTask[Path] | None = None

    def start(self, kind: str) -> BackgroundTask[Path]:
        playback, preview, annotations = self._review.playback, self._review.preview, self._review.annotations
        if self.task and self.task.running:
            raise InputError("Wait for the export that is running, or cancel it.")
        if not (playback and preview and playback.job.finished):
            raise InputError("Only a scan that has ended can be exported.")
        if kind in OF_REGIONS and not (annotations and annotations.outlines):
            raise InputError("Draw a region first.")
        if kind == "map.tif" and not playback.job.has_map:
            raise InputError("This scan has no final map.")
        job, image = playback.job, preview.image

        def export(task: BackgroundTask[Path]) -> Path:
            from ...analysis.cubes import open_image
            from ...analysis.reports import exports
            from ...store.formats.maps import write_map
            from ...store.labels import read_labels, read_regions

            cube = open_image(job.path or "", image.name)
            class_map = self._bench.client.map(job) if kind == "map.tif" else None
            name = class_map.header.acquisition if class_map else image.name
            out = self._new_folder() / f"{job.id}-{name}-{kind}"
            if class_map:
                write_map(class_map, out)
            elif kind == "picture.png":
                exports.export_picture(cube, out)
            elif kind == "calibrated.ome.tif":
                exports.export_calibrated(cube, out, progress=task.report)
            elif annotations and kind == "spectra.csv":
                exports.export_spectra(cube, read_regions(annotations.path, image.shape[1:]), out)
            elif annotations and kind == "labels.tif":
                labels = read_labels(annotations.path, image.shape[1:])
                exports.export_labels(labels, out, image.pixel_size_um)
            elif annotations:
                out.write_bytes(annotations.path.read_bytes())
            return out

        self.task = BackgroundTask("Exporting", export)
        return self.task

    def _new_folder(self) -> Path:
        (folder := self._bench.home.data / "exports").mkdir(exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=datetime.now().strftime("%Y%m%d-%H%M%S-"), dir=folder))
