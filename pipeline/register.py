"""Aligns each band to the first usable one as it arrives. docs/registration.md gives the method."""

from collections.abc import Iterable

import numpy as np

from ..protocols.cube import References
from ..protocols.frames import IDENTITY, Affine, Frame
from ..protocols.image import ImageDescription
from .alignment.pyramid import Pyramid, build_pyramid
from .alignment.template import Fit
from .alignment.tracker import Tracker
from .alignment.warp import warp
from .buffers import FramePool
from .stage import Stage

# Narrower frames hold too few patches to tell motion from a change of contrast.
SMALLEST_SIDE = 48
# Less motion than this, in pixels at the worst corner, is not worth the blur of resampling.
SMALLEST_MOTION = 0.25
# A featureless frame this much darker than the last usable one got no light.
BLANK_BRIGHTNESS = 0.05
# No surface is this black.
BLANK_REFLECTANCE = 0.002


class Register(Stage):
    """Gives each band on the reference band's pixels, with its transform in the header.

    A band that is blank or cannot be aligned is given as it came, with `usable` cleared and no transform.
    """

    topic = "registered"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._pool = FramePool(image.frame_shape)
        self._tracker: Tracker | None = None
        self._has_moved = False
        self._last_brightness = 0.0
        rows, columns = image.frame_shape
        self._corners = np.array([[0, columns - 1, 0, columns - 1], [0, 0, rows - 1, rows - 1], [1, 1, 1, 1]])

    def push(self, frame: Frame) -> Iterable[Frame]:
        if self._image.sweep == "lines" or not frame.header.usable:
            return (frame,)
        pixels = np.ascontiguousarray(frame.pixels, np.float32)
        transform = self._locate(pixels)
        if transform is not None and transform != IDENTITY:
            source, pixels = pixels, self._pool.take()
            warp(source, np.array(transform), pixels)
        header = frame.header.model_copy(update={"transform": transform, "usable": transform is not None})
        return (Frame(header, pixels),)

    def _locate(self, pixels: np.ndarray) -> Affine | None:
        sample = pixels[:: 1 + pixels.shape[0] // 48, :: 1 + pixels.shape[1] // 48]
        sample = sample[np.isfinite(sample)]
        if sample.size == 0:
            return None
        brightness = float(np.abs(sample).mean(dtype=np.float64))
        band = build_pyramid(pixels, brightness or 1.0)
        fit = self._tracker.follow(band) if self._tracker else None
        if fit is None and not self._may_pass_unmeasured(band, sample):
            return None
        self._last_brightness = brightness
        if fit is None or not self._is_motion(fit):
            return IDENTITY
        self._has_moved = True
        (a, b, c), (d, e, f) = fit.transform[:2].tolist()
        return (a, b, c), (d, e, f)

    def _is_motion(self, fit: Fit) -> bool:
        motion = np.hypot(*(fit.transform @ self._corners - self._corners)[:2]).max()
        return motion > max(SMALLEST_MOTION, (0 if self._has_moved else 4) * fit.error)

    def _may_pass_unmeasured(self, band: Pyramid, sample: np.ndarray) -> bool:
        """Whether a band without a fit can be taken to lie where the reference does; it may become the reference."""
        if self._has_moved:
            return False
        if _shows_structure(band.unblurred_thumbnail):
            if self._tracker is None and min(self._image.frame_shape) >= SMALLEST_SIDE:
                self._tracker = Tracker(band)
            return True
        if self._image.mode == "fluorescence":
            return True  # Darkness is a true reading there.
        darkest = BLANK_BRIGHTNESS * self._last_brightness if self._image.mode is None else BLANK_REFLECTANCE
        return abs(float(sample.mean(dtype=np.float64))) > darkest


def _shows_structure(pixels: np.ndarray) -> bool:
    """Whether pixels far apart differ more than neighbours do, as in pure noise they do not."""
    spreads = []
    for gap in (1, 4):
        steps = np.concatenate(
            [(pixels[gap:] - pixels[:-gap]).ravel(), (pixels[:, gap:] - pixels[:, :-gap]).ravel()]
        )
        steps = np.abs(steps[np.isfinite(steps)])
        spreads.append(steps.mean() if steps.size else 0.0)
    return bool(spreads[1] > 1.15 * spreads[0])


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache, so that a scan does not wait for it."""
    pixels = np.random.default_rng(0).random((64, 64), np.float32)
    band = build_pyramid(pixels, 1.0)
    Tracker(band).follow(band)
    warp(pixels, np.eye(3), np.empty_like(pixels))
