"""The scan that is being taken, or the last one."""

from collections.abc import Hashable

from ..pictures import Picture
from . import views
from .bench import Bench
from .playback import Playback, Playbacks

Curves = dict[str, list[tuple[float, float]]]


class Monitor:
    def __init__(self, bench: Bench, playbacks: Playbacks) -> None:
        self._bench, self._playbacks = bench, playbacks
        self.playback: Playback | None = None
        self.overlay = True

    def state(self) -> Hashable:
        job = self._bench.last_scan
        self.playback = job and self._playbacks.of(job)
        return self.playback and self.playback.state(), self.overlay

    def draw_band(self) -> Picture:
        playback = self.playback
        if not (playback and (latest := playback.latest)) or playback.error:
            return self._nothing("The band that is being taken shows here.")
        preview = playback.previews[latest.acquisition]
        image = preview.image
        if image.colour:
            return views.colour(playback, image.name)
        band = image.band_of(latest.index)
        return views.band(playback, image.name, preview.brightest_band() if band is None else band)

    def draw_colour(self) -> Picture:
        playback = self.playback
        if not (playback and playback.latest) or playback.error:
            return self._nothing("The colour view fills in here, under the model's map.")
        class_map = playback.class_map
        name = class_map.header.acquisition if class_map else next(iter(playback.previews))
        picture = views.colour(playback, name)
        return views.with_classes(playback, picture, name) if self.overlay else picture

    def curves(self) -> tuple[str, Curves, Curves]:
        """What they are plotted against, then exposure and motion, by acquisition."""
        exposure: Curves = {}
        motion: Curves = {}
        if (playback := self.playback) is None:
            return "Wavelength (nm)", exposure, motion
        headers = list(playback.headers)
        by_band = all(header.wavelength_nm for header in headers)
        by_line = not by_band and all(header.position_um is not None for header in headers)
        for count, header in enumerate(headers, 1):
            place = header.wavelength_nm or 0 if by_band else header.index if by_line else count
            name = header.acquisition if by_band or by_line else "exposure"
            exposure.setdefault(name, []).append((place, header.exposure_ms or 0))
            if (moved := playback.previews[header.acquisition].motion_px.get(header.index)) is not None:
                motion.setdefault(name, []).append((place, moved))
        return "Wavelength (nm)" if by_band else "Line" if by_line else "Frame", exposure, motion

    def _nothing(self, promise: str) -> Picture:
        playback = self.playback
        return Picture(caption=(playback.error or "Waiting for frames.") if playback else promise)
