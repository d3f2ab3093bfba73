"""Holds the scan under review: what is shown of it, its spectra, its regions' verdicts and its exports."""

import tempfile
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...cubes.cube import Cube
from ...protocols.errors import BandloomError, InputError
from ...protocols.models.regions import VERDICTS, Verdict
from ...protocols.plan import JOINED
from ..pictures import Picture, class_colour
from .annotations import Annotations, Ring, labels_folder
from .bench import Bench
from .planning import Planning
from .playback import Playback, Playbacks
from .work import BackgroundTask, LatestTask, in_background

if TYPE_CHECKING:
    from ...analysis.preview import Preview
    from ...store.scan import StoredScan

SPOT_COLOURS = ("#FFFFFF", "#E69F00", "#CC79A7", "#009E73")
COLOUR, BAND = "colour", "band"


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    values: tuple[float, ...]
    """NaN where there is no true value."""
    deviation: tuple[float, ...] | None = None
    spot: tuple[int, int] | None = None


class Review:
    def __init__(self, bench: Bench, playbacks: Playbacks) -> None:
        self._bench, self._playbacks = bench, playbacks
        self.scan: str | None = None
        self.image: str | None = None
        self.playback: Playback | None = None
        self.view: str | int = COLOUR
        """Or the position of the class whose probability is shown."""
        self.band, self.overlay = 0, True
        self.tool, self.class_name, self.radius = "pick", "tumour", 1
        self.selected: int | None = None
        self.spots: tuple[Curve, ...] = ()
        self.annotations: Annotations | None = None
        self.problem: str | None = None
        self._opened: Hashable = None
        self._is_warm = False
        self._compared = LatestTask[tuple[Curve, ...]]()

    @property
    def preview(self) -> "Preview | None":
        return self.playback.previews.get(self.image or "") if self.playback else None

    def open(self, scan: str | None, image: str | None = None) -> None:
        self.scan, self.image = scan, image
        self.state(retry=True)

    def state(self, retry: bool = False) -> Hashable:
        job = self._bench.job(self.scan) or self._bench.last_scan
        self.scan, self.playback = job and job.id, job and self._playbacks.of(job, retry)
        if self.playback and self.playback.previews and self.image not in self.playback.previews:
            self.image = JOINED if JOINED in self.playback.previews else next(iter(self.playback.previews))
        if self._opened != (opened := (self.playback, self.preview)):
            self._opened = opened
            self._is_warm = False
            self._open_image(self.preview)
        if self.scan and self.image and self.preview and not (self._is_warm or self._bench.running):
            self._is_warm = True
            in_background(partial(self._warm, self.scan, self.image))
        return self.playback and self.playback.state(), self.image, self.view, self.band, self.overlay

    def draw(self) -> Picture:
        playback, preview, view = self.playback, self.preview, self.view
        if playback is None:
            return Picture(caption="There is no scan yet.")
        if preview is None or playback.error:
            return Picture(caption=playback.error or "Opening the scan.")
        name = preview.image.name
        if isinstance(view, int) and (class_map := playback.map_of(name)):
            return playback.draw_probability(class_map, view)
        picture = playback.draw_band(name, self.band) if view == BAND else playback.draw_colour(name)
        return playback.with_classes(picture, name) if self.overlay else picture

    def show_band(self, index: int) -> None:
        if self.preview:
            self.band, self.view = min(max(index, 0), self.preview.image.shape[0] - 1), BAND

    def pick(self, x: int, y: int, keep: bool) -> None:
        """Shows the spectrum of a spot; with `keep`, beside the earlier ones."""
        if not (self.scan and (preview := self.preview)):
            return
        spectrum = self._bench.client.spectrum(self.scan, x, y, self.radius, preview.image.name)
        values = np.array(spectrum.values, float)
        others = tuple(each for each in self.spots if each.spot != (x, y))
        kept = others[1 - len(SPOT_COLOURS) :] if keep else ()
        colour = next(each for each in SPOT_COLOURS if all(spot.colour != each for spot in kept))
        if preview is self.preview:
            self.spots = (*kept, Curve(f"{x}, {y}", colour, tuple(values.tolist()), spot=(x, y)))

    def region_curves(self) -> tuple[Curve, ...]:
        """Gives the drawn regions' spectra, or none while they are being worked out."""
        preview, annotations = self.preview, self.annotations
        scan = self.playback.scan if self.playback and self.playback.done else None
        if not (preview and annotations and scan):
            return ()
        key = preview, annotations, annotations.changes
        return self._compared.of(key, lambda: _compare(scan, preview.image.name, annotations)).result or ()

    def editable(self) -> Annotations:
        if self.annotations is None:
            raise InputError(self.problem or "Open a scan first.")
        return self.annotations

    def add_outline(self, ring: Ring) -> None:
        self.editable().add(ring, self.class_name)

    def remove_outline(self, position: int | None) -> None:
        if position is not None:
            self.selected = None
            self.editable().remove(position)

    def undo(self) -> None:
        self.selected = None
        self.editable().undo()

    def _open_image(self, preview: "Preview | None") -> None:
        self.spots, self.selected, self.annotations, self.problem = (), None, None, None
        self.view = BAND if self.view == BAND else COLOUR
        if not (preview and (scan := self.scan)):
            return
        image = preview.image
        self.band = min(self.band, image.shape[0] - 1)
        path = labels_folder(self._bench.home) / scan / f"{image.name}.geojson"
        try:
            self.annotations = Annotations(path, image.shape[1:])
        except (BandloomError, OSError) as error:
            self.problem = str(error)

    def _warm(self, scan: str, image: str) -> None:
        """Asks for one spectrum ahead of any click.

        The first spectrum of a scan checks all its frames; a click should not wait for that.
        """
        with suppress(BandloomError):
            self._bench.client.spectrum(scan, 0, 0, acquisition=image)


