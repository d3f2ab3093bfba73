"""Shows what the camera sees now: live view, and the scan that is being taken."""

import math
import time
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np

from ...client.stream import PREVIEW
from ...protocols.errors import BandloomError, NoDaemonError
from ...protocols.frames import Frame
from ...protocols.plan import Acquisition
from ...protocols.rig import CameraSpec
from ..pictures import CLIPPED, Picture, channels, ramp_key
from .bench import Bench
from .planning import Planning
from .playback import Playback, Playbacks
from .work import Attention, in_background

LIVE_S = 300
BINS = 64


@dataclass(frozen=True)
class Metering:
    histogram: tuple[float, ...]
    """The share of pixels in each of equal steps from 0 to `saturation`."""
    saturation: float
    clipped: float
    focus: float


def focus_score(pixels: np.ndarray) -> float:
    """Edge strength over brightness in the middle of the view, so that exposure does not change it."""
    rows, columns = pixels.shape
    middle = pixels[rows // 4 : rows - rows // 4, columns // 4 : columns - columns // 4].astype(np.float32)
    # Glare, noise and a colour mosaic would otherwise count as detail.
    middle = np.minimum(middle, np.float32(np.percentile(middle[::5, ::5], 95)))
    smooth = cv2.GaussianBlur(middle, (5, 5), 0)
    edges = math.hypot(*(cv2.norm(cv2.Sobel(smooth, -1, along, 1 - along)) for along in (0, 1)))
    return float(100 * edges / max(cv2.norm(smooth), 1e-9))


class LiveView:
    def __init__(self, bench: Bench, planning: Planning) -> None:
        self._bench, self._planning = bench, planning
        self.acquisition: str | None = None
        self.wavelength_nm: float | None = None
        self.exposure_ms: float | None = None
        self.stretch = True
        self.metering: Metering | None = None
        self.focus_history: deque[float] = deque(maxlen=100)
        self.best_focus = 0.0
        self._frame: Frame | None = None
        self._received = self._of_earlier_views = 0
        self._viewed: Acquisition | None = None
        self._ours = False
        """Whether it was this screen that started the view."""
        self._attention = Attention()
        in_background(self._receive)

    @property
    def on(self) -> bool:
        return self._bench.status.state == "live"

    @property
    def _is_current(self) -> bool:
        return self.on and not self._bench.silent and self._received > self._of_earlier_views

    def acquisitions(self) -> dict[str, Acquisition]:
        try:
            return {each.name: each for each in self._planning.plan().acquisitions}
        except BandloomError:
            return {Acquisition().name: Acquisition()}

    def choose(self, name: str | None) -> None:
        """Chooses an acquisition, and keeps the wavelength if its filter reaches it."""
        known = self.acquisitions()
        chosen = known.get(name or "") or next(iter(known.values()))
        self.acquisition, limits = chosen.name, self.range_nm(chosen)
        if limits is None:
            fixed = self.fixed_bands(chosen)
            self.wavelength_nm = min(
                fixed, key=lambda nm: abs(nm - (self.wavelength_nm or 560)), default=None
            )
        elif not limits[0] <= (self.wavelength_nm or 0) <= limits[1]:
            bands = chosen.bands or (round(sum(limits) / 2),)
            self.wavelength_nm = min(bands, key=lambda nm: abs(nm - 560))

    def fixed_bands(self, acquisition: Acquisition) -> tuple[float, ...]:
        """Gives the bands to choose from, where a wheel or LEDs select them."""
        return () if self.range_nm(acquisition) else acquisition.bands or ()

    def range_nm(self, acquisition: Acquisition) -> tuple[float, float] | None:
        camera = self._camera(acquisition)
        tunable = self._bench.status.devices.get((camera and camera.filter) or "")
        limits = tunable and tunable.readings.get("range_nm")
        return tuple(limits) if limits else None  # type: ignore[return-value]

    def start(self) -> None:
        client, plan = self._bench.client, self._planning.plan()
        view = {"plan": plan, "acquisition": self.acquisition, "exposure_ms": self.exposure_ms or None}
        self._attention.touch()
        self._viewed = self.acquisitions().get(self.acquisition or "")
        self._bench.command(client.live, self.wavelength_nm, LIVE_S, **view)
        self._ours = True

    def stop(self) -> None:
        self._bench.command(self._bench.client.stop_live)

    def toggle(self) -> None:
        (self.stop if self.on else self.start)()

    def follow_settings(self) -> None:
        if self.on:
            self.start()

    def state(self) -> Hashable:
        self._attention.touch()
        return self._received, self.stretch, self._is_current

    def draw(self) -> Picture:
        if (frame := self._frame) is None:
            return Picture(caption="Start live view to frame and focus.")
        header, pixels = frame.header, frame.pixels
        saturation = header.saturation or float(np.iinfo(pixels.dtype).max)
        # An odd step meets every colour of a mosaic.
        step = max(pixels.shape) // 400 * 2 + 1
        sample, clipped = pixels[::step, ::step], pixels >= saturation
        low, high = np.percentile(sample, (0.2, 98)).tolist() if self.stretch else (0.0, saturation)
        high = min(high + 0.25 * (high - low), saturation)
        viewed = self._viewed if self._viewed and self._viewed.name == header.acquisition else None
        camera = viewed and self._camera(viewed)
        shown = cv2.blur(pixels, (2, 2)) if camera and camera.bayer else pixels
        gain = 255 / max(high - low, 1)
        rgb = cv2.cvtColor(
            cv2.addWeighted(shown, gain, shown, 0, -low * gain, dtype=cv2.CV_8U), cv2.COLOR_GRAY2RGB
        )
        if count := np.count_nonzero(clipped):
            # Widened, so that one pixel still shows when a large frame is shrunk to fit.
            marks = cv2.dilate(clipped.view(np.uint8), np.ones((min(step, 3),) * 2, np.uint8))
            rgb.reshape(-1, 3)[np.flatnonzero(marks)] = channels(CLIPPED)
        self._meter(frame, sample, saturation, count / pixels.size)
        size = viewed and camera and camera.pixel_size_um and camera.pixel_size_um * viewed.settings.binning
        facts = [header.acquisition, f"{header.exposure_ms or 0:.4g} ms"]
        if header.wavelength_nm:
            facts.insert(1, f"{header.wavelength_nm:g} nm")
        if camera and camera.spectrograph:
            facts.append("the slit runs across, and wavelength down")
        return Picture(
            rgb,
            " · ".join(facts),
            subject=str(pixels.shape),
            shape=pixels.shape,
            pixel_size_um=(size, size) if size else None,
            ramp=ramp_key("grey", low, high, "Counts"),
            legend={"saturated": CLIPPED},
            badge="Live" if self._is_current else "Not live: the last frame",
            caution=not self._is_current,
            number=header.number,
        )

    def _meter(self, frame: Frame, sample: np.ndarray, saturation: float, clipped: float) -> None:
        bins = np.minimum(sample.ravel() * (BINS / saturation), BINS - 1).astype(np.intp)
        histogram, focus = np.bincount(bins, minlength=BINS) / bins.size, focus_score(frame.pixels)
        self.focus_history.append(focus)
        self.best_focus = max(self.best_focus, focus)
        self.metering = Metering(tuple(histogram.tolist()), saturation, clipped, focus)

    def _camera(self, acquisition: Acquisition) -> CameraSpec | None:
        cameras = self._bench.rig.cameras
        return cameras.get(acquisition.camera or next(iter(cameras)))

    def _receive(self) -> None:
        with self._bench.client.subscribe(PREVIEW) as previews:
            while not self._bench.closed:
                try:
                    message = previews.receive(0.5)
                except NoDaemonError:  # The page says so, and a daemon that was suspended comes back.
                    time.sleep(0.5)
                    continue
                if message:
                    self._frame = message.frame()
                    self._received += 1
                    if self._frame.header.number == 0:
                        # Scores compare only within one wavelength and exposure.
                        self.focus_history.clear()
                        self.best_focus = 0.0
                if self._ours and not self._attention.present:
                    self._leave()
                elif not (message or self.on):
                    self._ours, self._of_earlier_views = False, self._received

    def _leave(self) -> None:
        """Stops live view, so that no subject lies in the light for a page that nobody has open."""
        with suppress(BandloomError):
            self._bench.client.stop_live()
            self._ours = False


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
            return playback.draw_colour(image.name)
        band = image.band_of(latest.index)
        return playback.draw_band(image.name, preview.brightest_band() if band is None else band)

    def draw_colour(self) -> Picture:
        playback = self.playback
        if not (playback and playback.latest) or playback.error:
            return self._nothing("The colour view fills in here, under the model's map.")
        class_map = playback.class_map
        name = class_map.header.acquisition if class_map else next(iter(playback.previews))
        picture = playback.draw_colour(name)
        return playback.with_classes(picture, name) if self.overlay else picture

    def curves(self) -> tuple[str, Curves, Curves]:
        """Gives the x axis's label, then the curves of exposure and of motion, by acquisition."""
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
