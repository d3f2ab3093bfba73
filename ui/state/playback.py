"""Plays a scan into memory, as it is taken or from the store, and draws its pictures."""

import math
import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from ...client import Client
from ...protocols.errors import BandloomError, InputError
from ...protocols.frames import ClassMap, Finding, Frame, FrameHeader, MapHeader
from ...protocols.rpc.status import Job
from .. import pictures, words
from ..pictures import Picture
from .work import Attention, explain, in_background

if TYPE_CHECKING:
    from ...analysis.preview import Preview
    from ...store.scan import StoredScan

PAUSE_S, REDRAW_S = 0.2, 0.3
KEPT_SCANS = 2
_numbers = count()


class Playback:
    def __init__(self, client: Client, job: Job) -> None:
        self._client, self.job = client, job
        self.scan: StoredScan | None = None
        self.previews: dict[str, Preview] = {}
        self.headers: list[FrameHeader] = []
        """Of the raw frames that count."""
        self.latest: FrameHeader | None = None
        self.class_map: ClassMap | None = None
        self.findings: tuple[Finding, ...] = ()
        self.error: str | None = None
        self.done = self.closed = False
        self._number, self._changes = next(_numbers), 0
        self._frames_shown = math.inf
        """Once it is played: how many of the stored frames the pictures are true to."""
        self._attention = Attention()
        in_background(self._play)
        in_background(self._follow_results)

    def state(self) -> Hashable:
        self._attention.touch()
        return self._number, self._changes, self.class_map and self.class_map.header, self.done, self.error

    def outdated_by(self, job: Job) -> bool:
        """Whether it has been found spoilt, retaken, resumed or processed again since."""
        has_grown = job.frames_written > self.job.frames_written or job.has_map > self.job.has_map
        return job.frames_written > self._frames_shown or (self.job.finished and has_grown)

    def map_of(self, name: str) -> ClassMap | None:
        class_map = self.class_map
        return class_map if class_map and class_map.header.acquisition == name else None

    def _play(self) -> None:
        try:
            self._fill()
        except Exception as error:
            self.error = explain(error)
        self.done = True

    def _fill(self) -> None:
        from ...analysis.preview import empty_previews, prepared_frames
        from ...store.scan import StoredScan

        # Retaken frames come out of order, so those scans are played from the store once they have ended.
        while not self.closed and self.job.acquiring and (self.job.retaking or not self.job.frames_stored):
            time.sleep(PAUSE_S / 4)
        if self.job.path is None:
            raise InputError(self.job.error or "This scan has no frames.")
        arriving = self.job.acquiring
        self.scan = scan = StoredScan(self.job.path)
        self.previews = empty_previews(scan)
        stored = len(scan.journal.headers)
        if not arriving:
            self.headers = list(scan.journal.current.values())
        for frame in prepared_frames(scan, self._noted(self._client.frames(self.job)) if arriving else None):
            self.previews[frame.header.acquisition].add(frame)
            self.latest = frame.header
            # Stored frames come faster than is worth drawing, which would slow their reading.
            self._changes = self._changes + 1 if arriving else int(time.perf_counter() / REDRAW_S)
            if not self._wanted():
                return
        if arriving:
            # Only its ending tells which frames were spoilt.
            scan.journal.refresh()
            stored = 0 if scan.journal.spoilt else len(self.headers)
        self._frames_shown = stored

    def _noted(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        for frame in frames:
            if frame.header.supersedes is None:
                self.headers.append(frame.header)
                yield frame

    def _wanted(self) -> bool:
        while not (self.closed or self._attention.present):
            time.sleep(PAUSE_S)
        return not self.closed

    def _follow_results(self) -> None:
        try:
            if not self.job.finished:
                self._follow_maps()
            if self.job.has_map:
                self.class_map = self._client.map(self.job)
            if self.job.finished and self.job.path:
                self.findings = self._client.findings(self.job)
        except Exception as error:
            self.error = explain(error)

    def _follow_maps(self) -> None:
        with self._client.subscribe("map") as maps:
            if not self.job.retaking:
                with suppress(BandloomError):  # There may be none yet.
                    self.class_map = self._client.map(self.job)
            while not (self.closed or self.job.finished):
                message = maps.receive(PAUSE_S)
                if message and message.topic == "map" and message.body.get("scan_id") == self.job.id:
                    labels, probabilities = message.arrays
                    self.class_map = ClassMap(MapHeader.model_validate(message.body), labels, probabilities)
                self.job = self._client.job(self.job)

    def draw_band(self, name: str, index: int) -> Picture:
        preview = self.previews[name]
        caption = preview.image.band_name(index)
        if not preview.has_band(index):
            missing = "was not taken" if self.done else "has not come yet"
            caption += " is blank, or could not be aligned" if index in preview.usable else f" {missing}"
        picture = pictures.shaded(preview.band(index), words.QUANTITIES[preview.image.mode])
        return self._placed(picture, name, caption)

    def draw_colour(self, name: str) -> Picture:
        mix = self.previews[name].colour
        caption = "False colour" if mix.false_colour else "Colour"
        return self._placed(pictures.coloured(mix.view()), name, caption)

    def draw_probability(self, class_map: ClassMap, position: int) -> Picture:
        header = class_map.header
        values = self._on_preview(class_map.probabilities[position], header)
        picture = pictures.shaded(values, "Probability", "cividis", (0.0, 1.0))
        caption = f"Probability of {header.class_names[position]}"
        return _badged(self._placed(picture, header.acquisition, caption), header)

    def with_classes(self, picture: Picture, name: str) -> Picture:
        if (class_map := self.map_of(name)) is None:
            return picture
        labels = self._on_preview(class_map.labels, class_map.header)
        return _badged(pictures.with_classes(picture, labels, class_map), class_map.header)

    def _on_preview(self, plane: np.ndarray, header: MapHeader) -> np.ndarray:
        from ...analysis.metrics import at_full_size

        preview = self.previews[header.acquisition]
        return at_full_size(plane, header.reduction, preview.image.shape[1:])[
            :: preview.step, :: preview.step
        ]

    def _placed(self, picture: Picture, name: str, caption: str) -> Picture:
        preview = self.previews[name]
        parts = name * (len(self.previews) > 1), caption, f"1/{preview.step} size" * (preview.step > 1)
        return replace(
            picture,
            caption=" · ".join(filter(None, parts)),
            subject=f"{self.job.id} {preview.image.shape[1:]}",
            shape=preview.image.shape[1:],
            step=preview.step,
            pixel_size_um=preview.image.pixel_size_um,
        )


class Playbacks:
    """The scan under review and the one being taken."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._kept: dict[str, Playback] = {}
        self._warm = False

    def warm_up(self) -> None:
        """Loads the stages, so that the first scan or review shows from its first frame."""

        def load() -> None:
            from ...cubes.calibrated import warm_up

            warm_up()

        if not self._warm:
            self._warm = True
            in_background(load)

    def close(self) -> None:
        for playback in self._kept.values():
            playback.closed = True

    def of(self, job: Job, retry: bool = False) -> Playback:
        playback = self._kept.pop(job.id, None)
        if playback is None or playback.outdated_by(job) or (retry and playback.error):
            if playback:
                playback.closed = True
            playback = Playback(self._client, job)
        self._kept[job.id] = playback
        if len(self._kept) > KEPT_SCANS:
            self._kept.pop(next(iter(self._kept))).closed = True
        return playback


def _badged(picture: Picture, header: MapHeader) -> Picture:
    badge = f"Provisional map, from {words.counted(header.bands_used, 'band')}"
    # A note begins with its gist.
    shown = [badge if header.provisional else "Final map", *(n.partition(":")[0] for n in header.notes)]
    return replace(picture, badge=". ".join(shown), caution=header.provisional or bool(header.notes))