def _compare(scan: "StoredScan", image: str, annotations: Annotations) -> tuple[Curve, ...]:
    regions = annotations.regions()
    means, deviations, _ = (each.tolist() for each in Cube.of_scan(scan, image).region_spectra(regions))
    return tuple(
        Curve(region.name, class_colour(region.class_name or ""), tuple(mean), tuple(deviation))
        for region, mean, deviation in zip(regions, means, deviations, strict=True)
    )


class Judging:
    def __init__(self, bench: Bench, planning: Planning, review: Review) -> None:
        self._bench, self._planning, self._review = bench, planning, review
        self._judged = LatestTask[list[Verdict]]()

    def model(self) -> tuple[str, Path] | None:
        """The region model that the scan was taken with, or else the one that is chosen under Scan."""
        playback, chosen = self._review.playback, self._planning.model
        if not (playback and playback.scan and playback.job.finished):
            return None
        if any(each.name == VERDICTS for each in playback.findings):
            return "the scan's own model", playback.scan.model_file
        kinds = {each.name: (each.header or {}).get("kind") for each in self._bench.models}
        return (chosen, self._bench.home.models / chosen) if kinds.get(chosen) == "regions" else None

    def task(self) -> BackgroundTask[list[Verdict]] | None:
        model, annotations = self.model(), self._review.annotations
        if not (model and annotations and (playback := self._review.playback)):
            return None
        key = model, annotations, annotations.changes
        return self._judged.of(key, lambda: _judge(playback.job.path or "", model[1], annotations))


def _judge(path: str, model: Path, annotations: Annotations) -> list[Verdict]:
    from ...analysis.regions.scans import judge_regions
    from ...store.labels.regions import outlined
    from ...store.model import load_model
    from ...store.scan import StoredScan

    scan = StoredScan(path)
    if (first := scan.description.image().name) != annotations.path.stem:
        raise InputError(f"Regions to be judged are drawn on '{first}'.")
    regions = outlined(annotations.regions()) or scan.description.regions
    if len({each.normal for each in regions}) < 2:
        raise InputError("Outline normal tissue with the class 'reference', and each site with no class.")
    return judge_regions(scan, load_model(model), regions)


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
