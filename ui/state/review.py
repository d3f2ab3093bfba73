"""The scan under review: what is shown of it, and its spectra."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...cubes.cube import Cube
from ...protocols.errors import BandloomError, InputError
from ...protocols.plan import JOINED
from ..pictures import Picture, class_colour
from . import views
from .annotations import Annotations, Ring, labels_folder
from .bench import Bench
from .playback import Playback, Playbacks
from .work import LatestTask, in_background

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
            return views.probability(playback, class_map, view)
        picture = views.band(playback, name, self.band) if view == BAND else views.colour(playback, name)
        return views.with_classes(playback, picture, name) if self.overlay else picture

    def show_band(self, index: int) -> None:
        if self.preview:
            self.band, self.view = min(max(index, 0), self.preview.image.shape[0] - 1), BAND

    def pick(self, x: int, y: int, keep: bool) -> None:
        """The spectrum of a spot; with `keep`, beside the earlier ones."""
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
        """Empty while they are being worked out."""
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
        """The first spectrum of a scan checks all its frames; a click should not wait for that."""
        with suppress(BandloomError):
            self._bench.client.spectrum(scan, 0, 0, acquisition=image)


def _compare(scan: "StoredScan", image: str, annotations: Annotations) -> tuple[Curve, ...]:
    regions = annotations.regions()
    means, deviations = (each.tolist() for each in Cube.of_scan(scan, image).region_spectra(regions))
    return tuple(
        Curve(region.name, class_colour(region.class_name or ""), tuple(mean), tuple(deviation))
        for region, mean, deviation in zip(regions, means, deviations, strict=True)
    )
